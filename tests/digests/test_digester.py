import asyncio
import hmac
from datetime import datetime
from types import SimpleNamespace

import pytest

from runvitals.digests import Digester, Normalizer, access_of
from tests.support.doc_examples import example, run_python

digester = Digester("k")


def signature(arguments, using=digester):
    return using.begin("tool", arguments).signature


def test_a_signature_is_the_documented_hmac():
    expected = hmac.new(b"k", b'signature\ntool\n{"a":1,"b":"x"}', "sha256").hexdigest()[:16]
    assert signature({"b": "x", "a": 1.0, "request_id": "r"}) == expected


@pytest.mark.parametrize("name", ["cursor", "offset", "page_token", "id", "query", "date"])
def test_arguments_that_choose_the_data_stay_in(name):
    assert signature({name: "a"}) != signature({name: "b"})


def test_the_key_comes_from_the_environment_and_changes_every_digest(monkeypatch):
    monkeypatch.setenv("RUNVITALS_DIGEST_KEY", "k")
    call = ("tool", {"a": 1}, "Error: lost")
    assert Digester().step(*call) == digester.step(*call)
    assert set(Digester("other").step(*call)[:4]).isdisjoint(digester.step(*call))


def test_an_exception_gives_its_class_and_its_text_is_only_digested():
    first, second = (digester.step("tool", {}, error=KeyError(name)) for name in ("ada", "bob"))
    assert first.error_class == second.error_class == "KeyError"
    assert first.result != second.result


def test_a_tools_functions_adjust_that_tool_alone():
    own = Digester("k", {"tool": Normalizer(arguments=lambda a: a["q"].lower(), result=lambda r: r["rows"])})
    upper, lower = ({"q": "A"}, {"rows": 1, "ad": "x"}), ({"q": "a"}, {"rows": 1, "ad": "y"})
    assert own.step("tool", *upper) == own.step("tool", *lower)
    assert own.step("other", *upper)[:2] == digester.step("other", *upper)[:2]


def test_a_function_that_raises_leaves_its_digest_out():
    broken = Digester("k", {"tool": Normalizer(arguments=lambda a: 1 / 0, result=lambda r: 1 / 0)})
    assert broken.step("tool", {}, "some text")[:3] == (None, None, None)


def test_each_setting_changes_the_normalizers_name():
    choices = [{}, {"version": 2}, {"ignore": ["a"]}, {"keep": ["a"]}, {"acknowledges": True}]
    names = {Digester("k", {"tool": Normalizer(**choice)}).normalizer for choice in choices}
    assert len(names | {digester.normalizer}) == len(choices) + 1


def test_the_example_in_the_docs(tmp_path):
    printed = run_python(example("docs/digests.md", "Adjusting a tool"), tmp_path).stdout
    assert printed == example("docs/digests.md", "Adjusting a tool", "text")


def test_an_acknowledgement_says_so():
    step = digester.step("save", {"row": 1}, "ok")
    assert (step.error_class, step.acknowledged) == (None, True)
    assert digester.step("read", {"row": 1}, "Ada Byron, London").acknowledged is None


@pytest.mark.parametrize("result", ["pending", "[]", 42, {"count": 3}])
def test_a_bare_answer_belongs_to_its_question_but_is_no_acknowledgement(result):
    first, second = (digester.step("poll", {"job": job}, result) for job in "ab")
    assert first.result != second.result
    assert first.acknowledged is None


def test_two_messages_in_an_unknown_language_are_two_classes():
    results = [{"exit_code": 2, "stderr": f"{said} alfa"} for said in ("Brak pliku", "Pusty plik")]
    assert len({digester.step("sh", {"cmd": "cat alfa"}, result).error_class for result in results}) == 2


class Gateway(Exception):
    status_code = 504


def raised_from(cause):
    error = RuntimeError("the tool broke")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "unanswered"),
    [
        (TimeoutError(), True),
        (asyncio.CancelledError(), True),
        (ConnectionResetError(), True),
        (Gateway("upstream"), True),
        (raised_from(TimeoutError()), True),
        (ConnectionRefusedError(), None),
        (ValueError("no such order"), None),
    ],
)
def test_an_exception_shows_whether_the_call_may_have_happened(error, unanswered):
    assert digester.step("refund", {"order": 7}, error=error).unanswered is unanswered


@pytest.mark.parametrize(
    ("hints", "access"),
    [
        ({"readOnlyHint": True, "idempotentHint": True}, "read"),
        (SimpleNamespace(read_only_hint=None, idempotent_hint=True), "write"),
        ({"readOnlyHint": False, "idempotentHint": False}, "add"),
        ({"readOnlyHint": False}, None),
        (None, None),
    ],
)
def test_mcp_annotations_give_an_access(hints, access):
    assert access_of(hints) == access


@pytest.mark.parametrize(("clock", "are_equal"), [(None, True), ("2026-03-01", True), ("2026-09-01", False)])
def test_a_date_is_data_only_when_it_is_far_from_the_calls_clock(clock, are_equal):
    at = clock and datetime.fromisoformat(f"{clock}T12:00Z").timestamp()
    first, second = (
        digester.step("log", {"timestamp": moment}, f"a deploy began at {moment}", at=at)
        for moment in (datetime(2026, 3, 1, 9), datetime(2026, 3, 1, 10))
    )
    assert (first.signature == second.signature, first.result == second.result) == (are_equal, are_equal)

"""The AI SDK's guard, on the real SDK and server. test/support/act-guards.ts acts the runs out."""

import json

import pytest

import runvitals
from tests.support.node import node, run
from tests.support.server import Server
from tests.typescript.test_ai_sdk import MODES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded")) as server:
        yield server


@pytest.fixture(scope="module")
def seen(server):
    return json.loads(run(node(), "test/support/act-guards.ts", RUNVITALS_URL=server.url))


def in_python(step):
    """How often a model was asked under Python's guard, and which requests carried which note."""
    requests, notes = 0, []
    with (
        pytest.raises(runvitals.GuardStop),
        runvitals.Client(send=False).run(guard=runvitals.Guard(stop_after=3)) as guarded,
    ):
        for requests in range(12):
            if note := guarded.steer():
                notes.append([requests + 1, note])
            tool, arguments, result = step(requests)
            guarded.call(tool, arguments).finish(result)
    return {"requests": requests, "notes": notes, "verdict": "stuck_loop"}


def stop_of(server, run_id):
    evidence = [change["evidence"] for change in server.verdicts(run_id) if change["check"] == "stop"][-1]
    return evidence["cause"], evidence.get("detail")


def test_it_acts_when_pythons_guard_does_and_in_the_same_words(seen):
    assert seen["stubborn"] == in_python(lambda _: ("search", {}, "The same three documents."))
    assert seen["stale"] == in_python(lambda n: ("lookUp", {"n": n}, "No results."))


@pytest.mark.parametrize("mode", MODES)
def test_a_looping_model_sees_the_note_by_its_fifth_call_and_is_stopped_cleanly(seen, server, mode):
    assert ([request for request, _ in seen[mode]["notes"]], seen[mode]["requests"]) == ([5, 7], 7)
    assert stop_of(server, mode) == ("stop_condition", "guard:stuck_loop")


@pytest.mark.parametrize(
    ("case", "noted", "requests", "verdict"),
    [
        ("heeds", [5], 10, None),
        ("nudges only", [5, 7], 12, None),
        ("stops only", [], 7, "stuck_loop"),
        ("shadow", [], 12, None),
        ("refused", [5, 7], 12, None),
        ("broken callback", [], 12, None),
        ("acknowledgements", [5, 7], 12, None),
        ("over budget", [], 3, "over_budget"),
        ("at the cap", [], 4, None),
    ],
)
def test_it_does_no_more_than_it_is_allowed(seen, case, noted, requests, verdict):
    assert [request for request, _ in seen[case]["notes"]] == noted
    assert (seen[case]["requests"], seen[case]["verdict"]) == (requests, verdict)


def test_a_run_keeps_its_count_of_nudges_across_an_approval(seen):
    assert len(seen["approved"]["notes"]) == 2


@pytest.mark.usefixtures("seen")
def test_a_model_that_changes_course_recovers_and_finishes(server):
    loop = [change["to"] for change in server.verdicts("heeds") if change["check"] == "loop"]
    assert loop[-3:] == ["stuck_loop", "working", "ended"]
    assert stop_of(server, "heeds")[0] == "natural"


@pytest.mark.parametrize("mode", MODES)
def test_a_loop_that_spans_calls_is_stopped_until_a_person_speaks(seen, server, mode):
    run_id = f"across calls: {mode}"
    assert seen[run_id] == {"requests": 10, "notes": 2, "afterAPerson": 1}
    details = {change["evidence"].get("detail") for change in server.verdicts(run_id)}
    assert "guard:stuck_loop" in details
    assert "failed" not in {change["to"] for change in server.verdicts(run_id)}

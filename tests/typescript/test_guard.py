"""The AI SDK's guard, on the real SDK and server. test/support/act-guards.ts acts the runs out."""

import json
import random
from contextlib import suppress

import pytest

import runvitals
from runvitals.tables.guarding import HOLD_TEXTS, Permission, hold
from tests.support.node import node, run
from tests.support.server import Server
from tests.support.timeline import Timeline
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
        suppress(runvitals.GuardStop),
        runvitals.Client(send=False).run(guard=runvitals.Guard(stop_after=3)) as guarded,
    ):
        while requests < 12:
            if note := guarded.steer():
                notes.append([requests + 1, note])
            tool, arguments, result = step(requests)
            guarded.call(tool, arguments).finish(result)
            requests += 1
    return {"requests": requests, "notes": notes, "verdict": guarded.stopped_by_guard}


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


NAMES = "refundOrder API-post-search create_or_update_file send_keys math.add add_row run_cmd post_shell tick"
NAMES += " can_refund mcp__search__create_ticket tmux_send_keys_to_pane add_numbers TodoWrite refund_status"
ENDINGS = [{}, {}, {"error_class": "Timeout", "unanswered": True}, {"error_class": "Refused"}]
ENDINGS += [{"error_class": "NotFound", "found_nothing": True}]


def random_event(rng, step, tools):
    if rng.random() < 0.1:
        return rng.choice([{"type": "user_input"}, {"type": "progress", "progress": f"p{step}"}])
    tool, access = rng.choice(tools)
    ending = rng.choice(ENDINGS)
    call = {"tool": tool, "signature": f"{tool}{rng.randrange(2)}", "batch": f"b{step}", "result": f"r{step}"}
    return {"type": "action", **call, **ending} | ({"access": access} if access else {})


def test_it_holds_the_calls_that_pythons_guard_does(tmp_path):
    rng, histories, expected = random.Random(1), [], []
    for _ in range(1000):
        names = ["send_mail", *rng.sample([*NAMES.split(), "get_order"], 2)]
        tools = [(name, rng.choice([None, None, None, "add", "add", "write", "read"])) for name in names]
        histories.append([random_event(rng, step, tools) for step in range(12)])
        timeline = Timeline()
        timeline.run_started()
        expected.append([])
        for event in histories[-1]:
            call = (event.get("tool", ""), event.get("signature"), event.get("access"))
            decision = hold(timeline.state, Permission(hold=True), *call)
            expected[-1].append(decision and decision.verdict)
            timeline.send(event["type"], **event)
    (tmp_path / "cases.json").write_text(json.dumps(histories))
    held = json.loads(run(node(), "test/support/repeat-cases.ts", tmp_path / "cases.json"))
    assert [each for each in zip(histories, held, expected, strict=True) if each[1] != each[2]][:1] == []
    assert {verdict for verdicts in held for verdict in verdicts} == {None, *HOLD_TEXTS}


def test_a_refund_that_times_out_is_held_in_pythons_words_or_else_is_a_critical_alarm(seen, server):
    assert seen["held"] == {"paid": 1, "told": HOLD_TEXTS["unsafe_retry"]}
    assert seen["paid twice"]["paid"] == 2
    critical = {
        run_id: {change["to"] for change in server.verdicts(run_id) if change["severity"] == "critical"}
        for run_id in ("held", "paid twice")
    }
    assert critical == {"held": set(), "paid twice": {"unsafe_retry"}}


def test_an_order_through_the_api_stops_it_and_is_acknowledged(seen, server):
    assert seen["ordered"]["verdict"] == "ordered"
    assert stop_of(server, "ordered") == ("stop_condition", "guard:ordered")
    states = [change["to"] for change in server.verdicts("ordered") if change["check"] == "cancel"]
    assert states == ["pending", "acknowledged"]

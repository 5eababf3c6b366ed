"""The real AI SDK ends its loop in every way that it can, and the real server judges each run.

sdk/typescript/test/support/endings.ts acts the endings out.
"""

import pytest

from tests.support.node import node, run

pytestmark = pytest.mark.slow

MODES = ["generateText", "streamText", "agent.generate", "agent.stream"]
LOOPS = [
    "loop",
    "loop with telemetry off",
    "loop with inputs unrecorded",
    "loop of invalid calls",
    "loop of denied calls",
]
TIMEOUTS = ["signal times out", "total timeout", "step timeout", "timeout with telemetry off"]

# (cause, the last verdict of the stop check): endings
EXPECTED = {
    ("natural", "finished"): [
        "healthy",
        "answer at the cap",
        "parallel calls",
        "approval given",
        "approval refused",
        "tool throws",
        "tool times out",
    ],
    ("natural", "verified_complete"): ["outcome found"],
    ("natural", "false_complete"): ["outcome missing"],
    ("done_tool", "finished"): [
        "done tool",
        "done tool at the cap",
        "done tool without execute",
        "hasToolCall without execute",
    ],
    (None, "waiting"): ["approval asked"],
    (None, "waiting_unrouted"): ["approval asked of nobody"],
    ("step_cap", "bounded_stop"): ["step cap", "default step cap", "own step cap", *LOOPS],
    ("token_cap", "bounded_stop"): ["own token cap", "cut off"],
    ("stop_condition", "bounded_stop"): ["own condition", "filtered", "hasToolCall for another tool"],
    ("aborted", "bounded_stop"): ["aborted", "aborted with a reason", "aborted before the start"],
    ("timeout", "uncertain"): TIMEOUTS,
    ("tool_error", "failed"): ["done tool throws", "tool error rethrown"],
    ("model_error", "failed"): [
        "model throws",
        "model throws later",
        "model throws with telemetry off",
        "model reports an error",
        "output does not parse",
        "invalid prompt",
        "invalid setting",
        "condition throws",
    ],
    (None, "uncertain"): ["client-side tool", "unexplained finish"],
}
STOPS = {ending: stop for stop, endings in EXPECTED.items() for ending in endings}


@pytest.fixture(scope="module")
def all_changes(server, environment):
    run(node(), "test/support/act-endings.ts", **environment)
    server.wait_for_verdict(f"{MODES[-1]}/{TIMEOUTS[2]}", "ended")
    # The one tool that always fails does so in enough runs to be an outage.
    return [change for change in server.verdicts() if "group" not in change]


@pytest.fixture(params=MODES)
def changes(request, all_changes):
    """Those of one mode, each with its `ending`."""
    prefix = f"{request.param}/"
    ours = (change for change in all_changes if change["run_id"].startswith(prefix))
    return [change | {"ending": change["run_id"].removeprefix(prefix)} for change in ours]


def test_every_ending_has_its_cause_and_verdict(changes):
    stops = {c["ending"]: (c["evidence"].get("cause"), c["to"]) for c in changes if c["check"] == "stop"}
    assert stops == STOPS


def test_the_loops_and_only_they_are_stuck_by_the_fourth_step(changes):
    stuck = {c["ending"]: c["evidence"]["step"] for c in changes if c["to"] == "stuck_loop"}
    assert stuck == dict.fromkeys(LOOPS, 4)


def test_a_run_that_ends_well_never_raises_an_alarm(changes):
    alarmed = {c["ending"] for c in changes if c["severity"] in ("warning", "critical")}
    assert alarmed.intersection(EXPECTED["natural", "finished"] + EXPECTED["done_tool", "finished"]) == set()


@pytest.mark.parametrize("ending", ["approval given", "approval refused"])
def test_an_approval_and_its_answer_are_one_run(changes, ending):
    stops = [c for c in changes if (c["ending"], c["check"]) == (ending, "stop")]
    assert [c["to"] for c in stops] == ["waiting", "running", "finished"]
    assert "finance" in stops[0]["reason"]

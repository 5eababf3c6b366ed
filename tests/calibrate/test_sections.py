"""Tools, agents, budgets, the further loop rules, and what a written policy keeps."""

import pytest

from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.norms import tool_edits
from runvitals.streams.analysis.calibrate.settings import differences
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy
from tests.calibrate.histories import NOON, arrivals, calibrated, fresh, many, marked, run, same

pytestmark = pytest.mark.slow

READY = {"tool": "poll", "signature": "poll", "result": "ready"}
SLEEP = {"tool": "sleep", "signature": "sleep", "result": "ok", "acknowledged": True}


def build(seconds, **started):
    call = {"tool": "build", "call_id": "c"}
    return [{"type": "action_started", **call, **started}, {**call, **fresh(1)[0], "after_s": seconds}]


def patching(count):
    patches = (
        {"tool": "edit", "signature": f"e{n}", "result": "ok", "acknowledged": True} for n in range(count)
    )
    return [
        step
        for patch in patches
        for step in (patch, {"tool": "test", "signature": "t", "error_class": "Failed"})
    ]


@pytest.mark.parametrize(
    ("runs", "steps", "expected"),
    [
        (20, [*same(6), READY], ["tool.poll.poll_for_s from none to 90"]),
        (20, [*same(1), SLEEP] * 6 + [READY], ["tool.poll.poll_for_s from none to 180"]),
        (20, build(1500), ["tool.build.timeout_s from none to 2700"]),
        (19, [*same(6), READY], []),
        (20, same(6) + fresh(2), []),
        (20, [*patching(6), READY], []),
        (20, build(100), []),
        (20, build(1500, timeout_s=2000), []),
    ],
    ids=["poll", "poll and sleep", "slow", "few", "never answered", "patch and test", "quick", "own timeout"],
)
def test_a_tool_gets_the_time_that_healthy_runs_show_it_to_need(runs, steps, expected):
    history = read_history(arrivals(many(runs, "r", steps, gap_s=10)))

    assert list(map(str, tool_edits(history.runs, DEFAULT_POLICY))) == expected


def test_a_poll_is_excused_while_one_that_never_ends_is_still_caught():
    events = many(20, "r", [*same(4), READY], gap_s=10) + run("hung", same(14), gap_s=10, cause="step_cap")
    calibration = calibrated(events)

    assert len(calibration.under_start.flags) == 21
    assert calibration.under_chosen.flags.keys() == {"hung"}


def test_agents_that_differ_get_sections_and_budgets_of_their_own():
    reply = {"type": "model_call", "input_tokens": 4000, "output_tokens": 130, "cost_usd": 0.061}
    events = many(30, "a", [reply], gap_s=10, agent="writer") + many(
        20, "b", fresh(1), gap_s=200, agent="slow"
    )

    assert calibrated(events).chosen.document()["agent"] == {
        "writer": {
            "estimated_remaining_s": 20,
            "stall_s": 45,
            "budget_tokens": 8300,
            "budget_usd": 0.13,
            "timeout_s": 60,
        },
        "slow": {"estimated_remaining_s": 400, "stall_s": 450},
    }


def test_a_budget_counts_each_turn_apart_and_one_that_was_set_stays():
    turns = [
        *fresh(2),
        {"type": "run_stopped", "cause": "natural"},
        {"type": "run_started"},
        *fresh(1, "next"),
    ]
    events = many(30, "r", turns)

    assert calibrated(events).chosen.defaults.budget_tokens == 400
    assert (
        calibrated(events, start=parse_policy("budget_tokens = 9000")).chosen.defaults.budget_tokens == 9000
    )


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"type": "model_call", "reply": "same"}, {"reply_repeats": 10}),
        ({"type": "run_started"}, {"restart_runs": 10}),
    ],
)
def test_the_reply_and_restart_rules_are_swept(step, expected):
    calibration = calibrated(many(5, "fine", [step] * 7, gap_s=1))

    assert calibration.groups[0].choice.changes == expected


def test_the_rule_for_answers_that_recur_despite_writes_is_swept():
    calibration = calibrated(many(5, "fine", patching(5)) + run("stuck", patching(9)))
    (option,) = (one for one in calibration.groups[0].candidates if one.changes == {"recur_writes": 7})

    assert (len(calibration.under_start.flags), list(option.flags)) == (6, ["stuck"])


def test_every_section_of_the_starting_policy_is_kept_and_judges_the_sweep():
    start = parse_policy(
        """
        outage_runs = 9
        chain_budget_usd = 2.5
        severity.tool.outage = "warning"
        agent.bot.circle_runs = 20
        agent.absent.silence_s = 50
        tool."po*".loop = false
        schedule.nightly = {agent = "bot", cron = "0 2 * * *", timezone = "Europe/Paris", labels = {a = "b"}}
        """
    )
    calibration = calibrated(many(20, "fine", same(5), gap_s=1, agent="bot"), start=start)
    written = parse_policy(calibration.text)
    expected = start.document() | {"name": "calibrated"}
    expected["agent"]["bot"] |= {"estimated_remaining_s": 6, "stall_s": 45}

    assert written.document() == expected
    assert [edit.key for edit in differences(start, written)] == [
        "agent.bot.stall_s",
        "agent.bot.estimated_remaining_s",
    ]
    assert not any(option.flags for option in calibration.groups[0].candidates)


def test_the_time_until_a_resolution_is_not_working_time():
    runs = (run(f"r{n}", fresh(1), gap_s=10, cause=None, start=NOON) for n in range(20))
    events = [event for own in runs for event in marked(own, "stop", None, after_s=20)]

    assert calibrated(events).chosen.defaults.estimated_remaining_s == 10

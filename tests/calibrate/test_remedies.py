"""Resolutions as labels, and the least change of policy that prevents a false alarm."""

import pytest

from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.labels import Label
from runvitals.streams.analysis.calibrate.remedies import Remedies, find_marks, label_runs
from runvitals.streams.analysis.calibrate.settings import applied
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import ClockReading
from runvitals.streams.log.policies import order_of
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy
from tests.calibrate.histories import NOON, arrivals, fresh, many, marked, run, same

LATE = {"signature": "late", "result": "late"}
INTENT = {"type": "effect_intent", "operation_id": "pay", "request_hash": "h"}
RECEIPT = {"type": "effect_transport", "operation_id": "pay", "status": "ok", "receipt_hash": "h"}
DONE = {"tool": "poll", "signature": "poll", "result": "done"}
SEND = {"tool": "send_ping", "signature": "s", "result": "sent"}
FAILURE = {"signature": "s", "error_class": "Timeout"}


def one(steps, **options):
    return run("r", steps, **{"gap_s": 1, "agent": "bot"} | options)


def remedies_for(events, policy=DEFAULT_POLICY, **options):
    history = read_history(arrivals(events))
    return Remedies(history, policy, find_marks(history, policy), **options).as_json()


def changes(answer):
    return {change["key"]: change["new"] for found in answer["found"] for change in found["changes"]}


def raised(events, policy):
    replay = Replay(policy, incidents=True)
    return {one.to for one in replay.run(arrivals(events)) if one.severity in ("warning", "critical")}


def chain(count, steps, cause):
    lives = (
        run(f"r{n}", steps, gap_s=1, start=NOON + 10 * n, cause=cause, parent_run_id="c")
        for n in range(count)
    )
    return [event for life in lives for event in life]


def lease(expires_in_s):
    fields = {"kind": "approval", "owner": "ana", "resume_ref": "x", "expires_at": NOON + expires_in_s}
    return {"type": "lease", "lease_id": "l", **fields}


CASES = {
    "cycle": (one(same(5) + fresh(2), gap_s=0), "", "loop", "stuck_loop", {"agent.bot.confirm_windows": 8}),
    "short poll": (one([*same(5), DONE]), "", "loop", "stuck_loop", {"tool.poll.poll_for_s": 600}),
    "long poll": (one(same(50), gap_s=5), "", "loop", "stuck_loop", {"tool.poll.poll_for_s": 600}),
    "stale": (
        one([{"signature": f"s{n}", "result": "none"} for n in range(7)], task_class="crawl"),
        "",
        "loop",
        "stuck_loop",
        {"task_class.crawl.stale_repeats": 8},
    ),
    "two rules": (
        one([FAILURE] * 5 + [{"type": "model_call", "reply": "again"}] * 7),
        "",
        "loop",
        "stuck_loop",
        {"agent.bot.confirm_windows": 8, "agent.bot.reply_repeats": 16},
    ),
    "past every threshold": (one([FAILURE] * 40), "", "loop", "stuck_loop", {"tool.search.loop": False}),
    "restart": (one([{"type": "run_started"}] * 6), "", "loop", "stuck_loop", {"agent.bot.restart_runs": 16}),
    "blocked": (
        one([{"signature": "s", "error_class": "permission_lost"}]),
        "",
        "loop",
        "blocked",
        {"agent.bot.fatal_errors": []},
    ),
    "silence": (one([LATE | {"after_s": 1000}]), "", "loop", "unreachable", {"agent.bot.silence_s": 2700}),
    "stall": (
        one([*fresh(1), LATE | {"after_s": 700}]),
        "",
        "deadline",
        "stalled",
        {"agent.bot.stall_s": 1800},
    ),
    "estimate": (
        one(fresh(2), deadline_at=NOON + 500),
        "estimated_remaining_s = 600",
        "deadline",
        "timeout_risk",
        {"agent.bot.estimated_remaining_s": 180},
    ),
    "effect": (
        one([INTENT, RECEIPT | {"after_s": 50}]),
        "",
        "effect",
        "indeterminate",
        {"agent.bot.effect_grace_s": 120},
    ),
    "cancel": (
        one(
            [
                {"type": "cancel_requested", "target": "t"},
                {"type": "cancel_acknowledged", "target": "t", "after_s": 40},
            ]
        ),
        "",
        "cancel",
        "unacknowledged",
        {"agent.bot.cancel_grace_s": 90},
    ),
    "no outcome": (
        one(fresh(1), expects_outcome=None),
        "",
        "stop",
        "false_complete",
        {"agent.bot.expects_outcome": False},
    ),
    "late outcome": (
        [
            *one(fresh(1), expects_outcome=None),
            {"type": "outcome", "run_id": "r", "ts": NOON + 100, "verified": True, "source": "checker"},
        ],
        "",
        "stop",
        "false_complete",
        {"agent.bot.outcome_grace_s": 240},
    ),
    "renewals": (
        one([lease(100 * n) for n in range(1, 6)] + [{"type": "lease_released", "lease_id": "l"}]),
        "",
        "stop",
        "waiting_unrouted",
        {"agent.bot.max_renewals": 8},
    ),
    "budget": (
        one(fresh(12)),
        "budget_tokens = 1000",
        "spend",
        "over_budget",
        {"agent.bot.budget_tokens": 3200},
    ),
    "steps": (one(fresh(12)), "budget_steps = 10", "spend", "over_budget", {"agent.bot.budget_steps": 32}),
    "deadline": (
        one(fresh(12), gap_s=10),
        "timeout_s = 60",
        "deadline",
        "deadline_exceeded",
        {"agent.bot.timeout_s": 450},
    ),
    "inferred duplicate": (
        one([SEND] * 2),
        "",
        "effect",
        "duplicate_effect",
        {"tool.send_ping.access": "write"},
    ),
    "failed write": (one([SEND | FAILURE]), "", "stop", "undelivered", {"tool.send_ping.access": "read"}),
    "ended in a loop": (one([FAILURE] * 5), "", "stop", "undelivered", {"agent.bot.confirm_windows": 8}),
    "tool:search": (many(6, "r", [FAILURE], gap_s=1), "", "tool", "outage", {"outage_runs": 14}),
    "children:r": (
        one([], cause="abort") + run("child", [LATE | {"after_s": 40}], gap_s=1, parent_run_id="r"),
        "",
        "children",
        "orphaned",
        {"orphan_grace_s": 90},
    ),
    "chain:c": (chain(4, [], "tool_error"), "", "chain", "respawning", {"respawn_runs": 10}),
    "operation:pay": (
        one([INTENT, RECEIPT]) + run("again", [INTENT, RECEIPT], gap_s=1, start=NOON + 3000),
        "",
        "operation",
        "repeated_effect",
        {"effect_window_s": 1200},
    ),
    "schedule:job": (
        one([]) + run("next", [], gap_s=1, start=NOON + 4400, agent="bot"),
        "schedule.job = {agent = 'bot', every_s = 3600}",
        "schedule",
        "missed",
        {"schedule.job.grace_s": 1800},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_change_with_a_margin_is_offered_and_its_text_does_prevent_the_alarm(case):
    events, policy_text, check, verdict, expected = CASES[case]
    subject = case.partition(":")[2] or {"effect": "pay", "cancel": "t"}.get(check)
    subject = "send_ping#1" if verdict == "duplicate_effect" else subject
    policy, events = parse_policy(policy_text), marked(events, check, subject=subject, after_s=200)
    answer = remedies_for(events, policy)

    assert changes(answer) == expected
    assert verdict in raised(events, policy) - raised(events, parse_policy(answer["policy"]))


@pytest.mark.parametrize(
    ("events", "check"),
    [
        (one([], cause="tool_error"), "stop"),
        (one(fresh(12), budget_tokens=1000), "spend"),
        (one([INTENT]), "effect"),
        (one([], expects_outcome=True), "stop"),
    ],
    ids=["failed", "its own budget", "an answer that never came", "an outcome that was promised"],
)
def test_it_says_when_no_setting_would_have_helped(events, check):
    answer = remedies_for(marked(events, check, after_s=200))

    assert answer["found"][0]["advice"][0].startswith("No setting would have prevented this")
    assert answer["policy"] is None


def test_an_alarm_is_not_merely_put_off_until_after_its_resolution():
    resolution = {"type": "resolution", "check": "loop", "by": "ana", "feedback": "false_alarm"}

    assert changes(remedies_for(one([FAILURE] * 4 + [resolution] + [FAILURE] * 2))) == {
        "agent.bot.confirm_windows": 10
    }


RESOLVED = {"type": "resolution", "check": "loop", "by": "ana", "feedback": "false_alarm"}


@pytest.mark.parametrize(
    ("step", "change"), [(same(1)[0], "tool.poll.poll_for_s"), (FAILURE, "tool.search.loop")]
)
def test_an_offer_for_trouble_that_goes_on_holds_when_it_has_gone_on_much_longer(step, change):
    answer = remedies_for(marked(one([step] * 8, cause=None), "loop"))

    assert list(changes(answer)) == [change]
    assert raised(one([step] * 400 + [DONE]), parse_policy(answer["policy"])) == set()


def test_an_offer_holds_for_the_runs_later_alarms_and_for_a_longer_run():
    events = one([*[FAILURE] * 4, RESOLVED, *fresh(3), *[FAILURE] * 12, *fresh(3, "then")])
    policy = parse_policy(remedies_for(events)["policy"])

    assert raised(events, policy) == raised(one([FAILURE] * 20 + fresh(3)), policy) == set()


def test_a_mark_still_finds_its_alarm_once_an_earlier_change_has_put_it_off():
    events = one([*same(5), RESOLVED, *same(20), DONE])

    assert changes(remedies_for(events, parse_policy("confirm_windows = 6"))) == {"tool.poll.poll_for_s": 600}


def test_a_mark_on_an_alarm_that_is_over_is_about_that_one_and_the_latest_counts():
    events = one([*[FAILURE] * 4, *fresh(3), *same(5), DONE])
    first, second = ({"raised_at": NOON + at, "run_id": "r", "ts": NOON + 99} | RESOLVED for at in (4, 11))

    assert list(changes(remedies_for([*events, first]))) == ["agent.bot.confirm_windows"]
    assert list(changes(remedies_for([*events, second]))) == ["tool.poll.poll_for_s"]
    assert remedies_for([*events, first, first | {"feedback": "real", "ts": NOON + 100}])["found"] == []


def test_offers_that_are_applied_in_turn_do_not_undo_each_other():
    policy = parse_policy("fatal_errors = ['a', 'b']")
    for change in (
        ('agent."a.b".stall_s', 600, 3600),
        ('agent."a.b".stall_s', 600, 1800),
        ("tool.poll.poll_for_s", None, 600),
        ("fatal_errors", ["a", "b"], ["a"]),
        ("fatal_errors", ["a", "b"], ["b"]),
    ):
        policy = applied(policy, *change)

    assert (policy.agents["a.b"].stall_s, policy.tool_rules("poll").poll_for_s) == (3600, 600)
    assert policy.defaults.fatal_errors == []


def test_it_tells_what_else_changes_and_real_alarms_first():
    events = marked(run("false", [FAILURE] * 5), "loop") + marked(run("twin", [FAILURE] * 5), "loop")
    events += marked(run("real", [FAILURE] * 5), "loop", "real")
    events += run("short", [FAILURE] * 4) + run("long", [FAILURE] * 19) + run("calm", fresh(9))
    (found,) = remedies_for(events)["found"]

    assert (found["title"], found["loses_real"]) == ("stuck_loop of twin, false", 1)
    assert found["advice"] == [
        "Change confirm_windows from 2 to 8.",
        "Among 6 runs, it also drops 1 stuck_loop alarm marked real: real.",
        "Among 6 runs, it also drops 1 stuck_loop alarm: short.",
        "Among 6 runs, it also changes the time of 1 stuck_loop alarm: long.",
    ]


def test_a_change_that_keeps_a_real_alarm_wins_and_keeps_what_a_pattern_gave_the_tool():
    policy = parse_policy("tool.'po*'.timeout_s = 77")
    events = marked(one(same(5)), "loop") + marked(run("real", [FAILURE] * 5, agent="bot"), "loop", "real")
    written = parse_policy(remedies_for(events, policy)["policy"])

    assert written.document()["tool"] == {
        "po*": {"timeout_s": 77},
        "poll": {"timeout_s": 77, "poll_for_s": 600},
    }


def test_with_no_time_left_it_claims_nothing():
    answer = remedies_for(marked(one(same(5)), "loop"), deadline=0)

    assert ([found["outcome"] for found in answer["found"]], answer["policy"]) == (["not_searched"], None)


def test_an_alarm_that_the_policy_has_stopped_raising_needs_no_change():
    answer = remedies_for(marked(one(same(5)), "loop"), parse_policy("confirm_windows = 9"))

    assert [found["outcome"] for found in answer["found"]] == ["not_raised"]


def truths(items, labels=(), policy=DEFAULT_POLICY):
    history = read_history(items, labels)
    label_runs(history, find_marks(history, policy))
    return {run.run_id: run.truth for run in history.runs}


def test_only_feedback_on_being_stuck_is_a_label_and_the_file_and_the_last_word_win():
    events = [
        *marked(run("real", same(5)), "loop", "real"),
        *marked(run("false", same(5)), "loop"),
        *marked(run("plain", same(5)), "loop", None),
        *marked(run("silent", [], gap_s=1, cause=None), "loop", "real", after_s=1000),
        *marked(run("failed", [], cause="tool_error"), "stop", "real"),
        *marked(marked(run("second thoughts", same(5)), "loop"), "loop", "real"),
        *marked(run("filed", same(5)), "loop"),
        {"type": "resolution", "run_id": "gone", "ts": 0, "check": "tool", "subject": "t", "by": "ana"},
    ]

    assert truths(arrivals(events), [Label("filed", "stuck", None, "")]) == {
        **dict.fromkeys(("real", "second thoughts", "filed"), "stuck"),
        **dict.fromkeys(("plain", "silent", "failed")),
        "false": "fine",
    }


def test_the_logged_policy_says_which_alarm_a_person_saw():
    events = arrivals(marked(one([*fresh(1), LATE | {"after_s": 100}]), "deadline", "real"))
    logged = ClockReading(NOON - 1, order_of(parse_policy("stall_s = 60")))

    assert (truths(events), truths([logged, *events])) == ({"r": None}, {"r": "stuck"})

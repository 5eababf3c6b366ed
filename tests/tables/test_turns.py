"""Loops that show only across replies, inputs and starts."""

import pytest

from tests.support.timeline import Timeline, fresh


@pytest.fixture
def run():
    return Timeline()


def replies(run, texts):
    for text in texts:
        run.model_call(reply=text)


def lives(run, count, every_s=30, cause="natural", work=lambda run: run.calls("ab", result="same"), **start):
    for _ in range(count):
        run.at(run.now + every_s - 1).run_started(expects_outcome=False, **start)
        work(run)
        run.at(run.now + 1)
        if cause:
            run.run_stopped(cause=cause)


def alarms(run):
    return [(c.evidence["rule"], c.severity) for c in run.records("loop") if c.to == "stuck_loop"]


def test_the_sixth_equal_reply_is_a_loop_even_with_others_between(run):
    run.calls("a", result="first")
    replies(run, "xy" * 5)
    assert alarms(run) == []
    replies(run, "x")
    assert (alarms(run), run.last("loop").evidence["step"]) == ([("reply", "critical")], 1)


@pytest.mark.parametrize(
    "between",
    [Timeline.calls, lambda run, *_, **__: run.user_input()],
    ids=["new evidence", "a person"],
)
def test_equal_replies_are_no_loop_with_something_between(run, between):
    for _ in range(20):
        replies(run, "x")
        between(run, "a", result=fresh)
    assert alarms(run) == []


def test_new_replies_clear_a_loop_of_replies_and_no_other(run):
    replies(run, "xxxxxxyz")
    assert run.last("loop").evidence["cleared_by"] == "replies"
    run.calls("aaaa", result="same")
    replies(run, "pqr")
    assert run.verdict("loop") == "stuck_loop"


def test_a_model_call_is_a_sign_of_life(run):
    for minute in range(60):
        run.at(60 * minute).model_call()
    assert run.history("loop") == ["working"]


def test_a_guards_action_is_no_evidence(run):
    for _ in range(4):
        run.guard_acted(action="nudge", verdict="stuck_loop")
        run.calls("a", result="same")
    run.at(599).guard_acted(action="nudge")
    assert (run.at(610).history("loop"), run.dated("deadline")) == (
        ["working", "stuck_loop"],
        ("stalled", 600),
    )


def test_automatic_input_resets_nothing(run):
    for _ in range(4):
        run.user_input(automatic=True)
        run.calls("a", result="same")
    run.at(599).user_input(automatic=True)
    assert (run.at(610).verdict("loop"), run.dated("deadline")) == ("stuck_loop", ("stalled", 600))


def test_the_same_words_are_automatic_from_their_third_time(run):
    run.calls("a", result="same")
    for _ in range(5):
        run.user_input(signature="go on")
        run.calls("a", result="same")
    assert run.last("loop").evidence.items() >= {"rule": "cycle", "step": 6}.items()


def turn(run, input_first, **fields):
    run.at(run.now + 200).run_stopped(cause="natural")
    events = [("run_started", {"expects_outcome": False}), ("user_input", fields)]
    for event_type, values in events[:: -1 if input_first else 1]:
        run.send(event_type, **values)


@pytest.mark.parametrize("input_first", [True, False])
class TestTurns:
    @pytest.mark.parametrize("fields", [{"automatic": True}, {"signature": "go on"}])
    def test_turns_that_a_harness_brings_about_make_one_alarm(self, run, input_first, fields):
        for _ in range(30):
            turn(run, input_first, **fields)
            run.calls("a", result="same", tokens=10)
        run.run_stopped(cause="natural")
        assert alarms(run) == [("cycle", "critical")]
        assert run.at(run.now + 200).dated("loop") == ("ended", 6120)
        assert run.last("loop").evidence["tokens_since_evidence"] >= 270

    def test_equal_replies_count_across_such_turns(self, run, input_first):
        for _ in range(6):
            turn(run, input_first, automatic=True)
            replies(run, "x")
        assert alarms(run) == [("reply", "critical")]

    def test_a_person_who_says_continue_to_real_work_is_a_person(self, run, input_first):
        for number in range(30):
            turn(run, input_first, signature="go on")
            run.calls("a", result=fresh(number))
        assert "stuck_loop" not in run.history("loop")
        assert run.state.task.window.steps == 1

    def test_a_scheduled_job_may_be_given_the_same_prompt_for_ever(self, input_first):
        run = Timeline('[schedule.inbox]\nagent = "mail"\nevery_s = 200')
        run.run_started(agent="mail")
        for _ in range(30):
            turn(run, input_first, signature="check the inbox")
            run.calls("a", result="empty")
        assert alarms(run) == []

    def test_a_persons_turn_ends_a_harnesss_loop(self, run, input_first):
        for _ in range(5):
            turn(run, input_first, automatic=True)
            run.calls("a", result="same")
        turn(run, input_first, signature="try this")
        run.calls("a", result="same")
        assert (len(alarms(run)), run.verdict("loop")) == (1, "working")


@pytest.mark.parametrize(("cause", "severity"), [("natural", "warning"), ("tool_error", "critical")])
def test_the_sixth_fruitless_start_is_one_alarm_until_the_starts_end(run, cause, severity):
    lives(run, 5, cause=cause)
    assert alarms(run) == []
    lives(run, 1, cause=cause)
    assert alarms(run) == [("restart", severity)]
    lives(run, 100, cause=cause)
    assert (len(alarms(run)), run.at(5000).dated("loop")) == (1, ("ended", 106 * 30 + 120))


def test_a_crash_loop_needs_no_stops(run):
    lives(run, 6, cause=None, work=lambda run: None)
    assert alarms(run) == [("restart", "critical")]


def test_only_evidence_that_no_life_has_shown_clears_a_restart_loop(run):
    lives(run, 7, work=lambda run: run.calls("a", result="same", tokens=10))
    run.run_started()
    run.calls("a", result="same")
    assert run.verdict("loop") == "stuck_loop"
    run.calls("b", result="further")
    assert (run.verdict("loop"), run.last("loop").evidence["tokens_since_evidence"]) == ("working", 60)


@pytest.mark.parametrize(
    "how",
    [
        {"every_s": 121},
        {"work": lambda run: run.calls("a", result=fresh(run.now))},
        {"work": lambda run: run.progress(progress=fresh(run.now)), "cause": "aborted"},
        {"work": lambda run: (run.calls("a", result="same"), run.model_call(reply=fresh(run.now)))},
        {"work": lambda run: (run.user_input(), run.calls("a", result="same"))},
        {"work": lambda run: None},
        {"work": lambda run: None, "cause": "approval"},
        {"clockless": True, "work": lambda run: None, "cause": None},
        {"agent": "poller"},
    ],
    ids=["slow", "result", "progress", "reply", "person", "idle", "paused", "clockless", "scheduled"],
)
def test_starts_that_are_no_loop(how):
    run = Timeline('[schedule.poll]\nagent = "poller"\nevery_s = 30')
    lives(run, 20, **how)
    assert alarms(run) == []


@pytest.mark.parametrize("name", ["agent", "task_class"])
def test_a_change_of_name_is_no_start(run, name):
    for number in range(20):
        run.at(number).run_started(**{name: "ab"[number % 2]})
    assert alarms(run) == []


def test_a_start_ends_a_pause(run):
    run.run_stopped(cause="approval")
    run.at(5000).run_started()
    assert (run.verdict("stop"), run.at(6000).dated("loop")) == ("running", ("unreachable", 5900))


def test_a_traces_start_that_comes_again_after_its_end_begins_nothing(run):
    run.run_started(trace_id="t", expects_outcome=False)
    run.at(10).run_stopped(cause="natural")
    for _ in range(10):
        run.run_started(trace_id="t", ts=0)
    assert (run.history("stop"), run.history("loop")) == (["finished"], ["working", "ended"])


def test_calls_that_come_after_their_traces_end_raise_the_alarm_that_they_would_have(run):
    run.run_started(trace_id="t")
    run.at(10).run_stopped(cause="aborted")
    for second in range(8):
        run.at(20 + 10 * second).calls("a", result="same", ts=second)
    assert run.at(200).history("loop") == ["working", "ended", "stuck_loop", "ended"]

import pytest

from tests.support.timeline import Timeline


@pytest.fixture
def run():
    run = Timeline()
    run.run_started(max_steps=4, done_tool="done")
    return run


@pytest.mark.parametrize(
    ("stop", "verdict"),
    [
        ({"cause": "tool_error"}, "failed"),
        ({"cause": "model_error"}, "failed"),
        ({}, "uncertain"),
        ({"cause": "cosmic_ray"}, "uncertain"),
        ({"cause": "timeout"}, "uncertain"),
        ({"cause": "step_cap", "steps": 5}, "uncertain"),
        ({"cause": "done_tool", "last_tools": ["search"]}, "uncertain"),
        ({"cause": "step_cap", "steps": 4}, "bounded_stop"),
        ({"cause": "step_cap"}, "bounded_stop"),
        ({"cause": "token_cap"}, "bounded_stop"),
        ({"cause": "stop_condition"}, "bounded_stop"),
        ({"cause": "aborted"}, "bounded_stop"),
        ({"cause": "natural"}, "verifying"),
        ({"cause": "done_tool", "last_tools": ["search", "done"]}, "verifying"),
    ],
)
def test_each_cause_has_its_verdict(run, stop, verdict):
    run.run_stopped(**stop)
    assert (run.history("stop"), run.verdict("loop")) == ([verdict], "ended")


@pytest.mark.parametrize(
    ("evidence_at", "stop_at", "verdict"),
    [(49, 100, "stuck"), (51, 100, "bounded_stop"), (9399, 10_000, "stuck"), (9401, 10_000, "bounded_stop")],
)
def test_a_timeout_is_stuck_if_the_evidence_had_long_stood_still(run, evidence_at, stop_at, verdict):
    run.at(evidence_at).progress(progress="last")
    run.at(stop_at).run_stopped(cause="timeout")
    assert run.verdict("stop") == verdict


def test_a_claim_that_nothing_confirms_is_false_until_a_late_outcome(run):
    run.run_stopped(cause="natural")
    run.outcome(verified=True, source="model")
    assert run.at(100).dated("stop") == ("false_complete", 60)
    assert "only the model" in run.last("stop").reason
    run.outcome(verified=True, source="destination")
    assert run.verdict("stop") == "verified_complete"


@pytest.mark.parametrize("expects_outcome", [True, False])
def test_a_failed_check_needs_no_grace(run, expects_outcome):
    run.run_started(expects_outcome=expects_outcome)
    run.run_stopped(cause="natural")
    run.outcome(verified=False, source="checker")
    assert run.dated("stop") == ("false_complete", 0)


@pytest.mark.parametrize(
    ("policy", "start"), [("", {"expects_outcome": False}), ("expects_outcome = false", {})]
)
def test_a_run_with_no_deliverable_just_finishes(policy, start):
    run = Timeline(policy)
    run.run_started(**start)
    run.run_stopped(cause="natural")
    assert run.at(1000).history("stop") == ["finished"]


def test_the_first_final_cause_stands(run):
    run.run_stopped(cause="step_cap", steps=4)
    run.run_stopped(cause="natural")
    run.outcome(verified=True, source="checker")
    assert run.history("stop") == ["bounded_stop"]


def test_a_fresh_start_forgets_the_earlier_outcome(run):
    run.run_stopped(cause="natural")
    run.outcome(verified=True, source="checker")
    run.run_started()
    run.run_stopped(cause="natural")
    assert run.history("stop") == ["verifying", "verified_complete", "running", "verifying"]


def test_asking_again_to_cancel_buys_no_time(run):
    run.cancel_requested(target="child")
    run.at(20).cancel_requested(target="child")
    assert run.at(100).dated("cancel", "child") == ("unacknowledged", 30)
    run.cancel_acknowledged(target="child")
    assert run.history("cancel", "child") == ["pending", "unacknowledged", "acknowledged"]


def test_an_acknowledgement_may_overtake_its_request(run):
    run.cancel_acknowledged(target="child")
    run.cancel_requested(target="child")
    assert run.at(100).history("cancel", "child") == ["acknowledged"]


def chat_after_a_false_claim():
    run = Timeline()
    run.run_stopped(cause="natural")
    run.outcome(verified=False, source="checker")
    for _ in range(3):
        run.at(run.now + 100).user_input()
        run.run_started(expects_outcome=False)
        run.run_stopped(cause="natural")
    run.run_started(expects_outcome=False)
    assert run.history("stop") == ["verifying", "false_complete"]
    return run


def test_false_complete_outlasts_new_turns_until_it_is_verified():
    run = chat_after_a_false_claim()
    run.outcome(verified=True, source="model")
    assert run.verdict("stop") == "false_complete"
    run.outcome(verified=True, source="human")
    assert run.verdict("stop") == "running"


def test_false_complete_outlasts_new_turns_until_it_is_resolved():
    run = chat_after_a_false_claim()
    run.resolution(check="stop", by="on-call")
    run.user_input()
    run.run_stopped(cause="natural")
    run.run_started()
    assert run.history("stop")[2:] == ["resolved", "finished", "running"]


def test_an_earlier_false_claim_hides_no_failure():
    run = chat_after_a_false_claim()
    run.run_stopped(cause="tool_error")
    run.run_started()
    assert run.history("stop")[2:] == ["failed", "false_complete"]


def test_a_failed_outcome_is_an_alarm_even_after_its_run_was_forgotten():
    run = Timeline()
    run.run_started(expects_outcome=False)
    run.run_stopped(cause="natural")
    assert run.at(10_000).state is None
    run.outcome(verified=False, source="destination")
    assert (run.verdict("stop"), run.last("stop").severity) == ("false_complete", "critical")
    run.outcome(verified=True, source="destination")
    assert run.verdict("stop") == "verified_complete"


@pytest.mark.parametrize(
    ("action", "answer", "last"),
    [
        ("note", lambda run: run.guard_acted(action="note", order_id="o"), "acknowledged"),
        ("stop", lambda run: run.run_stopped(cause="natural"), "acknowledged"),
        ("stop", lambda run: run.guard_acted(action="stop", order_id="o", shadow=True), "unacknowledged"),
        ("note", lambda run: run.heartbeat(), "unacknowledged"),
    ],
)
def test_an_order_is_asked_and_then_done_or_lapses(action, answer, last):
    run = Timeline()
    run.run_started(remote=True)
    run.order(order_id="o", action=action, by="ana")
    answer(run.at(599))
    assert run.at(700).history("cancel", "o") == ["pending", last]
    assert run.last("cancel", "o").evidence.items() >= {"order": action, "by": "ana"}.items()


def test_an_order_is_no_sign_of_life():
    run = Timeline()
    run.run_started()
    run.at(800).order(order_id="o", action="stop", by="ana")
    assert run.at(1000).dated("loop") == ("unreachable", 900)

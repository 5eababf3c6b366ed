import pytest

from tests.support.timeline import Timeline


def started(policy="", **fields):
    run = Timeline(policy)
    run.run_started(**fields)
    run.progress(progress="first")
    return run


def test_a_silent_run_exceeds_its_deadline_at_that_instant():
    run = started(deadline_at=100)
    assert run.at(105).verdict("deadline") == "uncertain"
    assert run.at(105.001).dated("deadline") == ("deadline_exceeded", 100)


@pytest.mark.parametrize(("stop_at", "verdict"), [(100, "ended"), (100.5, "deadline_exceeded")])
def test_a_stop_at_the_deadline_is_in_time(stop_at, verdict):
    run = started(deadline_at=100)
    run.at(stop_at).run_stopped(cause="natural")
    assert run.verdict("deadline") == verdict


@pytest.mark.parametrize(("source", "verdict"), [("checker", "complete"), ("model", "deadline_exceeded")])
def test_only_an_outside_outcome_completes_a_run(source, verdict):
    run = started(deadline_at=100)
    run.at(200).run_stopped(cause="natural")
    run.outcome(verified=True, source=source)
    assert run.verdict("deadline") == verdict


def test_a_restart_may_tighten_the_deadline_but_not_extend_it():
    run = started(deadline_at=100)
    run.run_started(deadline_at=80)
    run.run_started(deadline_at=500)
    assert run.at(200).dated("deadline") == ("deadline_exceeded", 80)


def test_a_run_that_begins_afresh_gets_a_new_deadline():
    run = started(deadline_at=100)
    run.run_stopped(cause="aborted")
    run.at(50).run_started(deadline_at=300)
    assert run.at(400).dated("deadline") == ("deadline_exceeded", 300)
    assert [change.seq for change in run.changes] == list(range(1, len(run.changes) + 1))


@pytest.mark.parametrize(("estimate", "verdict"), [(85, "working"), (86, "timeout_risk")])
def test_risk_is_less_time_left_than_estimate_and_margin(estimate, verdict):
    run = started(deadline_at=100, estimated_remaining_s=estimate, cleanup_margin_s=15)
    assert run.verdict("deadline") == verdict


def test_the_estimate_counts_down_so_risk_comes_only_with_the_margin():
    run = started(deadline_at=100, estimated_remaining_s=60, cleanup_margin_s=15)
    assert run.at(95).dated("deadline") == ("timeout_risk", 85)
    assert (
        run.last("deadline").evidence.items() >= {"time_left_s": 15, "estimate_s": 0, "margin_s": 15}.items()
    )


def test_the_estimate_stands_still_under_a_lease():
    run = started(deadline_at=100, estimated_remaining_s=60)
    run.at(10).lease(lease_id="l", kind="dependency", owner="ci", expires_at=500)
    assert run.at(70).dated("deadline") == ("timeout_risk", 50)


def test_risk_clears_only_with_slack_to_spare():
    run = started(deadline_at=100, estimated_remaining_s=101)
    for estimate in (99, 102, 91):
        run.progress(estimated_remaining_s=estimate)
    assert run.history("deadline") == ["timeout_risk"]
    run.progress(estimated_remaining_s=90)
    assert run.verdict("deadline") == "working"


def test_a_task_class_supplies_what_the_run_leaves_out():
    policy = "[task_class.export]\nestimated_remaining_s = 90\ncleanup_margin_s = 20"
    assert started(policy, task_class="export", deadline_at=100).verdict("deadline") == "timeout_risk"
    assert (
        started(policy, task_class="export", deadline_at=100, cleanup_margin_s=0).verdict("deadline")
        == "working"
    )
    assert started(policy, task_class="other", deadline_at=100).verdict("deadline") == "uncertain"


def test_heartbeats_and_old_evidence_do_not_put_off_a_stall():
    run = started()
    run.at(300).heartbeat()
    run.at(500).progress(progress="first")
    assert run.at(700).dated("deadline") == ("stalled", 600)
    run.progress(progress="second")
    assert run.dated("deadline") == ("uncertain", 700)


@pytest.mark.parametrize("finish", [lambda run: run.action(tool="t"), lambda run: run.model_call()])
def test_a_run_whose_calls_show_no_evidence_cannot_stall(finish):
    run = Timeline()
    run.run_started()
    finish(run)
    assert run.at(5000).history("deadline") == ["uncertain"]


def test_user_input_and_the_end_of_a_lease_restart_the_stall_timer():
    run = started()
    run.at(500).user_input()
    run.at(1000).lease(lease_id="l", kind="dependency", owner="ci", expires_at=2000)
    assert run.at(3000).dated("deadline") == ("stalled", 2600)
    assert run.history("deadline") == ["uncertain", "stalled"]


def test_a_call_in_flight_delays_a_stall_but_never_clears_it():
    run = started()
    run.at(500).action_started(call_id="c", tool="build", timeout_s=400)
    run.at(750).action(call_id="c", tool="build")
    assert run.dated("deadline") == ("stalled", 750)
    run.action_started(call_id="d", tool="build")
    assert run.verdict("deadline") == "stalled"


@pytest.mark.parametrize(("own", "exceeded_at"), [(None, 100), (300, 300)])
def test_the_policys_timeout_is_the_deadline_of_a_run_that_declares_none(own, exceeded_at):
    run = Timeline("timeout_s = 100")
    run.heartbeat()
    run.run_started(deadline_at=own)
    assert run.at(500).dated("deadline") == ("deadline_exceeded", exceeded_at)

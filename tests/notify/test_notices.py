"""What a receiver is told as a run's verdicts change."""

import pytest

from runvitals.streams.log.lateness import Judged
from runvitals.streams.notify.dispatch import LONGEST_ALERT_S
from tests.support.notifying import Desk, slack_receivers
from tests.support.timeline import START, fresh


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def stuck(desk):
    desk.loop()
    assert desk.told() == [("firing", "stuck_loop")]
    return desk


def test_a_healthy_run_tells_nobody(desk):
    desk.run.calls("abcdef", result=fresh)
    desk.run.run_stopped(cause="natural")
    desk.run.outcome(verified=True, source="checker")
    assert desk.told() == []


@pytest.mark.parametrize(
    ("event", "fields", "status"),
    [
        ("progress", {"progress": "moved"}, "recovered"),
        ("lease", {"lease_id": "l", "kind": "dependency", "owner": "ops", "expires_at": 60}, "covered"),
        ("run_stopped", {"cause": "natural"}, "ended"),
        ("resolution", {"check": "loop", "by": "ana"}, "resolved"),
    ],
)
def test_only_new_evidence_is_announced_as_a_recovery(stuck, event, fields, status):
    stuck.run.send(event, **fields)
    assert stuck.told() == [(status, "stuck_loop")]


def test_an_alert_closes_when_its_run_is_forgotten(desk):
    desk.run.heartbeat()
    desk.run.at(8 * 86_400)
    assert desk.told() == [("firing", "unreachable"), ("expired", "unreachable")]


def test_an_alert_closes_at_last_even_if_no_record_ever_closes_it(stuck):
    stuck.dispatcher.expire_forgotten(START + LONGEST_ALERT_S - 1)
    assert stuck.told() == []
    stuck.dispatcher.expire_forgotten(START + LONGEST_ALERT_S + 1)
    assert stuck.told() == [("expired", "stuck_loop")]


@pytest.mark.parametrize(("cause", "verdict"), [("tool_error", "failed"), ("step_cap", "bounded_stop")])
def test_a_verdict_that_cannot_change_is_told_once_and_does_not_fire(desk, cause, verdict):
    desk.run.run_stopped(cause=cause)
    assert desk.told() == [("once", verdict)]
    assert desk.outbox.firing("hook", 0, 10) == {}
    desk.run.at(8 * 86_400)
    assert desk.run.verdict("stop") == "expired"
    assert desk.told() == []


def test_a_late_outcome_that_overturns_false_complete_is_a_recovery(desk):
    desk.run.run_stopped(cause="natural")
    desk.run.at(70)
    assert desk.told() == [("once", "false_complete")]
    desk.run.outcome(verified=True, source="destination")
    assert desk.told() == [("recovered", "false_complete")]


def test_a_missed_deadline_stops_firing_when_the_run_stops(desk):
    desk.run.run_started(deadline_at=10, expects_outcome=False)
    desk.run.at(20)
    assert desk.told() == [("firing", "deadline_exceeded")]
    desk.run.run_stopped(cause="natural")
    assert desk.told() == [("ended", "deadline_exceeded")]
    assert desk.outbox.firing("hook", 0, 10) == {}


def test_each_effect_is_an_alert_of_its_own(desk):
    for operation in ("first", "second"):
        desk.run.effect_intent(operation_id=operation, request_hash="h")
        desk.run.effect_transport(operation_id=operation, status="timeout")
    desk.run.effect_probe(operation_id="first", matches=1, authoritative=True)
    assert desk.told() == [("firing", "indeterminate")] * 2 + [("recovered", "indeterminate")]
    assert [change.subject for change in desk.outbox.firing("hook", 0, 10).values()] == ["second"]


def test_trouble_that_moves_to_another_receiver_is_not_called_a_recovery(tmp_path):
    routes = '[[route]]\nto = "pager"\nseverity = "critical"\nstop = true\n[[route]]\nto = "chat"'
    desk = Desk(tmp_path, slack_receivers("pager", "chat") + routes)
    desk.run.effect_intent(operation_id="pay", request_hash="h")
    desk.run.effect_transport(operation_id="pay", status="timeout")
    desk.run.at(700)
    assert desk.told("chat") == [("firing", "indeterminate"), ("changed", "indeterminate")]
    assert desk.told("pager") == [("firing", "indeterminate")]


def test_records_repeated_after_a_workers_crash_change_nothing(stuck):
    stuck.dispatcher.accept([Judged(change, 0) for change in stuck.run.changes], {}, START)
    assert stuck.told() == []


def test_a_loop_of_replies_that_says_something_new_has_recovered(desk):
    for reply in ["same"] * 6 + [f"new-{n}" for n in range(6)]:
        desk.run.model_call(reply=reply)
    assert desk.run.records("loop")[1].evidence["rule"] == "reply"
    assert desk.told() == [("firing", "stuck_loop"), ("recovered", "stuck_loop")]


def test_a_loop_of_restarts_that_gets_further_has_recovered(desk):
    for _ in range(7):
        desk.run.run_started()
        desk.run.run_stopped(cause="tool_error")
    desk.run.run_started()
    assert desk.run.last("loop").evidence["rule"] == "restart"
    desk.told()
    desk.run.calls("bcdefg", result=fresh)
    assert desk.told() == [("recovered", "stuck_loop")]

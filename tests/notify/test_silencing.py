"""History, and a new notifier's backlog."""

import pytest

from runvitals.streams.log.lateness import late_headers, record_late_s, run_late_s
from runvitals.streams.notify.dispatch import BACKLOG_SETTLING_S
from tests.support.notifying import Desk
from tests.support.timeline import START, Timeline

DAY = 86_400


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_history_published_late_tells_nobody_and_nor_do_its_timers(desk, caplog):
    desk.run.at(DAY).calls("aaaaa", result="nothing", ts=0)
    desk.dispatch(run_late_s(desk.run.state))
    desk.run.at(DAY + 1000)
    desk.dispatch(run_late_s(desk.run.state))
    assert desk.run.history("loop") == ["working", "stuck_loop", "unreachable"]
    assert desk.told() == []
    assert desk.dispatcher.suppressed["history"] == 3
    assert set(caplog.messages) == {
        "run 'run' is taken for history, and notifies nobody: its events came 1 d late"
    }


def test_a_transcript_with_no_clock_tells_nobody(desk):
    desk.run.calls("aaaaa", result="nothing", clockless=True)
    desk.run.at(60)
    assert (desk.run.verdict("loop"), desk.told()) == ("stuck_loop", [])


def test_a_verdict_that_waited_a_day_for_the_workers_still_pages(desk):
    desk.run.run_started(deadline_at=10)
    desk.run.at(DAY)
    desk.dispatch(run_late_s(desk.run.state))
    assert ("firing", "deadline_exceeded") in desk.told()


@pytest.mark.parametrize(("late_s", "told"), [(600, [("firing", "stuck_loop")]), (601, [])])
def test_events_may_be_as_late_as_max_late_s(desk, late_s, told):
    desk.loop()
    desk.dispatch(late_s)
    assert desk.told() == told


def test_a_records_lateness_is_its_header_or_else_its_age():
    run = Timeline().at(100)
    run.heartbeat(ts=70)
    change = run.changes[0]
    assert record_late_s(change, late_headers(run.state), START + DAY) == 30
    assert record_late_s(change, [], START + DAY) == DAY - 70
    assert record_late_s(change, [("runvitals.late_s", b"soon")], START + DAY) == DAY - 70


def test_a_new_notifier_tells_only_what_still_stands_of_days_past(tmp_path):
    desk = Desk(tmp_path, created_at=DAY)
    desk.loop()
    desk.run.effect_intent(operation_id="pay", request_hash="h")
    desk.run.effect_transport(operation_id="pay", status="timeout")
    desk.run.run_stopped(cause="tool_error")
    desk.run.at(DAY)
    assert desk.told() == []
    desk.run.at(DAY + BACKLOG_SETTLING_S)
    assert desk.told() == [("firing", "indeterminate")]


@pytest.mark.parametrize("created_at", [0, 660])
def test_what_stands_of_a_late_queue_is_told_once_its_run_is_on_time(tmp_path, created_at):
    desk = Desk(tmp_path, created_at=created_at, policy="stall_s = 9000")
    desk.run.at(660).effect_intent(operation_id="pay", request_hash="h", ts=0)
    desk.run.effect_probe(operation_id="pay", request_hash="h", matches=2, authoritative=True, ts=0)
    desk.run.calls("aaaaa", result="nothing", ts=0)
    desk.run.progress(progress="moved", ts=0)
    desk.dispatch(late_s=660)
    desk.restart()
    assert desk.at(670).told() == []
    desk.run.heartbeat()
    assert desk.at(675).told() == [("once", "duplicate_effect")]


def test_resolving_one_alarm_of_history_does_not_send_the_others(desk):
    desk.run.at(DAY).effect_intent(operation_id="pay", request_hash="h", ts=0)
    desk.run.effect_probe(operation_id="pay", request_hash="h", matches=2, authoritative=True, ts=0)
    desk.run.run_stopped(cause="tool_error", ts=0)
    desk.dispatch(late_s=DAY)
    desk.run.resolution(check="stop", by="ana")
    assert desk.at(DAY + 10).told() == []


def test_an_alarm_that_was_only_a_little_late_is_not_told_again_when_its_run_is_on_time(desk):
    desk.run.at(120).calls("aaaaa", result="nothing", ts=0)
    assert desk.told() == [("firing", "stuck_loop")]
    desk.run.heartbeat()
    assert desk.run.last("loop").evidence["on_time"]
    assert desk.told() == []

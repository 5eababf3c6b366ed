"""History, mutes and a new notifier's backlog."""

import pytest

from runvitals.streams.notify.dispatch import BACKLOG_SETTLING_S
from runvitals.streams.records.lateness import late_headers, record_late_s, run_late_s
from runvitals.streams.records.mutes import Mute, decode_mute, encode_mute
from tests.support.notifying import TO_HOOK, Desk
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


def test_trouble_that_outlasts_a_mute_is_told_when_the_mute_ends(desk):
    desk.mute(until=100)
    desk.loop()
    desk.run.at(99)
    assert desk.told() == []
    desk.run.at(100)
    assert desk.told() == [("firing", "stuck_loop")]


def test_trouble_that_came_and_went_under_a_mute_is_never_told(desk):
    desk.mute(until=100)
    desk.loop()
    desk.run.run_stopped(cause="step_cap")
    desk.dispatch()
    desk.run.at(200)
    assert desk.told() == []
    assert desk.dispatcher.suppressed["muted"] == 2


def test_a_mute_does_not_hide_the_end_of_what_people_were_told(desk):
    desk.loop()
    desk.mute(until=100)
    desk.run.progress(progress="moved")
    assert desk.told() == [("firing", "stuck_loop"), ("recovered", "stuck_loop")]


def test_a_mute_takes_an_alert_back_from_alertmanager_until_it_is_lifted(tmp_path):
    desk = Desk(tmp_path, '[receiver.hook]\nkind = "alertmanager"\nurl = "http://127.0.0.1/"\n' + TO_HOOK)
    desk.run.at(10)
    desk.loop()
    desk.mute(until=DAY)
    assert desk.told() == [("firing", "stuck_loop"), ("muted", "stuck_loop")]
    assert desk.outbox.firing("hook", 0, 10) == {}
    desk.mute(until=0)
    assert desk.told() == [("firing", "stuck_loop")]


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


def test_a_stored_mute_of_version_1_opens_and_a_newer_one_is_refused():
    stored = b'{"run_id":"r","until":1800000000.0,"by":"ana","v":1}'
    assert decode_mute(stored) == Mute("r", 1_800_000_000, "ana")
    assert encode_mute(decode_mute(stored)) == stored
    with pytest.raises(ValueError, match="v"):
        decode_mute(stored.replace(b'"v":1', b'"v":2'))

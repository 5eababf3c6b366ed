"""Mutes of runs, of incidents, and of whatever matches."""

import json
from pathlib import Path

import pytest

from runvitals.streams.log.mutes import Mute, decode_mute, encode_mute
from runvitals.streams.notify.dispatch import UNMUTE_SETTLING_S
from tests.support.notifying import TO_HOOK, Desk
from tests.support.timeline import START

DAY = 86_400
LOOP = ("firing", "stuck_loop")
ALERTMANAGER = '[receiver.hook]\nkind = "alertmanager"\nurl = "http://127.0.0.1/"\n' + TO_HOOK


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path).at(10)


def resolve(desk, check="loop"):
    desk.run.resolution(check=check, by="ana")


def recover(desk):
    desk.run.progress(progress="moved")


def test_trouble_that_outlasts_a_mute_is_told_when_the_mute_ends(desk):
    desk.mute(until=100)
    desk.loop()
    assert desk.at(99).told() == []
    assert desk.at(100).told() == [LOOP]


def test_trouble_that_came_and_went_under_a_mute_is_never_told(desk):
    desk.mute(until=100)
    desk.loop()
    desk.run.run_stopped(cause="step_cap")
    desk.at(50).run.run_started()
    desk.run.progress(progress="moved")
    assert desk.at(120).told() == []
    assert desk.dispatcher.suppressed["muted"] == 2


@pytest.mark.parametrize("ending", [resolve, recover])
@pytest.mark.parametrize("is_delivered", [True, False])
def test_a_muted_run_ends_in_silence_whether_or_not_its_notice_had_gone(desk, ending, is_delivered):
    desk.loop()
    if is_delivered:
        assert desk.told() == [LOOP]
    desk.mute(until=50)
    ending(desk)
    assert desk.at(55).told() == []


def test_a_queued_notice_waits_for_the_end_of_the_mute_and_a_delivered_one_is_not_repeated(desk):
    desk.loop()
    desk.mute(until=20)
    assert desk.told() == []
    assert desk.at(20).told() == [LOOP]
    desk.mute(until=30)
    assert desk.at(30).told() == []
    resolve(desk)
    assert desk.told() == [("resolved", "stuck_loop")]


def test_a_mute_takes_an_alert_back_from_alertmanager_until_it_is_lifted(tmp_path):
    desk = Desk(tmp_path, ALERTMANAGER).at(10)
    desk.loop()
    assert desk.told() == [LOOP]
    desk.mute(until=DAY)
    assert desk.told() == [("muted", "stuck_loop")]
    assert desk.outbox.firing("hook", 0, 10) == {}
    desk.mute(until=0)
    assert desk.at(10 + UNMUTE_SETTLING_S).told() == [LOOP]


def test_a_queued_recovery_still_reaches_alertmanager(tmp_path):
    desk = Desk(tmp_path, ALERTMANAGER).at(10)
    desk.loop()
    desk.told()
    recover(desk)
    desk.mute(until=DAY)
    assert desk.told() == [("recovered", "stuck_loop")]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_resolution_ends_the_mute_in_silence_so_that_a_later_duplicate_is_told(desk, restarts):
    desk.loop()
    desk.run.effect_intent(operation_id="pay", request_hash="h")
    desk.run.effect_transport(operation_id="pay", status="timeout")
    assert desk.told() == [LOOP, ("firing", "indeterminate")]
    desk.mute(until=DAY)
    resolve(desk)
    desk.dispatch()
    resolve(desk, "effect")
    assert desk.at(20).told() == []
    if restarts:
        desk.restart()
        desk.put(Mute(run_id="run", until=START + DAY, since=START + 10))
    desk.run.effect_probe(operation_id="pay", request_hash="h", matches=2, authoritative=True)
    assert desk.told() == [("once", "duplicate_effect")]


def test_a_resolution_from_before_the_mute_does_not_end_it(desk):
    desk.put(Mute(run_id="run", until=START + DAY, since=START + 60))
    desk.loop()
    resolve(desk)
    desk.run.run_stopped(cause="tool_error")
    assert desk.at(100).told() == []


@pytest.mark.parametrize(
    ("conditions", "told"),
    [
        ({"agent": "scout"}, []),
        ({"tool": "tool_a"}, []),
        ({"verdict": "stuck_loop"}, []),
        ({"labels": {"env": "staging"}}, []),
        ({"agent": "scout", "labels": {"env": "live"}}, [LOOP]),
        ({"tool": "tool_b"}, [LOOP]),
        ({"check": "loop", "group": "run"}, [LOOP]),
    ],
)
def test_a_standing_mute_covers_future_runs_that_meet_every_condition(desk, conditions, told):
    desk.stand(until=50, **conditions)
    desk.run.run_started(agent="scout", labels={"env": "staging", "team": "search"})
    desk.loop()
    assert desk.at(49).told() == told
    assert told + desk.at(50).told() == [LOOP]


def test_a_standing_mute_takes_back_what_is_firing_and_outlasts_a_resolution(tmp_path):
    desk = Desk(tmp_path, ALERTMANAGER).at(10)
    desk.run.run_started(agent="scout")
    desk.loop()
    desk.told()
    desk.stand(until=DAY, agent="scout")
    resolve(desk)
    desk.run.run_stopped(cause="tool_error")
    assert desk.at(100).told() == [("muted", "stuck_loop")]


def test_a_stored_mute_of_version_1_opens_and_a_newer_one_is_refused():
    stored = b'{"run_id":"r","until":1800000000.0,"by":"ana","v":1}'
    assert decode_mute(stored) == Mute(v=1, run_id="r", until=1_800_000_000, by="ana")
    with pytest.raises(ValueError, match="v"):
        decode_mute(stored.replace(b'"v":1', b'"v":4'))


def test_mutes_that_the_last_release_stored_open_whole_and_under_their_keys():
    for line in (Path(__file__).parent / "mutes_v2.tsv").read_text().splitlines():
        key, stored = line.split("\t")
        mute = decode_mute(stored.encode())
        assert mute.key == key
        assert json.loads(stored).items() <= json.loads(encode_mute(mute)).items()


@pytest.mark.parametrize("conditions", [{}, {"labels": {}}, {"group": "search"}])
def test_no_mute_covers_everything(conditions):
    with pytest.raises(ValueError, match="needs"):
        Mute(until=2, since=1, **conditions)


@pytest.mark.parametrize("routes", [None, ALERTMANAGER], ids=["chat", "pager"])
@pytest.mark.parametrize("is_queued", [False, True])
def test_a_run_that_failed_under_a_standing_mute_is_told_when_that_ends(tmp_path, routes, is_queued):
    desk = Desk(tmp_path, routes).at(10)
    desk.run.run_started(agent="scout")
    if is_queued:
        desk.run.run_stopped(cause="model_error")
    desk.stand(until=50, agent="scout")
    desk.run.run_stopped(cause="model_error")
    assert desk.at(49).told() == []
    assert desk.at(50).told() == [("once", "failed")]


@pytest.mark.parametrize("then", [lambda desk: resolve(desk, "stop"), lambda desk: desk.run.run_started()])
def test_a_failure_that_was_dealt_with_under_a_mute_is_not_told(desk, then):
    desk.stand(until=50, verdict="failed")
    desk.run.run_stopped(cause="model_error")
    then(desk.at(20))
    assert desk.at(60).told() == []

"""An outage that is in the log is no agent's silence, for workers and replay alike."""

import random
import time
from types import SimpleNamespace

import pytest

from runvitals.kafka.producer import SINCE_HEADER, SinceStamp
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log.changelog import entry_record
from runvitals.streams.log.events_topic import TICK_VALUE, PartitionClock
from runvitals.streams.log.history import EventDecoder
from runvitals.streams.worker.group_partition import GroupPartition
from runvitals.streams.worker.run_partition import RunPartition
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.policy import parse_policy
from runvitals.verdicts import decode_verdict, encode_verdict
from runvitals.wire import encode_event
from tests.support.broker_records import event_value
from tests.support.random_fleet import by_subject
from tests.support.random_history import HASTY_POLICY, random_history
from tests.worker.records import KAFKA, NOW, batch, new_output, record

POLICY = parse_policy("""
silence_s = 10
heartbeat_s = 0
orphan_grace_s = 10
tick_grace_s = 1
[schedule.job]
agent = "job"
every_s = 10
grace_s = 5
""")


def since(at):
    return [(SINCE_HEADER, b"1:%d" % (at * 1000))]


def tick(headers=()):
    return None, TICK_VALUE, headers


def event(run_id, ts, **fields):
    return run_id.encode(), event_value(run_id, ts=NOW + ts, **fields), []


def by_workers(records, policy, chance):
    """In batches of any size, with restarts between them."""
    output, changes, signals = new_output(signaller=Signaller(policy)), [], []
    runs, groups = RunPartition(KAFKA, 0, policy, output), GroupPartition(KAFKA, 0, output)
    while runs.position < len(records):
        runs.judge(batch(records[runs.position : runs.position + chance.randint(1, 5)]))
        outbox = output.take(watermarks=True)
        changes += outbox[KAFKA.alerts_topic, 0]
        signals += outbox[KAFKA.signals_topic, 0]
        if chance.random() < 0.3 and runs.offsets:
            saved, commit = [entry_record(key, runs.entry(key)) for key in runs.offsets], runs.resume_point()
            runs = RunPartition(KAFKA, 0, policy, output)
            runs.restore(batch([record(place, each) for place, each in enumerate(saved)]))
            runs.resume(commit, len(saved))
    for offset, signal in enumerate(signals):
        groups.judge(batch([record(offset, signal)]))
    changes += output.take()[KAFKA.incidents_topic, 0]
    return [decode_verdict(value) for _, value, _ in changes]


def alarms_after_a_minute_away(first_record):
    """Every agent but `dead` works on, and its events wait. A tick gets in before them."""
    start = {"type": "run_started", "expects_outcome": False}
    log = [
        (0, event("dead", 0, **start)),
        (0, event("alive", 0, **start)),
        (0, event("child", 0, parent_run_id="parent", **start)),
        (0, event("parent", 0, type="run_stopped", cause="aborted")),
        (0, event("job", 0, agent="job", **start)),
        (60, first_record),
        (61, tick()),
        (63, event("child", 3, type="run_stopped", cause="natural")),
        *((64, event("alive", ts)) for ts in range(5, 65, 5)),
        *((64, event("job", ts, agent="job", **start)) for ts in range(5, 65, 5)),
        *((at, event(run_id, at, **start)) for at in (70, 76) for run_id in ("alive", "job")),
        (78, tick()),
    ]
    records = [record(offset, outgoing, NOW + at) for offset, (at, outgoing) in enumerate(log)]
    changes = by_workers(records, POLICY, random.Random(1))
    troubles = ("unreachable", "orphaned", "missed")
    return {(change.run_id, change.to) for change in changes if change.to in troubles}


def test_an_outage_in_the_log_spares_runs_and_groups_but_not_the_dead():
    assert alarms_after_a_minute_away(tick(since(NOW + 2))) == {("dead", "unreachable")}


@pytest.mark.parametrize("headers", [[], since(NOW + 58), [(SINCE_HEADER, b"2:0")], [(SINCE_HEADER, None)]])
def test_mere_late_delivery_is_silence(headers):
    expected = {("alive", "unreachable"), ("child", "orphaned"), ("job", "missed")}

    assert alarms_after_a_minute_away(tick(headers)) > expected


@pytest.mark.parametrize("seed", range(25))
def test_workers_equal_replay_through_outages_and_restarts(seed):
    chance, log, away_until = random.Random(seed), [], 0
    for one, at in random_history(seed, length=120, run_ids=("a", "b", "c")):
        if at > away_until and chance.random() < 0.1:
            away_until = at + chance.uniform(2, 200)
            log += [(away_until, tick(since(at))), (away_until, tick())]
        log.append((max(at, away_until), (one.run_id.encode(), encode_event(one), [])))
    log.append((log[-1][0] + 1e6, tick()))
    records = [record(offset, outgoing, at) for offset, (at, outgoing) in enumerate(log)]

    replayed = list(Replay(HASTY_POLICY, incidents=True).run(EventDecoder(1).decode(records)))
    judged = by_workers(records, HASTY_POLICY, chance)

    assert by_subject(judged) == by_subject(replayed)
    assert len(set(map(encode_verdict, judged))) > 3


@pytest.mark.parametrize("ahead_s", [-3600, 3600])
def test_a_broker_whose_clock_differs_is_not_taken_for_slow(ahead_s):
    stamp, appended_at = SinceStamp(), time.time() + ahead_s
    stamp.note(SimpleNamespace(partition=0, timestamp=appended_at * 1000), time.monotonic())
    records = [record(0, tick(stamp.headers(0)), appended_at + late_s) for late_s in (1, 30)]

    assert [bool(PartitionClock().read([each])) for each in records] == [False, True]

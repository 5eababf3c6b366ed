"""Events through both stages with no broker, in any order of partitions and through crashes of either."""

import random
from functools import partial

import pytest

from runvitals.kafka.clients import partition_of
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log.changelog import entry_record
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.worker.group_partition import GroupPartition
from runvitals.streams.worker.run_partition import RunPartition
from runvitals.tables.across.signalling import Signaller
from runvitals.verdicts import Incident, decode_verdict
from runvitals.wire import encode_event
from tests.support.random_fleet import FLEET_POLICY, by_subject, random_fleet
from tests.worker.records import KAFKA, batch, new_output, record

PARTITIONS = 3


class Lane:
    """One partition of either stage, with its log, its changelog and its commit."""

    def __init__(self, kind, number, log, signals, incidents):
        self.kind, self.number, self.log = kind, number, log
        self.signals, self.incidents = signals, incidents
        self.changelog, self.commit = [], None
        self.crash()

    def crash(self):
        self.output = new_output(PARTITIONS, Signaller(FLEET_POLICY))
        self.partition = self.kind(KAFKA, self.number, output=self.output)
        self.partition.resume(self.commit, len(self.changelog))
        if self.changelog:
            self.partition.restore(batch(self.changelog))

    @property
    def is_behind(self):
        return self.partition.position < len(self.log)

    def work(self, chance):
        start = self.partition.position
        news = self.partition.judge(batch(self.log[start : start + chance.randint(1, 12)]))
        outbox = self.output.take(watermarks=True)
        for outgoing in outbox[KAFKA.signals_topic, 0]:
            self.signals.append(record(len(self.signals), outgoing))
        self.incidents += [value for _, value, _ in outbox[KAFKA.incidents_topic, 0]]
        luck, unsaved = chance.random(), self.partition.table.unsaved
        for key in sorted(unsaved if luck < 0.3 else unsaved & set(news) if luck < 0.9 else ()):
            self.changelog.append(record(len(self.changelog), entry_record(key, self.partition.entry(key))))
            unsaved.remove(key)
        if luck < 0.25:
            self.commit = self.partition.resume_point()
        elif luck > 0.8:
            self.crash()


@pytest.mark.parametrize("seed", range(25))
def test_incidents_equal_a_replay_whichever_partition_lags_or_crashes(seed, monkeypatch):
    monkeypatch.setattr("runvitals.streams.spilling.SIGNALS_IN_MEMORY", 20 if seed % 2 else 10**6)
    chance, arrivals = random.Random(seed), random_fleet(seed)
    end = arrivals[-1].observed_at + 500
    logs, signals, incidents = [[] for _ in range(PARTITIONS)], [], []
    timed = [(partition_of(event.run_id, PARTITIONS), encode_event(event), at) for event, at in arrivals]
    for number, value, at in timed + [(number, TICK_VALUE, end) for number in range(PARTITIONS)]:
        logs[number].append(record(len(logs[number]), (None, value, []), at, partition=number))
    lanes = [
        Lane(partial(RunPartition, policy=FLEET_POLICY), number, log, signals, incidents)
        for number, log in enumerate(logs)
    ]
    lanes.append(Lane(GroupPartition, 0, signals, signals, incidents))
    speeds = {lane: chance.choice([1, 5, 100]) for lane in lanes}

    while behind := [lane for lane in lanes if lane.is_behind]:
        chance.choices(behind, [speeds[lane] for lane in behind])[0].work(chance)

    replayed = [
        one for one in Replay(FLEET_POLICY, end, incidents=True).run(arrivals) if isinstance(one, Incident)
    ]
    assert len(replayed) > 5
    assert by_subject(map(decode_verdict, dict.fromkeys(incidents))) == by_subject(replayed)

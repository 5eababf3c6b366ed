"""What the faults act on, and how many of each there are."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import orjson

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from tests.chaos.fleet import Fleet
from tests.chaos.front import Front
from tests.support.broker import Broker
from tests.support.broker_cluster import Cluster
from tests.support.broker_records import Records, event_value
from tests.support.topic_tail import Tail


@dataclass(frozen=True)
class Plan:
    live_runs: int = 200
    kills: int = 50
    rebalances: int = 30
    freezes: int = 6
    refusing_topics: tuple = ("alerts", "changelog")
    broker_outages_s: tuple = (0, 60)
    downtime_s: float = 30
    held_back_s: float = 60
    holds: int = 3
    hanging_topics: tuple = ("alerts", "signals", "changelog", "events", "groups", "incidents")
    hung_brokers: int = 2
    killed_leaders: int = 1
    lost_disks: int = 1
    bad_events: int = 50_000
    long_run_actions: int = 100_000
    checkpoint_s: float = 2
    marker_life_s: float = 120
    """An hour in real use. Shortened, so that tombstones are written during the faults."""


FULL = Plan()
LONG = Plan(
    kills=600, rebalances=300, freezes=30, holds=30, hung_brokers=20, killed_leaders=10, lost_disks=10
)
"""Those alone make 1,000 faults."""
SHORT = Plan(
    live_runs=60,
    kills=2,
    rebalances=3,
    freezes=1,
    refusing_topics=("alerts",),
    broker_outages_s=(0,),
    downtime_s=7,
    held_back_s=8,
    holds=1,
    hanging_topics=("signals",),
    bad_events=2000,
    long_run_actions=10_000,
    checkpoint_s=1,
    marker_life_s=40,
)


@dataclass
class Scene:
    plan: Plan
    chance: random.Random
    broker: Broker | Cluster
    kafka: KafkaSettings
    fleet: Fleet
    events: Records
    alerts: Tail
    incidents: Tail
    front: Front | None
    _probes: Iterator = field(default_factory=lambda: map("probe-{}".format, itertools.count()))

    def send(self, run_id, **fields):
        self.events.producer.produce(self.events.topic, event_value(run_id, ts=time.time(), **fields), run_id)

    def probe(self, partition):
        """Opens a run there. Returns how long its first verdict took."""
        run_id = next(name for name in self._probes if partition_of(name, self.kafka.partitions) == partition)
        earlier, began_at = len(self.alerts.so_far()), time.time()
        self.send(run_id)
        self.alerts.wait_for(earlier, run_id=run_id)
        return time.time() - began_at

    def catch_up(self):
        """Until the workers have judged all that was sent before now."""
        self.fleet.settle()
        for partition in range(self.kafka.partitions):
            self.probe(partition)

    def repeats(self):
        """How often each id has been repeated."""
        ids = Counter(orjson.loads(record.value())["id"] for record in self.alerts.everything())
        return ids - Counter(ids.keys())

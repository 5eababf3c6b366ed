"""Runs every fault under load, then checks every record."""

import asyncio
import random
import time

from runvitals.kafka import KafkaSettings
from runvitals.streams.records import Rejection
from runvitals.streams.records.events_topic import ORIGIN_HEADER
from runvitals.streams.topics.creation import ensure_topics
from runvitals.streams.topics.history import read_topic
from runvitals.tables.policy import parse_policy
from tests.chaos import kafka_faults, process_faults
from tests.chaos.checker import compare, replay_lives
from tests.chaos.fleet import Fleet
from tests.chaos.load import PATIENT, POLICIES, Load
from tests.chaos.scene import Scene
from tests.support.broker_records import Records
from tests.support.processes import eventually
from tests.support.topic_tail import Tail

FAULTS = {
    "bad events": kafka_faults.bad_events,
    "long run": kafka_faults.long_run,
    "rebalances": process_faults.rebalances,
    "kills": process_faults.kills,
    "freezes": process_faults.freezes,
    "refused sends": kafka_faults.refused_sends,
    "broker": kafka_faults.broker_outages,
    "downtime": process_faults.downtime,
    "policy": process_faults.policy_changes,
}


def run_suite(broker, folder, plan, seed, report=print, faults=FAULTS):
    """Returns the `Comparison`. Raises `AssertionError` at a fault that did not happen or was mishandled."""
    kafka = KafkaSettings(broker=broker.address, prefix="chaos", partitions=6)
    asyncio.run(ensure_topics(kafka))
    settings = {"pipeline.CHECKPOINT_S": plan.checkpoint_s, "partition.MARKER_LIFE_S": plan.marker_life_s}
    with Fleet(kafka, folder, settings) as fleet:
        alerts = Tail(kafka, kafka.alerts_topic)
        scene = Scene(plan, random.Random(seed), broker, kafka, fleet, Records(kafka, **PATIENT), alerts)
        fleet.resize(2)
        with Load(kafka, seed, plan.live_runs) as load:
            scene.catch_up()
            for name in faults:
                began_at = time.monotonic()
                seen = FAULTS[name](scene)
                assert not fleet.unplanned_exits, f"a worker ended by itself:\n{fleet.unplanned_exits[0]}"
                report(f"{name:14}{seen} ({time.monotonic() - began_at:.0f} s)")
        scene.catch_up()
        # Every run is forgotten in the end, so each has its last record and replay needs no cut-off.
        eventually(lambda: not fleet.metric("live_runs") and not fleet.metric("lag_records"))
        fleet.stop(*fleet.workers)
    items = list(read_topic(f"kafka://{kafka.broker}/{kafka.events_topic}"))
    _check_rejects(kafka, items)
    result = _compare_with_replay(scene, items)
    conditions = _conditions(kafka, load, result)
    report(f"{'throughout':14}" + ", ".join(f"{count:,} {what}" for what, count in conditions.items()))
    report(f"{'result':14}{result}")
    # A few faults alone may be over before the first tombstone is due.
    assert all(conditions.values()) or len(faults) < len(FAULTS), "part of the load never happened"
    return result


def _check_rejects(kafka, items):
    bad = {item.place for item in items if isinstance(item, Rejection)}
    rejected = {record.key().decode() for record in Tail(kafka, kafka.rejects_topic).everything()}
    assert bad == rejected, f"{len(bad - rejected)} bad events not reported, {len(rejected - bad)} wrongly"


def _compare_with_replay(scene, items):
    replays = [replay_lives(items, parse_policy(text), time.time() + 3600) for text in POLICIES.values()]
    return compare([record.value() for record in scene.alerts.everything()], replays, scene.may_be_abandoned)


def _conditions(kafka, load, result):
    """How much there was of each thing that goes on during all the faults."""
    saved = Tail(kafka, kafka.changelog_topic).everything()
    events = Tail(kafka, kafka.events_topic).everything()
    return {
        **{f"events {way}": count for way, count in load.sent.items()},
        "forwarded": sum(ORIGIN_HEADER in dict(record.headers() or ()) for record in events),
        "runs reopened": result.reopened_runs,
        "tombstones": sum(record.value() is None for record in saved),
    }

"""Runs every fault under load, then checks every record."""

import asyncio
import random
import time
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace

from runvitals.kafka import KafkaSettings
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Rejection
from runvitals.streams.log.events_topic import ORIGIN_HEADER
from runvitals.streams.log.history import read_topic
from runvitals.streams.log.topics import ensure_topics
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.verdicts import Incident
from tests.chaos import cluster_faults, kafka_faults, lagging, process_faults
from tests.chaos.checker import compare
from tests.chaos.fleet import Fleet
from tests.chaos.front import open_front
from tests.chaos.load import PATIENT, Load
from tests.chaos.scene import Scene
from tests.support.broker import Broker
from tests.support.broker_cluster import Cluster
from tests.support.broker_records import Records
from tests.support.broker_security import LISTENERS, LOGIN, secure
from tests.support.processes import eventually
from tests.support.random_fleet import by_subject
from tests.support.topic_tail import Tail

FAULTS = {
    "bad events": kafka_faults.bad_events,
    "long run": kafka_faults.long_run,
    "rebalances": process_faults.rebalances,
    "kills": process_faults.kills,
    "freezes": process_faults.freezes,
    "refused sends": kafka_faults.refused_sends,
    "broker": kafka_faults.broker_outages,
    "hung writes": kafka_faults.hung_writes,
    "held clocks": kafka_faults.held_clocks,
    "downtime": process_faults.downtime,
    "held back": lagging.held_back_partition,
    "policy": process_faults.policy_changes,
}
CLUSTER_FAULTS = {
    "hung broker": cluster_faults.hung_brokers,
    "hung partition": cluster_faults.hung_partition,
    "killed leader": cluster_faults.killed_leaders,
    "lost disk": cluster_faults.lost_disks,
}
WITHOUT_LOAD = {"hung broker"}
"""The load's own producers could get in before the news of the outage, and the agents would not be spared."""


def run_suite(broker, folder, plan, seed, report=print, faults=FAULTS, login=None):
    """Returns a `Comparison` for each topic. A fault that did not happen or was mishandled raises.

    With `login`, the settings of a secure listener, the workers use that, and so does a `serve` before them.
    """
    kafka = KafkaSettings(broker=broker.address, prefix="chaos", partitions=6)
    asyncio.run(ensure_topics(kafka))
    theirs = replace(kafka, **login or {})
    settings = {"pipeline.CHECKPOINT_S": plan.checkpoint_s, "partition.MARKER_LIFE_S": plan.marker_life_s}
    with (
        Fleet(theirs, folder, settings) as fleet,
        open_front(theirs, folder) if login else nullcontext() as front,
    ):
        tails = Tail(kafka, kafka.alerts_topic), Tail(kafka, kafka.incidents_topic)
        scene = Scene(
            plan, random.Random(seed), broker, kafka, fleet, Records(kafka, **PATIENT), *tails, front
        )
        fleet.resize(2)
        _inflict(scene, [name for name in faults if name in WITHOUT_LOAD], report)
        with Load(kafka, seed, plan.live_runs) as load:
            _inflict(scene, [name for name in faults if name not in WITHOUT_LOAD], report)
        scene.catch_up()
        # Every run is forgotten in the end, so each has its last record and replay needs no cut-off.
        eventually(lambda: not fleet.metric("live_runs") and not fleet.metric("lag_records"))
        items, verdicts, incidents = _replay(kafka)
        with suppress(AssertionError):  # the comparison below names what never came
            eventually(lambda: not _compare(scene.incidents, incidents).lost)
        fleet.stop(*fleet.workers)
        results = {
            "verdicts": _compare(scene.alerts, verdicts),
            "incidents": _compare(scene.incidents, incidents),
        }
        if front and not results["verdicts"].problems():
            report(f"{'serve':15}{front.check(verdicts)}")
    _check_rejects(kafka, items)
    conditions = _conditions(kafka, load, verdicts)
    conditions |= {f"{check} records": sum(one.check == check for one in incidents) for check in GROUP_CHECKS}
    report(f"{'throughout':15}" + ", ".join(f"{count:,} {what}" for what, count in conditions.items()))
    for name, result in results.items():
        report(f"{name:15}{result}")
    # A few faults alone may be over before the first tombstone is due.
    assert all(conditions.values()) or len(faults) < len(FAULTS), "part of the load never happened"
    return results


def run_on_one_broker(folder, plan, seed, report, faults):
    with Broker(folder / "kafka") as broker:
        return run_suite(broker, folder, plan, seed, report, faults)


def run_on_a_cluster(folder, plan, seed, report, faults):
    """Three brokers, with TLS and SASL."""
    properties, paths = secure(folder)
    with Cluster(folder / "kafka", LISTENERS, properties) as cluster:
        login = {"broker": cluster.addresses["LOGIN"], "tls_ca": paths["tls_ca"], **LOGIN}
        return run_suite(cluster, folder, plan, seed, report, faults, login)


def _inflict(scene, faults, report):
    scene.catch_up()
    for name in faults:
        began_at = time.monotonic()
        seen = (FAULTS | CLUSTER_FAULTS)[name](scene)
        assert not (exits := scene.fleet.unplanned_exits), f"a worker ended by itself:\n{exits[0]}"
        report(f"{name:15}{seen} ({time.monotonic() - began_at:.0f} s)")


def _check_rejects(kafka, items):
    bad = {item.place for item in items if isinstance(item, Rejection)}
    rejected = {record.key().decode() for record in Tail(kafka, kafka.rejects_topic).everything()}
    assert bad == rejected, f"{len(bad - rejected)} bad events not reported, {len(rejected - bad)} wrongly"


def _replay(kafka):
    """Its items, and the verdicts and incidents that they give under the policies in the log."""
    items = list(read_topic(f"kafka://{kafka.broker}/{kafka.events_topic}"))
    changes = list(Replay(until=time.time() + 3600, incidents=True).run(items))
    verdicts = [change for change in changes if not isinstance(change, Incident)]
    return items, verdicts, [change for change in changes if isinstance(change, Incident)]


def _compare(tail, replayed):
    return compare([record.value() for record in tail.everything()], by_subject(replayed))


def _conditions(kafka, load, verdicts):
    """How much there was of each thing that goes on during all the faults."""
    saved = Tail(kafka, kafka.changelog_topic).everything()
    events = Tail(kafka, kafka.events_topic).everything()
    return {
        **{f"events {way}": count for way, count in load.sent.items()},
        "forwarded": sum(ORIGIN_HEADER in dict(record.headers() or ()) for record in events),
        "runs reopened": sum(
            count > 1 for count in Counter(one.run_id for one in verdicts if one.seq == 1).values()
        ),
        "tombstones": sum(record.value() is None for record in saved),
    }

"""Faults of the broker and of the input. Each asserts that it happened, and returns what it saw."""

import signal
import time

from runvitals.kafka.clients import partition_of
from runvitals.kafka.producer import OUTAGE_S, SINCE_HEADER
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.wire import MAX_EVENT_BYTES
from tests.support.broker_records import event_value
from tests.support.processes import eventually
from tests.support.rigged_worker import holding_back
from tests.support.topic_limits import set_record_limit
from tests.support.topic_tail import Tail

HELD_S = 12
MAX_STATE_BYTES = 100_000
MAX_WAIT_S = 15
"""Loose, as the machine may be busy. The benchmarks measure speed."""


def refused_sends(scene):
    """The broker itself refuses them, as the topic's limit on a record is set below any record."""
    fleet = scene.fleet
    for name in scene.plan.refusing_topics:
        fleet.resize(2)
        topic = f"{scene.kafka.prefix}.{name}"
        limit = set_record_limit(scene.kafka, topic, 64)
        for worker in list(fleet.workers):
            fleet.bury(worker, 1)
            assert f"Kafka did not take a record for {topic}" in worker.log(), worker.log()
        set_record_limit(scene.kafka, topic, limit)
        fleet.resize(2)
    scene.catch_up()
    return f"refused on {' and on '.join(scene.plan.refusing_topics)}; each worker ended with status 1"


def broker_outages(scene):
    """A restart is clean. A longer absence begins with `kill -9`."""
    fleet = scene.fleet
    for away_s in scene.plan.broker_outages_s:
        (scene.broker.kill if away_s else scene.broker.stop)()
        assert not scene.broker.running
        time.sleep(away_s)
        assert not away_s or not any(worker.ready for worker in fleet.workers), "ready, with no broker"
        scene.broker.start()
        scene.catch_up()
    exits, fleet.unplanned_exits = len(fleet.unplanned_exits), []  # here a worker is allowed to give up
    lengths = ", ".join(
        f"away for {away_s} s" if away_s else "restarted" for away_s in scene.plan.broker_outages_s
    )
    return f"{lengths}; {exits} workers needed a restart"


def hung_writes(scene):
    """Kafka takes no write for one partition of a topic, and a worker that has gone on past that dies."""
    fleet, waits = scene.fleet, []
    for name in scene.plan.hanging_topics:
        fleet.resize(2)
        with holding_back(fleet.folder, f"{scene.kafka.prefix}.{name}", 0, "writes"):
            time.sleep(OUTAGE_S + 2)
            waits += [scene.probe(partition) for partition in range(1, scene.kafka.partitions)]
            victim = scene.chance.choice(fleet.workers)
            victim.process.kill()
            fleet.bury(victim, -signal.SIGKILL)
        fleet.add()
        scene.catch_up()
    assert max(waits) < MAX_WAIT_S
    return (
        f"{len(scene.plan.hanging_topics)} topics, each with a kill; others waited at most {max(waits):.1f} s"
    )


def held_clocks(scene):
    """The log tells of an outage, and a worker dies with a commit made while the timers are held."""
    fleet, events = scene.fleet, scene.events
    for _ in range(scene.plan.holds):
        fleet.resize(2)
        headers = [(SINCE_HEADER, b"1:%d" % ((time.time() - HELD_S) * 1000))]
        for partition in range(scene.kafka.partitions):
            told = events.send(TICK_VALUE, partition=partition, headers=headers)
        scene.send(run_id := f"held-{told.timestamp()[1]}", type="run_started")
        victim = scene.chance.choice(fleet.workers)
        victim.arm("after commit", signal.SIGKILL)
        fleet.bury(victim, -signal.SIGKILL)
        fleet.add()
        scene.alerts.wait_for(run_id=run_id, to="unreachable")
        (alarm,) = {
            record.value(): record.timestamp()[1]
            for record in reversed(scene.alerts.everything())
            if record.key() == run_id.encode() and b'"to":"unreachable"' in record.value()
        }.values()
        assert alarm - told.timestamp()[1] > (HELD_S - 1) * 1000, "the timers were not held"
    return f"{scene.plan.holds} holds of {HELD_S} s, each with a kill in it"


def bad_events(scene):
    count, before = scene.plan.bad_events, scene.fleet.metric("rejects_total")
    kinds = [b"\xff\xfe", b"{", b"[]", None, event_value("bad", type="new"), event_value("bad", ts="soon")]
    waits = []
    for number in range(count):
        value = b" " * (MAX_EVENT_BYTES + 1) if number % 1000 == 1 else scene.chance.choice(kinds)
        scene.events.producer.produce(scene.events.topic, value, str(number))
        if number % 10_000 == 1999:
            waits.append(scene.probe(number % scene.kafka.partitions))
    eventually(lambda: scene.fleet.metric("rejects_total") - before >= count)
    assert max(waits) < MAX_WAIT_S
    return f"{count:,} rejected; a new run waited at most {max(waits):.1f} s"


def long_run(scene):
    actions, home, waits = scene.plan.long_run_actions, partition_of("long", scene.kafka.partitions), []
    scene.send("long", type="run_started", task_class="long", expects_outcome=False)
    for number in range(actions):
        scene.send(
            "long", type="action", tool="read", signature=str(number), result=str(number), id=str(number)
        )
        if number % 10 == 0:
            effect = {"operation_id": f"operation-{number}"}
            scene.send("long", type="effect_intent", request_hash="h", **effect)
            scene.send("long", type="effect_transport", status="ok", receipt_hash="h", **effect)
        if number % 10_000 == 5000:
            waits.append(scene.probe(home))
    scene.send("long", type="run_stopped", cause="natural")
    ended = scene.alerts.wait_for(run_id="long", check="loop", to="ended")
    assert ended["evidence"]["step"] == actions, ended
    saved = Tail(scene.kafka, scene.kafka.changelog_topic).everything()
    largest = max(len(record.value() or b"") for record in saved if record.key() == b"long")
    assert largest < MAX_STATE_BYTES, f"the run's state grew to {largest} bytes"
    assert max(waits) < MAX_WAIT_S
    return (
        f"{actions:,} actions and {actions // 10:,} effects in at most {largest:,} bytes; "
        f"a neighbour waited at most {max(waits):.1f} s"
    )

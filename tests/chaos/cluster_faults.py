"""Faults of one broker among three. Each asserts that it happened, and returns what it saw."""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.kafka.producer import OUTAGE_S
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.times import parse_time
from tests.bench.figures import Meter
from tests.chaos.load import STEADY_LIMIT_S
from tests.support.broker_records import event_value
from tests.support.processes import eventually, run_command
from tests.support.server import Server
from tests.support.topic_tail import Tail
from tests.support.workers import Worker

BACK_WITHIN_S = 15
LONE_HANG_S = 55
"""Past the time at which Kafka gives the broker up, and at which aiokafka would give up a batch."""


def hung_brokers(scene):
    """It hangs with its connections open, while healthy agents report through `serve` and one agent dies."""
    seen, front, held_s = [], scene.front, 0
    with front.healthy_agents("healthy") as run_ids:
        for number in range(scene.plan.hung_brokers):
            dead = f"dead-{number}"
            front.server.send(
                {"type": "run_started", "run_id": dead, "ts": time.time(), "task_class": "steady"}
            )
            time.sleep(1)
            # The first to hang is the one that coordinates the workers' group.
            victim = _leader(scene, scene.kafka.events_topic if number else "__consumer_offsets")
            with scene.broker.nodes[victim].frozen():
                seen.append(_fail_over(scene, victim))
                back_at = time.monotonic()
                front.server.wait_for_verdict(dead, "unreachable")  # librdkafka may wait on the victim
                held_s = max(held_s, time.monotonic() - back_at)
            _wait_until_whole(scene)
        ended_at = time.time()
    assert all(away_s > STEADY_LIMIT_S + 2 for away_s, _ in seen), "too short to pass for silence"
    for run_id in run_ids:
        scene.alerts.wait_for(run_id=run_id, to="finished")
    verdicts = (verdict for verdict in scene.alerts.parsed() if verdict["run_id"] in run_ids)
    alarms = [verdict for verdict in verdicts if verdict["to"] in ("stalled", "unreachable")]
    assert not alarms, f"Kafka's outage was taken for the agents': {alarms[0]}"
    missed = scene.incidents.wait_for(group="front-job")
    assert parse_time(missed["at"]) > ended_at, f"Kafka's outage was taken for the job's: {missed}"
    return f"{_describe(seen)}; no false alarm or incident, and dead runs told {held_s:.0f} s after that"


def hung_partition(scene):
    """With one replica nothing fails over, so a `serve` and a worker of its own go on with the others."""
    kafka = KafkaSettings(broker=scene.broker.address, prefix="lone", partitions=3, replication=1)
    folder, waits = scene.fleet.folder / "lone", []
    with Server(folder, kafka=kafka) as server, Worker(kafka, folder) as worker:
        alerts, names = Tail(kafka, kafka.alerts_topic), map("lone-{}".format, itertools.count())
        victim = _leaders(scene, kafka.events_topic)[0]
        (stuck,) = [n for n, leader in _leaders(scene, kafka.alerts_topic).items() if leader == victim]
        run_ids = []
        alerts.everything()  # or librdkafka might ask the victim for the leaders

        def post(partition):
            run_ids.append(next(name for name in names if partition_of(name, 3) == partition))
            event = event_value(run_ids[-1], ts=time.time(), parent_run_id=f"parent-of-{run_ids[-1]}")
            return server.request("POST", "/v1/events", event).status

        with scene.broker.nodes[victim].frozen():
            until, meters = time.monotonic() + LONE_HANG_S, [Meter(server.process.pid), Meter(worker.pid)]
            while time.monotonic() < until:
                for partition in (1, 2):
                    began_at = time.monotonic()
                    assert post(partition) == 200
                    if partition != stuck:
                        alerts.wait_for(run_id=run_ids[-1])
                        waits.append(time.monotonic() - began_at)
                assert post(0) == 503
                assert server.request("GET", "/readyz").status == 200
                run_ids.pop()
            assert all(meter.cost(0).cpu_s < LONE_HANG_S / 5 for meter in meters), "it spins while it waits"
        eventually(lambda: post(0) == 200, server.output)
        for run_id in run_ids:
            alerts.wait_for(run_id=run_id)
        assert worker.stop() == 0, worker.log()
    _wait_until_whole(scene)
    assert max(waits) < OUTAGE_S + 2, f"a verdict for another partition took {max(waits):.0f} s"
    records = Tail(kafka, kafka.events_topic).everything()
    told = {record.partition() for record in records if record.value() == TICK_VALUE}
    assert told >= {1, 2}, "the other partitions were not told of the outage"
    return f"serve refused its events alone, and others' verdicts took at most {max(waits):.1f} s"


def killed_leaders(scene, lose_disk=False):
    seen = []
    for _ in range(scene.plan.lost_disks if lose_disk else scene.plan.killed_leaders):
        victim = _leader(scene, scene.kafka.events_topic)
        broker = scene.broker.nodes[victim]
        broker.kill()
        seen.append(_fail_over(scene, victim))
        _check_warning_of_few_replicas(scene, victim % 3 + 1)
        if lose_disk:
            broker.erase()
        broker.start()
        _wait_until_whole(scene)
    return _describe(seen)


def lost_disks(scene):
    return f"{killed_leaders(scene, lose_disk=True)}; it came back empty, and was filled again"


def _leaders(scene, topic):
    return {each["partition"]: each["leader"] for each in scene.broker.partitions(1, [topic])}


def _leader(scene, topic):
    return Counter(_leaders(scene, topic).values()).most_common(1)[0][0]


def _fail_over(scene, victim):
    """How long Kafka took to move on without the victim, and how much longer `serve` and the workers took."""
    began_at, witness = time.monotonic(), victim % 3 + 1
    with ThreadPoolExecutor(1) as thread:
        tracing = thread.submit(scene.front.send_looping_trace)
        topics = [*(f"{scene.kafka.prefix}.{name}" for name in ("events", "alerts")), "__consumer_offsets"]
        eventually(
            lambda: not any(victim in each["isr"] for each in scene.broker.partitions(witness, topics))
        )
        moved_at = time.monotonic()
        tracing.result()
    for what, wait in {
        "the workers were ready": scene.fleet.settle,
        "serve showed new runs": scene.front.probe_every_partition,
        "serve had no problem with Kafka": scene.front.wait_until_current,
    }.items():
        wait()
        back_s = time.monotonic() - moved_at
        assert back_s < BACK_WITHIN_S, f"{what} only {back_s:.0f} s after the new leaders"
    return moved_at - began_at, back_s


def _check_warning_of_few_replicas(scene, asked):
    prefix = f"few-{scene.chance.getrandbits(32)}"
    kafka = KafkaSettings(broker=scene.broker.nodes[asked].address, prefix=prefix)
    published = run_command("publish", "--partitions", 1, "-", kafka=kafka, stdin=event_value("run").decode())
    assert "only 2 of what seem to be 3 brokers are up" in published.stderr, published.stderr


def _wait_until_whole(scene):
    for node in scene.broker.nodes:
        eventually(lambda node=node: all(map(_is_whole, scene.broker.partitions(node))))
    scene.front.probe_every_partition()


def _is_whole(partition):
    return sorted(partition["isr"]) == sorted(partition["replicas"])


def _describe(seen):
    away_s, back_s = map(max, zip(*seen, strict=True))
    return f"{len(seen)} in all; new leaders in at most {away_s:.0f} s, and all back {back_s:.1f} s later"

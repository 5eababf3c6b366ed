"""Two workers on a real broker, seen from outside."""

import asyncio
import time
import uuid

import orjson
import psutil
import pytest

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.kafka.producer import open_event_producer
from runvitals.times import parse_time
from runvitals.wire import MAX_EVENT_BYTES, encode_event
from tests.support.broker_records import Records, event_value, run_on
from tests.support.processes import eventually, run_command
from tests.support.random_history import random_history
from tests.support.workers import running_workers
from tests.worker.topics import Topics

STEP = {"type": "action", "tool": "search", "signature": "s", "result": "r"}


@pytest.fixture(scope="module")
def kafka(broker):
    return KafkaSettings(broker=broker.address, prefix=f"test-{uuid.uuid4().hex[:12]}", partitions=4)


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.toml"
    path.write_text("[task_class.hasty]\ntick_grace_s = 0.5\n")
    return path


@pytest.fixture(scope="module")
def workers(kafka, policy, tmp_path_factory):
    with running_workers(kafka, tmp_path_factory.mktemp("workers"), policy=policy) as started:
        yield started


@pytest.fixture(scope="module")
def topics(kafka, workers):
    return Topics(kafka)


def total(workers, name, **labels):
    return sum(worker.metric(name, **labels) for worker in workers)


def test_the_alerts_topic_equals_a_replay_byte_for_byte(kafka, policy, workers, topics):
    run_ids = [f"random-{seed}" for seed in range(40)]
    histories = [random_history(seed, run_ids=(run_id,)) for seed, run_id in enumerate(run_ids)]
    events = [event for arrivals in zip(*histories, strict=True) for event, _ in arrivals]

    async def publish():
        async with open_event_producer(kafka) as producer:
            await producer.send((event.run_id, encode_event(event)) for event in events)

    asyncio.run(publish())

    def of_these_runs(values):
        ours = [(it["run_id"], value) for value in values if "group" not in (it := orjson.loads(value))]
        return {run_id: [value for owner, value in ours if owner == run_id] for run_id in run_ids}

    def agrees():
        source = f"kafka://{kafka.broker}/{kafka.events_topic}"
        replayed = run_command("replay", source, "--json", "--policy", policy).stdout.encode().splitlines()
        assert len(replayed) > 1000
        return of_these_runs(replayed) == of_these_runs([r.value() for r in topics.alerts.everything()])

    eventually(agrees)  # the end of a replay needs no grace, so it can be ahead for a moment
    assert all(worker.metric("events_total") for worker in workers)


def test_a_silent_run_gets_deadline_exceeded_dated_at_its_deadline(topics, workers):
    deadline = round(time.time() + 1, 3)

    topics.send("silent", type="run_started", task_class="hasty", deadline_at=deadline)

    assert parse_time(topics.alerts.wait_for(run_id="silent", to="deadline_exceeded")["at"]) == deadline
    assert total(workers, "ticks_total") > 0


@pytest.mark.parametrize(
    ("value", "field", "problem"),
    [
        (b"{a secret", None, "not JSON"),
        (b"\xff\xfe", None, "not JSON"),
        (None, None, "no value"),
        (event_value("bad", type="a secret"), "type", "unknown"),
        (event_value("bad", type="action"), "tool", "missing"),
        (event_value("bad", note="a secret" * MAX_EVENT_BYTES), None, "over the limit"),
    ],
    ids=["broken", "binary", "null", "unknown", "incomplete", "oversized"],
)
def test_a_bad_event_is_rejected_with_its_place_and_costs_no_other(topics, value, field, problem):
    run_id = f"neighbour-{uuid.uuid4()}"

    topics.repeat_step(run_id, 2)
    stored = topics.events.send(value, key=run_id)
    topics.repeat_step(run_id, 2)

    reject = topics.rejects.wait_for(partition=stored.partition(), offset=stored.offset())
    assert reject["field"] == field and problem in reject["problem"] and "secret" not in str(reject)
    assert topics.alerts.wait_for(run_id=run_id, to="stuck_loop")["evidence"]["step"] == 4


def test_events_with_no_key_reach_their_run_from_every_partition(topics):
    for partition in range(4):
        topics.events.send(event_value("keyless", ts=time.time(), **STEP), partition=partition)

    assert topics.alerts.wait_for(run_id="keyless", to="stuck_loop")["evidence"]["step"] == 4


def test_events_placed_by_librdkafkas_partitioner_reach_their_run(kafka, topics, workers):
    crc32, misplaced = Records(kafka, partitioner="consistent_random"), 0
    before = total(workers, "forwarded_total")

    for run_id in (run_ids := [f"crc32-{number}" for number in range(6)]):
        for _ in range(4):
            stored = crc32.send(event_value(run_id, ts=time.time(), **STEP), key=run_id)
            misplaced += stored.partition() != partition_of(run_id, 4)

    for run_id in run_ids:
        assert topics.alerts.wait_for(run_id=run_id, to="stuck_loop")["evidence"]["step"] == 4
    assert 0 < misplaced == total(workers, "forwarded_total") - before


def test_a_verdict_is_keyed_by_its_run_and_says_how_late_its_events_came(topics):
    topics.send("history", ts=int(time.time()) - 5000)  # whole, as Kafka rounds its own time down
    topics.alerts.wait_for(run_id="history")

    first = next(record for record in topics.alerts.so_far() if record.key() == b"history")

    assert 5000 <= int(dict(first.headers())["runvitals.late_s"]) < 5100


def test_the_metrics_count_runs_verdicts_and_rejects(topics, workers):
    def reading():
        blocked = total(workers, "verdicts_total", check="loop", verdict="blocked", severity="critical")
        return blocked, total(workers, "rejects_total", kind="invalid"), total(workers, "live_runs")

    agent, before = 'say "hi"\n', reading()

    topics.send(run_on(0), type="run_started", agent=agent)
    topics.events.send(b"{", partition=0)
    topics.send(run_on(0), type="action", tool="read", error_class="permission_lost")

    topics.alerts.wait_for(run_id=run_on(0), to="blocked")
    assert reading() == tuple(count + 1 for count in before)
    assert total(workers, "runs_started_total", agent=agent) == 1


def test_an_idle_worker_is_healthy_and_has_no_lag(topics, workers):
    eventually(topics.is_all_committed)

    assert [worker.get("/healthz") for worker in workers] == [(200, "ok\n")] * 2
    eventually(lambda: total(workers, "lag_records") == total(workers, "lag_seconds") == 0)


def test_a_worker_listens_on_loopback_alone_and_serves_no_table(workers):
    connections = psutil.Process(workers[0].pid).net_connections()

    assert [each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    assert [workers[0].get(path)[0] for path in ("/", "/table/", "/router/")] == [404] * 3


def test_progress_is_logged(topics, workers):
    topics.send("logged")

    eventually(lambda: any("live runs, 0 records behind" in worker.log() for worker in workers))

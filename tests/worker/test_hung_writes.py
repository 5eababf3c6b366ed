"""Kafka takes no write for one partition, and the worker goes on with the others."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from aiokafka.record.memory_records import MemoryRecords

from runvitals.kafka.producer import SINCE_HEADER
from runvitals.streams.worker import sender as sender_module
from runvitals.streams.worker.sender import BatchSender, Unsent
from tests.support.broker_records import run_on
from tests.support.processes import eventually
from tests.support.rigged_worker import RiggedWorker, holding_back
from tests.worker.records import KAFKA

QUICK = {"sender.OUTAGE_S": 0.3, "pipeline.CHECKPOINT_S": 0}
HUNG, OTHER = (KAFKA.events_topic, 0), (KAFKA.events_topic, 1)


@pytest.mark.parametrize("topic", ["alerts", "changelog"])
def test_other_runs_are_told_and_nothing_is_committed_past_a_hung_write(kafka, topics, tmp_path, topic):
    stuck, other = run_on(0), run_on(1)
    with RiggedWorker(kafka, tmp_path, settings=QUICK) as worker:
        commits = eventually(topics.commits)
        with holding_back(tmp_path, f"{kafka.prefix}.{topic}", 0, "writes"):
            topics.repeat_step(stuck, 4)
            worker.wait_until(lambda: worker.metric("events_total"))
            topics.repeat_step(other, 4)
            topics.alerts.wait_for(run_id=other, to="stuck_loop")
            time.sleep(2)  # for two checkpoints

            assert topics.commits()[0].offset == commits[0].offset
            assert stuck.encode() not in [record.key() for record in topics.changelog.everything()]
        eventually(topics.is_all_committed)

    assert topics.history(stuck, "loop") == topics.history(other, "loop")


class Producer:
    """Answers at once, except for `HUNG`, which waits for `let_through`."""

    def __init__(self):
        self.sent, self.waiting = [], []

    async def send_batch(self, batch, topic, partition):
        self.sent += [
            ((topic, partition), each) for each in MemoryRecords(bytes(batch._build())).next_batch()
        ]
        self.waiting.append(delivery := asyncio.Future())
        if (topic, partition) != HUNG:
            self.let_through()
        return delivery

    def let_through(self):
        self.waiting.pop().set_result(SimpleNamespace(partition=0, timestamp=-1))


@pytest.fixture
def hanging(monkeypatch):
    monkeypatch.setattr(sender_module, "OUTAGE_S", 0.05)
    producer = Producer()
    return producer, BatchSender(KAFKA, producer, {KAFKA.events_topic: 2**20})


def outbox(to, *values):
    unsent = Unsent()
    unsent[to] += [(None, value, []) for value in values]
    return unsent


async def test_what_waited_goes_out_in_order_and_only_so_much_may_wait(hanging, monkeypatch):
    monkeypatch.setattr(sender_module, "MAX_PAST_A_HUNG_WRITE", 3)
    producer, sender = hanging
    await sender.deliver(outbox(HUNG, b"1"))
    await sender.deliver(outbox(HUNG, b"2", b"3"))

    delivering = asyncio.create_task(sender.deliver(outbox(HUNG, b"4")))
    for _ in range(2):
        await asyncio.sleep(0.1)
        assert not delivering.done()
        producer.let_through()

    assert list(await delivering) == [HUNG]
    assert [record.value for _, record in producer.sent] == [b"1", b"2", b"3", b"4"]
    assert not sender.in_flight


async def test_the_first_tick_during_a_hung_write_and_the_first_after_it_tell_of_the_outage(hanging):
    producer, sender = hanging
    await sender.deliver(outbox(HUNG, b""))
    await asyncio.sleep(1)
    hung_until_ms = time.time() * 1000

    for _ in range(2):
        await sender.deliver(outbox(OTHER, b""))
    producer.let_through()
    await sender.deliver(Unsent())
    for _ in range(2):
        await sender.deliver(outbox(OTHER, b""))

    since = [int(dict(record.headers)[SINCE_HEADER][2:]) for to, record in producer.sent if to == OTHER]
    assert [each < hung_until_ms - 500 for each in since] == [True, False, True, False]


async def test_where_every_write_is_slow_the_next_is_waited_for(hanging):
    producer, sender = hanging
    await sender.deliver(outbox(HUNG, b""))
    await asyncio.sleep(0.5)
    producer.let_through()
    await sender.deliver(Unsent())

    asyncio.get_running_loop().call_later(0.2, producer.let_through)

    assert list(await sender.deliver(outbox(HUNG, b""))) == [HUNG]

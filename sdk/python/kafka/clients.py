"""aiokafka's clients, set up the way that every part of runvitals needs them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.partitioner import murmur2

from runvitals.kafka.connection import answered, find_broker
from runvitals.kafka.internals import leave_hung_brokers, retry_for_ever, stop_sending
from runvitals.kafka.settings import KafkaSettings

CLOSE_TIMEOUT_S = 2.0


def partition_of(run_id: str, partitions: int) -> int:
    """Where Java's, aiokafka's and kafkajs's default partitioners put this key."""
    return _hash(run_id) % partitions


@lru_cache(maxsize=32_768)  # it is pure Python, and costs more than judging an event
def _hash(run_id: str) -> int:
    return int(murmur2(run_id.encode()) & 0x7FFFFFFF)


async def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Raises `KafkaUnavailable`, with the cause, if no broker answers."""
    address = await find_broker(settings)
    return {"bootstrap_servers": address, "client_id": "runvitals", **settings.security_options()}


@asynccontextmanager
async def open_producer(settings: KafkaSettings, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
    """An idempotent producer. Await each delivery that matters: closing gives up on the rest."""
    options = await client_options(settings) | {"max_batch_size": 262_144} | options
    producer = AIOKafkaProducer(enable_idempotence=True, acks="all", **options)
    leave_hung_brokers(producer)
    retry_for_ever(producer)
    try:
        async with answered(settings):
            await producer.start()
        yield producer
    finally:
        try:
            await asyncio.wait_for(producer.stop(), CLOSE_TIMEOUT_S)
        except TimeoutError:
            await _abandon(producer)


async def _abandon(producer: AIOKafkaProducer) -> None:
    """An idempotent producer retries for ever, so `stop` never returns while the broker is away."""
    await producer.client.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(stop_sending(producer), CLOSE_TIMEOUT_S)


@asynccontextmanager
async def open_consumer(settings: KafkaSettings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer that never sees an aborted record, and commits only when told to."""
    options |= await client_options(settings)
    consumer = AIOKafkaConsumer(enable_auto_commit=False, isolation_level="read_committed", **options)
    leave_hung_brokers(consumer)
    try:
        async with answered(settings):
            await consumer.start()
        yield consumer
    finally:
        # aiokafka lets out the cancellation of its own tasks if they had not begun.
        stopping = asyncio.gather(consumer.stop(), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping, CLOSE_TIMEOUT_S)

"""Sends records in whole batches, and returns only once Kafka has them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import zip_longest
from math import inf

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.structs import RecordMetadata

from runvitals.errors import RunvitalsError
from runvitals.streams.records.changelog import Outgoing
from runvitals.streams.records.outages import MAX_HOLD_S, OUTAGE_S, SinceStamp

BATCH_BYTES = 262_144

Destination = tuple[str, int]
"""A topic and a partition."""


class Unsent(defaultdict[Destination, list[Outgoing]]):
    def __init__(self) -> None:
        super().__init__(list)


class SendFailed(RunvitalsError):
    """The worker must end: its memory is ahead of what Kafka has."""


class Sender:
    """One `deliver` at a time. A batch costs far less than its records would, sent one by one."""

    def __init__(
        self,
        producer: AIOKafkaProducer,
        limits: Mapping[str, int],
        compressed: Container[str],
        events_topic: str,
    ) -> None:
        self._producer = producer
        self._compressed = compressed
        self._events_topic = events_topic
        self._stamp = SinceStamp()
        self._stall = inf, -inf
        """When the last write that hung began and ended."""
        self._told_of_stall: set[int] = set()
        # Framing, and compression of what will not shrink, add a little to a batch.
        self.max_bytes = {topic: int(limit * 0.99) - 2048 for topic, limit in limits.items()}

    async def deliver(self, outbox: Unsent) -> list[RecordMetadata]:
        """Returns where each batch went, in order. A partition's next batch waits for the one before it."""
        receipts: list[RecordMetadata] = []
        for batches in zip_longest(*(self._batches(to, records) for to, records in outbox.items())):
            sent_at = time.monotonic()
            sending = [(to, batch) for to, batch in zip(outbox, batches, strict=True) if batch is not None]
            deliveries: list[tuple[str, asyncio.Future[RecordMetadata]]] = []
            try:
                for (topic, partition), batch in sending:
                    delivery = await self._producer.send_batch(batch, topic, partition=partition)
                    deliveries.append((topic, delivery))
                for topic, delivery in deliveries:
                    receipts.append(await delivery)
                    if topic == self._events_topic:
                        self._stamp.note(receipts[-1], sent_at)
            except KafkaError as error:
                raise SendFailed(f"Kafka did not take a record for {topic}: {error}") from None
            if (now := time.monotonic()) - sent_at > OUTAGE_S:
                self._stall = sent_at, now
                self._told_of_stall = {number for topic, number in outbox if topic == self._events_topic}
        return receipts

    def _since(self, partition: int) -> list[tuple[str, bytes]]:
        """A tick that waited behind a hung write must not get in before `serve` has told of the outage."""
        began_at, ended_at = self._stall
        is_news = partition not in self._told_of_stall and time.monotonic() - ended_at < MAX_HOLD_S
        self._told_of_stall.add(partition)
        self._stamp.outage_began_at = began_at if is_news else inf
        return self._stamp.headers(partition)

    def _batches(self, to: Destination, records: list[Outgoing]) -> Iterator[BatchBuilder]:
        topic, partition = to
        if topic == self._events_topic:
            key, value, headers = records[0]
            records[0] = key, value, [*headers, *self._since(partition)]
        # Only the topics that workers alone read are compressed: not every client has every codec.
        is_compressed = topic in self._compressed
        codec = DefaultRecordBatch.CODEC_SNAPPY if is_compressed else DefaultRecordBatch.CODEC_NONE
        size = min(BATCH_BYTES, self.max_bytes[topic])
        batch = BatchBuilder(size, codec)
        for key, value, headers in records:
            while batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                yield batch
                batch = BatchBuilder(size, codec)
        yield batch

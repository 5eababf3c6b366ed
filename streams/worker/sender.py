"""Sends records in whole batches, and returns only once Kafka has them."""

import asyncio
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import zip_longest

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.structs import RecordMetadata

from runvitals.errors import RunvitalsError
from runvitals.streams.records.changelog import Outgoing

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
        self, producer: AIOKafkaProducer, limits: Mapping[str, int], compressed: Container[str]
    ) -> None:
        self._producer = producer
        self._compressed = compressed
        # Framing, and compression of what will not shrink, add a little to a batch.
        self.max_bytes = {topic: int(limit * 0.99) - 2048 for topic, limit in limits.items()}

    async def deliver(self, outbox: Unsent) -> list[RecordMetadata]:
        """Returns where each batch went, in order. A partition's next batch waits for the one before it."""
        receipts: list[RecordMetadata] = []
        for batches in zip_longest(
            *(self._batches(topic, records) for (topic, _), records in outbox.items())
        ):
            sending = [(to, batch) for to, batch in zip(outbox, batches, strict=True) if batch is not None]
            deliveries: list[tuple[str, asyncio.Future[RecordMetadata]]] = []
            try:
                for (topic, partition), batch in sending:
                    delivery = await self._producer.send_batch(batch, topic, partition=partition)
                    deliveries.append((topic, delivery))
                for topic, delivery in deliveries:  # noqa: B007 (a failure names the topic)
                    receipts.append(await delivery)
            except KafkaError as error:
                raise SendFailed(f"Kafka did not take a record for {topic}: {error}") from None
        return receipts

    def _batches(self, topic: str, records: list[Outgoing]) -> Iterator[BatchBuilder]:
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

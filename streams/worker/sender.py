"""Sends records in whole batches, in order for each partition, and waits until Kafka has them."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Mapping

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.structs import RecordMetadata

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.producer import OUTAGE_S, SinceStamp
from runvitals.streams.log.changelog import Outgoing

BATCH_BYTES = 262_144
MAX_PAST_A_HUNG_WRITE = 50_000
"""Records. They may wait in memory, and a crash repeats them, which readers must still recognise."""

Destination = tuple[str, int]
"""A topic and a partition."""
Delivery = asyncio.Future[RecordMetadata]


class Unsent(defaultdict[Destination, list[Outgoing]]):
    def __init__(self) -> None:
        super().__init__(list)


class SendFailed(RunvitalsError):
    """The worker must end: its memory is ahead of what Kafka has."""


class BatchSender:
    """One `deliver` at a time. A batch costs far less than its records would, sent one by one."""

    def __init__(
        self, kafka: KafkaSettings, producer: AIOKafkaProducer, max_bytes: Mapping[str, int]
    ) -> None:
        self.in_flight: dict[Destination, tuple[Delivery, float]] = {}
        """Each with when it was sent. Between deliveries it is empty, unless a write hangs."""
        self._producer, self._max_bytes, self._events_topic = producer, max_bytes, kafka.events_topic
        # Only the topics that workers alone read are compressed: not every client has every codec.
        self._compressed = kafka.changelog_topic, kafka.signals_topic, kafka.groups_topic
        self._queues = defaultdict[Destination, deque[Outgoing]](deque)
        self._patience_s: float = OUTAGE_S
        self._hung: set[Delivery] = set()
        self._past_hung = 0
        self._stamp = SinceStamp()
        self._hung_at = 0.0

    async def deliver(self, outbox: Unsent) -> dict[Destination, RecordMetadata]:
        """Returns where each partition's last batch went.

        While a write hangs it waits for nothing, so other partitions go on. Later calls send the rest.
        """
        for to, records in outbox.items():
            self._queues[to] += records
            self._past_hung += len(records)
        receipts: dict[Destination, RecordMetadata] = {}
        began_at = time.monotonic()
        while await self._advance(receipts):
            if self._past_hung < MAX_PAST_A_HUNG_WRITE and not all(each.done() for each in self._hung):
                return {}
            deliveries, sent_at = [delivery for delivery, _ in self.in_flight.values()], time.monotonic()
            _, late = await asyncio.wait(deliveries, timeout=None if self._hung else self._patience_s)
            if late:
                self._hung, self._hung_at, self._past_hung = late, sent_at, 0
                # A tick that follows a hung write must not get in before `serve` has told of the outage.
                self._stamp.tell_once(sent_at, is_over=False)
        if receipts:
            began_at, now = self._hung_at if self._hung else began_at, time.monotonic()
            # Where every write is slow, going on past each would leave no moment at which to save.
            self._hung, self._patience_s = set(), OUTAGE_S + 2 * (now - began_at)
            if now - began_at > OUTAGE_S:
                self._stamp.tell_once(began_at, is_over=True)
        return receipts

    async def _advance(self, receipts: dict[Destination, RecordMetadata]) -> bool:
        """A partition's next batch waits for the one before it. Returns whether any is in flight."""
        try:
            for to in [to for to, (delivery, _) in self.in_flight.items() if delivery.done()]:
                delivery, sent_at = self.in_flight.pop(to)
                receipts[to] = delivery.result()
                if to[0] == self._events_topic:
                    self._stamp.note(receipts[to], sent_at)
                    if self._hung and time.monotonic() - sent_at > OUTAGE_S:
                        self._stamp.told.discard(to[1])
            for to in [to for to in self._queues if to not in self.in_flight]:
                delivery = await self._producer.send_batch(self._next_batch(to), to[0], partition=to[1])
                self.in_flight[to] = delivery, time.monotonic()
        except KafkaError as error:
            raise SendFailed(f"Kafka did not take a record for {to[0]}: {error}") from None
        return bool(self.in_flight)

    def _next_batch(self, to: Destination) -> BatchBuilder:
        (topic, partition), queue = to, self._queues[to]
        if topic == self._events_topic:
            key, value, headers = queue[0]
            queue[0] = key, value, [*headers, *self._stamp.headers(partition)]
        codec = (
            DefaultRecordBatch.CODEC_SNAPPY if topic in self._compressed else DefaultRecordBatch.CODEC_NONE
        )
        batch = BatchBuilder(min(BATCH_BYTES, self._max_bytes[topic]), codec)
        while queue:
            key, value, headers = queue[0]
            if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                return batch
            queue.popleft()
        del self._queues[to]
        return batch

"""Sends records in whole batches, in order for each partition, and waits until Kafka has them."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Container, Mapping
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


class Sender:
    """One `deliver` at a time. A batch costs far less than its records would, sent one by one."""

    def __init__(
        self,
        producer: AIOKafkaProducer,
        limits: Mapping[str, int],
        compressed: Container[str],
        events_topic: str,
    ) -> None:
        self.in_flight: dict[Destination, tuple[Delivery, float]] = {}
        """Each with when it was sent. Between deliveries it is empty, unless a write hangs."""
        # Framing, and compression of what will not shrink, add a little to a batch.
        self.max_bytes = {topic: int(limit * 0.99) - 2048 for topic, limit in limits.items()}
        self._producer = producer
        self._compressed = compressed
        self._events_topic = events_topic
        self._queues = defaultdict[Destination, deque[Outgoing]](deque)
        self._patience_s: float = OUTAGE_S
        self._hung: set[Delivery] = set()
        self._past_hung = 0
        self._stamp = SinceStamp()
        self._stall = inf, -inf
        """When the last write that hung began, and until when that is news."""
        self._told_of_stall: set[int] = set()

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
                self._hung, self._past_hung = late, 0
                self._note_stall(sent_at, inf)
        if receipts:
            began_at, now = self._stall[0] if self._hung else began_at, time.monotonic()
            # Where every write is slow, going on past each would leave no moment at which to save.
            self._hung, self._patience_s = set(), OUTAGE_S + 2 * (now - began_at)
            if now - began_at > OUTAGE_S:
                self._note_stall(began_at, now + min(now - began_at, MAX_HOLD_S))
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
                        self._told_of_stall.discard(to[1])
            for to in [to for to in self._queues if to not in self.in_flight]:
                delivery = await self._producer.send_batch(self._next_batch(to), to[0], partition=to[1])
                self.in_flight[to] = delivery, time.monotonic()
        except KafkaError as error:
            raise SendFailed(f"Kafka did not take a record for {to[0]}: {error}") from None
        return bool(self.in_flight)

    def _note_stall(self, began_at: float, is_news_until: float) -> None:
        self._stall, self._told_of_stall = (began_at, is_news_until), set()

    def _since(self, partition: int) -> list[tuple[str, bytes]]:
        """A tick that follows a hung write must not get in before `serve` has told of the outage."""
        began_at, is_news_until = self._stall
        is_news = partition not in self._told_of_stall and time.monotonic() < is_news_until
        self._told_of_stall.add(partition)
        self._stamp.outage_began_at = began_at if is_news else inf
        return self._stamp.headers(partition)

    def _next_batch(self, to: Destination) -> BatchBuilder:
        (topic, partition), queue = to, self._queues[to]
        if topic == self._events_topic:
            key, value, headers = queue[0]
            queue[0] = key, value, [*headers, *self._since(partition)]
        # Only the topics that workers alone read are compressed: not every client has every codec.
        is_compressed = topic in self._compressed
        codec = DefaultRecordBatch.CODEC_SNAPPY if is_compressed else DefaultRecordBatch.CODEC_NONE
        batch = BatchBuilder(min(BATCH_BYTES, self.max_bytes[topic]), codec)
        while queue:
            key, value, headers = queue[0]
            if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                return batch
            queue.popleft()
        del self._queues[to]
        return batch

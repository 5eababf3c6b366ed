"""Sending to the events topic, and telling it of an outage, which is no agent's silence."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from math import inf

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from aiokafka.structs import RecordMetadata

from runvitals.kafka.clients import open_producer, partition_of
from runvitals.kafka.connection import ANSWER_TIMEOUT_S, answered, partition_counts
from runvitals.kafka.settings import KafkaSettings

BATCH_BYTES = 128_000
"""Under the least `max.message.bytes` that workers accept, as a publisher may have no right to read it."""
STUCK_AFTER_S = 1.0
SINCE_HEADER = "runvitals.since"
OUTAGE_S = 3
MAX_HOLD_S = 15
"""Time for a writer to find the new leaders, and for its clients' next retry."""

Record = tuple[bytes | None, bytes]
"""A key and a value."""
Delivery = asyncio.Future[RecordMetadata]
Waiting = deque[tuple[float, Delivery]]
"""Of each send to one partition, when it began and its last record."""


class SinceStamp:
    """A header that says since when a writer has wanted to write, by the clock of the partition's leader.

    A record that is appended much later shows the outage itself, so no tick can get in before the news.
    Times are by `time.monotonic`.
    """

    def __init__(self, *, trusts_own_clock: bool = True) -> None:
        self.outage_began_at = inf
        """While it is set, each record tells of that outage, however soon it lands."""
        self.told: set[int] = set()
        self._news = inf, -inf
        self._trusts_own_clock = trusts_own_clock
        self._ahead_s: dict[int, float] = {}
        self._last_ahead_s: float | None = None

    def tell_once(self, began_at: float, *, is_over: bool) -> None:
        """Each partition hears of the outage with its next record, if that comes while it is still news."""
        now = time.monotonic()
        self._news, self.told = (began_at, now + min(now - began_at, MAX_HOLD_S) if is_over else inf), set()

    def headers(self, partition: int) -> list[tuple[str, bytes]]:
        """For the first record that a send has for this partition."""
        now, ahead_s = time.monotonic(), self._ahead_s.get(partition, self._last_ahead_s)
        since = min(now, self.outage_began_at)
        if partition not in self.told and now < self._news[1]:
            since = min(since, self._news[0])
        self.told.add(partition)
        if ahead_s is None and not self._trusts_own_clock and now - since < OUTAGE_S:
            return []  # a slow clock would pass for an outage
        since += time.time() - now if ahead_s is None else ahead_s
        return [(SINCE_HEADER, b"1:%d" % (since * 1000))]

    def note(self, receipt: RecordMetadata, sent_at: float) -> None:
        """A quick answer shows where the leader's clock is."""
        if time.monotonic() - sent_at < STUCK_AFTER_S and receipt.timestamp > 0:
            self._ahead_s[receipt.partition] = self._last_ahead_s = receipt.timestamp / 1000 - sent_at


class EventProducer:
    """Each send returns once Kafka has all its records, in order for each run.

    After a `KafkaUnavailable` some of them may have been stored, or may be yet.
    """

    def __init__(self, settings: KafkaSettings, topic: str, partitions: int) -> None:
        self.partitions = partitions
        self.stamp: SinceStamp | None = None
        self._settings, self._topic = settings, topic
        self._producer: AIOKafkaProducer
        self._batch_bytes = BATCH_BYTES
        self._failure: BaseException | None = None
        self._replacing = asyncio.Lock()
        self._opened = AsyncExitStack()
        self._undelivered: dict[int, Waiting] = defaultdict(deque)

    async def send(self, records: Iterable[tuple[str, bytes]], timeout_s: float = ANSWER_TIMEOUT_S) -> None:
        """`records` are pairs of a run id and a value."""
        shares: dict[int, list[Record]] = defaultdict(list)
        for run_id, value in records:
            shares[partition_of(run_id, self.partitions)].append((run_id.encode(), value))
        await self.send_placed(shares, timeout_s)

    async def send_placed(self, shares: Mapping[int, Sequence[Record]], timeout_s: float) -> None:
        """Nothing is queued behind a stuck partition, where it would be written beside the caller's retry."""
        deliveries: list[Delivery] = []
        async with answered(self._settings, timeout_s):
            while self._failure is None and (stuck := self.stuck(STUCK_AFTER_S) & shares.keys()):
                await asyncio.wait([self._undelivered[stuck.pop()][0][1]])
            await self._replace_if_failed()
            producer, topic, undelivered = self._producer, self._topic, self._undelivered
            try:
                for partition, records in shares.items():
                    sent_at, headers = time.monotonic(), self.stamp and self.stamp.headers(partition)
                    for key, value in records:
                        deliveries.append(await producer.send(topic, value, key, partition, headers=headers))
                        headers = None
                    undelivered[partition].append((sent_at, last := deliveries[-1]))
                    last.add_done_callback(
                        partial(self._note_delivery, producer, undelivered[partition], sent_at)
                    )
                    deliveries[-1] = asyncio.shield(last)  # it is still watched after a timeout
                for delivery in deliveries:
                    await delivery
            except BaseException as error:
                if isinstance(error, KafkaError):
                    self._note_failure(producer, error)
                _disown(deliveries)
                raise

    @property
    def is_cut_off(self) -> bool:
        return self._failure is not None or len(self.stuck(STUCK_AFTER_S)) == self.partitions

    def stuck(self, for_s: float) -> set[int]:
        """The partitions on which a record has waited this long."""
        before = time.monotonic() - for_s
        return {number for number, waiting in self._undelivered.items() if waiting and waiting[0][0] < before}

    async def open(self) -> None:
        opening = open_producer(self._settings, max_batch_size=self._batch_bytes)
        self._producer = await self._opened.enter_async_context(opening)
        async with answered(self._settings):
            # Without the leaders, a send in an outage would wait outside the queue, and never look stuck.
            await self._producer.partitions_for(self._topic)
        self._failure, self._undelivered = None, defaultdict(deque)

    async def close(self) -> None:
        await self._opened.aclose()

    def _note_delivery(
        self, producer: AIOKafkaProducer, waiting: Waiting, sent_at: float, delivery: Delivery
    ) -> None:
        waiting.remove((sent_at, delivery))
        if error := delivery.exception():
            self._note_failure(producer, error)
        elif self.stamp is not None:
            self.stamp.note(delivery.result(), sent_at)

    def _note_failure(self, producer: AIOKafkaProducer, error: BaseException) -> None:
        if producer is self._producer and self._failure is None:
            self._failure = error
            if isinstance(error, MessageSizeTooLargeError):
                self._batch_bytes = max(self._batch_bytes // 2, 1024)

    async def _replace_if_failed(self) -> None:
        """A failed batch leaves a gap in its producer's numbering, and Kafka refuses all that follow."""
        async with self._replacing:
            if self._failure is not None:
                await self.close()
                await self.open()


def _disown(deliveries: list[Delivery]) -> None:
    """Or asyncio would log each record's failure when its future is collected."""
    for delivery in deliveries:
        if not delivery.cancel() and not delivery.cancelled():
            delivery.exception()


@asynccontextmanager
async def open_event_producer(
    settings: KafkaSettings, topic: str | None = None
) -> AsyncIterator[EventProducer]:
    """For the events topic, or another that is keyed by run. Raises `MissingTopic` if it does not exist."""
    topic = topic or settings.events_topic
    events = EventProducer(settings, topic, (await partition_counts(settings, [topic]))[topic])
    try:
        await events.open()
        yield events
    finally:
        await events.close()

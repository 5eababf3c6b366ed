"""Follows every partition of some topics, outside any consumer group."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from runvitals.kafka.clients import open_consumer
from runvitals.kafka.connection import (
    ANSWER_TIMEOUT_S,
    KafkaUnavailable,
    TopicForbidden,
    answered,
    partition_counts,
)
from runvitals.kafka.settings import KafkaSettings
from runvitals.verdicts import VerdictChange, decode_verdict

log = logging.getLogger("runvitals")

PROBE_EVERY_S = 1.0
PROBE_TIMEOUT_S = 4.0
REMEMBERED_IDS = 200_000
"""About 25 MB. A repeat that comes more records than this after its first copy passes for new."""

T = TypeVar("T")
Offsets = dict[TopicPartition, int]
Decode = Callable[[ConsumerRecord], T | None]
"""Raises `ValueError` for a record that it cannot read, and returns None for one to pass over."""


def place_of(record: ConsumerRecord) -> str:
    return f"{record.topic}[{record.partition}]@{record.offset}"


def undecoded(record: ConsumerRecord) -> ConsumerRecord:
    return record


class Follower(Generic[T]):
    """While the broker is away it yields nothing, and afterwards it goes on."""

    def __init__(
        self,
        settings: KafkaSettings,
        consumer: AIOKafkaConsumer,
        partitions: list[TopicPartition],
        decode: Decode[T],
    ) -> None:
        self.partitions = partitions
        self.positions: Offsets = {}
        """The next offset of each partition."""
        self.ends: Offsets = {}
        """As they were at `begin`."""
        self.is_cut = False
        """Whether retention has removed records that would have been read."""
        self.outage: str | None = None
        self.lag_records = 0
        self.current_at = time.monotonic()
        """The caller has had all that the topics held at this time. `news` keeps these three up to date."""
        self._settings, self._consumer, self._decode = settings, consumer, decode

    def unread(self, ends: Offsets) -> int:
        return sum(max(0, end - self.positions[partition]) for partition, end in ends.items())

    async def backlog(self) -> AsyncIterator[list[T]]:
        """As far as the topics went at `begin`. Raises `KafkaUnavailable` if the broker has gone."""
        while self.unread(self.ends):
            if items := await self.poll():
                yield items
            else:
                await self.current_ends()

    async def news(self, tell: Callable[[str], None] = lambda text: None) -> AsyncIterator[list[T]]:
        """For ever, with empty lists while it is quiet. `tell` hears of each outage, and of its end."""
        probes: deque[tuple[float, Offsets]] = deque()
        probing = asyncio.create_task(self._probe(probes, tell))
        try:
            while not probing.done():
                try:
                    items = await self.poll()
                except TopicForbidden:
                    raise
                except KafkaUnavailable:
                    await asyncio.sleep(PROBE_EVERY_S)
                    continue
                yield items
                while probes and not self.unread(probes[0][1]):
                    self.current_at, _ = probes.popleft()
            probing.result()
        finally:
            probing.cancel()

    async def poll(self, timeout_s: float = 0.5, only: Collection[TopicPartition] = ()) -> list[T]:
        """The next records, in order within each partition. It returns as soon as there are any."""
        async with answered(self._settings, timeout_s + ANSWER_TIMEOUT_S):
            try:
                fetched = await self._consumer.getmany(*only, timeout_ms=timeout_s * 1000)
            except OffsetOutOfRangeError as overtaken:
                self.is_cut, fetched = True, {}
                for partition, offset in (
                    await self._consumer.beginning_offsets([*overtaken.args[0]])
                ).items():
                    self._consumer.seek(partition, offset)
            # Transaction markers and aborted records move a position too, and are never returned.
            for partition in only or self.partitions:
                self.positions[partition] = await self._consumer.position(partition)
        items = (self._decoded(record) for records in fetched.values() for record in records)
        return [item for item in items if item is not None]

    async def current_ends(self, timeout_s: float = ANSWER_TIMEOUT_S) -> Offsets:
        async with answered(self._settings, timeout_s):
            return dict(await self._consumer.end_offsets(self.partitions))

    async def offsets_at(self, time: float) -> Offsets:
        """Of each partition's first record at or after `time`, but no further than `ends`."""
        milliseconds = math.ceil(round(time * 1000, 3))
        async with answered(self._settings):
            found = await self._consumer.offsets_for_times(dict.fromkeys(self.partitions, milliseconds))
        return {at: min(end, found[at].offset) if found.get(at) else end for at, end in self.ends.items()}

    async def begin(self, since: float | None, resume: Mapping[TopicPartition, int]) -> None:
        """Each partition starts at its offset in `resume`, else at the time `since`; None is its end."""
        self.ends = await self.current_ends()
        async with answered(self._settings):
            oldest = await self._consumer.beginning_offsets(self.partitions)
        starts = self.ends if since is None else await self.offsets_at(since) if since else oldest
        self._consumer.assign(self.partitions)
        for at in self.partitions:
            offset = resume.get(at, starts[at])
            if at in resume:
                self.is_cut |= offset < oldest[at]
            elif since is not None:
                self.is_cut |= 0 < offset == oldest[at]
            # A saved offset beyond the end means that the topic was made anew.
            self.positions[at] = offset if oldest[at] <= offset <= self.ends[at] else oldest[at]
            self._consumer.seek(at, self.positions[at])

    def _decoded(self, record: ConsumerRecord) -> T | None:
        try:
            return self._decode(record)
        except ValueError:
            log.warning("%s: skipped, as this version of runvitals cannot read it", place_of(record))
            return None

    async def _probe(self, probes: deque[tuple[float, Offsets]], tell: Callable[[str], None]) -> None:
        """A quiet topic and an absent broker poll alike, so this asks where the ends are."""
        while True:
            asked_at = time.monotonic()
            try:
                ends = await self.current_ends(PROBE_TIMEOUT_S)
            except KafkaUnavailable as error:
                if not self.outage:
                    tell(f"{error}. No verdict can arrive until it is back; still trying.")
                self.outage = str(error)
            else:
                if self.outage:
                    tell("Kafka is back.")
                self.outage, self.lag_records = None, self.unread(ends)
                if len(probes) < 60:
                    probes.append((asked_at, ends))
            await asyncio.sleep(PROBE_EVERY_S)


@asynccontextmanager
async def follow(
    settings: KafkaSettings,
    topics: Sequence[str],
    decode: Decode[T],
    *,
    since: float | None = 0,
    resume: Mapping[TopicPartition, int] | None = None,
) -> AsyncIterator[Follower[T]]:
    counts = await partition_counts(settings, topics)
    partitions = [TopicPartition(topic, number) for topic in topics for number in range(counts[topic])]
    async with open_consumer(settings, fetch_max_wait_ms=200, auto_offset_reset="none") as consumer:
        follower = Follower(settings, consumer, partitions, decode)
        await follower.begin(since, resume or {})
        yield follower


async def read_all(settings: KafkaSettings, topic: str, decode: Decode[T]) -> list[T]:
    async with follow(settings, [topic], decode) as follower:
        return [item async for items in follower.backlog() for item in items]


class NewVerdicts:
    """Decodes the alerts and incidents topics for a reader with no store, and drops repeats by id."""

    def __init__(self, limit: int = REMEMBERED_IDS) -> None:
        self.repeats = 0
        self._seen: set[str] = set()
        self._oldest_first: deque[str] = deque(maxlen=limit)

    def __call__(self, record: ConsumerRecord) -> VerdictChange | None:
        change = decode_verdict(record.value or b"")
        if change.id in self._seen:
            self.repeats += 1
            return None
        if len(self._oldest_first) == self._oldest_first.maxlen:
            self._seen.remove(self._oldest_first[0])
        self._oldest_first.append(change.id)
        self._seen.add(change.id)
        return change

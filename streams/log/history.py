"""The events topic between two times, as one stream in the order of observation."""

import asyncio
import heapq
import math
import re
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from aiokafka import ConsumerRecord, TopicPartition

from runvitals.errors import RunvitalsError
from runvitals.events import Event
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import ANSWER_TIMEOUT_S, KafkaUnavailable, MissingTopic, TopicForbidden
from runvitals.kafka.follower import Follower, Offsets, follow, place_of, undecoded
from runvitals.streams.log import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.streams.log.events_topic import (
    Bad,
    Forwarded,
    Misplaced,
    PartitionClock,
    Tick,
    classify,
    dated_back,
    observed_at,
)
from runvitals.streams.log.policies import LoggedPolicy, follow_order, in_force_before
from runvitals.streams.log.policy_topic import read_policies

REMEMBERED_ORIGINS = 200_000

ReportProgress = Callable[[int, int | None], None]

_URL = re.compile(r"(?i:kafka)://(?P<broker>[^/]+)/(?P<topic>[A-Za-z0-9._-]{1,249})/?")
_Reader = Follower[ConsumerRecord]
_Queues = dict[TopicPartition, deque[ConsumerRecord]]
_timestamp = attrgetter("timestamp")


def _arrival(event: Event, record: ConsumerRecord, held_at: float | None) -> Arrival:
    at = observed_at(record)
    return Arrival(event, at if held_at is None else dated_back(event.ts, at, held_at))


class EventDecoder:
    """Skips misplaced originals, which count where they were forwarded to, and repeats of a forward."""

    def __init__(self, partitions: int, policies: Sequence[LoggedPolicy] = ()) -> None:
        self.last_unkeyed: tuple[str, float] | None = None
        """The run and the time of the latest event that was misplaced for want of its run's key."""
        self._partitions = partitions
        self._clocks: dict[int, PartitionClock] = defaultdict(PartitionClock)
        self._policies = policies
        self._in_force: dict[int, LoggedPolicy | None] = {}
        self._told: LoggedPolicy | None = None
        self._forwarded_by_run: OrderedDict[tuple[str, int], int] = OrderedDict()
        # Both by (first partition, home partition). A worker forwards in order, so the last ones tell all.
        self._last_forwarded: dict[tuple[int, int], int] = {}
        self._last_misplaced: dict[tuple[int, int], ConsumerRecord] = {}

    def decode(self, records: Iterable[ConsumerRecord]) -> Iterator[Item]:
        for record in records:
            item = classify(record, self._partitions)
            yield from self._follow_policy(record, item.order if isinstance(item, Tick) else None)
            held_at = self._clocks[record.partition].read([record]).get(record.offset)
            match item:
                case Event() as event:
                    yield _arrival(event, record, held_at)
                case Tick():
                    yield ClockReading(held_at or observed_at(record))
                case Forwarded(event, (partition, offset)):
                    if self._is_first_copy(event.run_id, partition, offset):
                        self._last_forwarded[partition, record.partition] = offset
                        yield _arrival(event, record, held_at)
                case Misplaced(run_id, home):
                    if record.key != run_id.encode():
                        self.last_unkeyed = run_id, observed_at(record)
                    self._last_misplaced[record.partition, home] = record
                case Bad() as bad:
                    yield Rejection(place_of(record), str(bad))

    def unforwarded(self) -> Iterator[Rejection]:
        """One rejection for each partition on which misplaced events still wait for a worker."""
        waiting = {
            record.partition: record
            for route, record in self._last_misplaced.items()
            if record.offset > self._last_forwarded.get(route, -1)
        }
        for _, record in sorted(waiting.items()):
            yield Rejection(
                place_of(record),
                "this event, and maybe others, is on the wrong partition and no worker has moved it yet; "
                "key events by run_id, with the murmur2 partitioner",
            )

    def _follow_policy(self, record: ConsumerRecord, order: LoggedPolicy | None) -> Iterator[ClockReading]:
        """Partitions change policy moments apart, so for those moments the stream goes to and fro."""
        number, at = record.partition, observed_at(record)
        if number not in self._in_force:
            self._in_force[number] = in_force_before(self._policies, number, record.offset)
        changed = order and follow_order(self._in_force[number], order)
        in_force, told = changed or self._in_force[number], self._told
        self._in_force[number] = in_force
        # As on a worker, it is the first partition that tells the schedules.
        schedules = changed.schedules if changed and number == 0 else ()
        if in_force and (
            schedules or not told or (in_force.live, in_force.document) != (told.live, told.document)
        ):
            self._told = LoggedPolicy(
                v=1, document=in_force.document, live=in_force.live, schedules=schedules
            )
            yield ClockReading(at, self._told)

    def _is_first_copy(self, run_id: str, partition: int, offset: int) -> bool:
        if offset <= self._forwarded_by_run.get((run_id, partition), -1):
            return False
        self._forwarded_by_run[run_id, partition] = offset
        self._forwarded_by_run.move_to_end((run_id, partition))
        if len(self._forwarded_by_run) > REMEMBERED_ORIGINS:
            self._forwarded_by_run.popitem(last=False)
        return True


def read_topic(
    url: str,
    since: float | None = None,
    until: float | None = None,
    report_progress: ReportProgress | None = None,
) -> Iterator[Item]:
    """Reads `kafka://HOST:PORT/TOPIC`, with the TLS and SASL settings of the RUNVITALS_* variables."""
    settings, topic = _parse(url)
    return blocking(read_events(settings, topic, since, until, report_progress))


def settings_of(url: str) -> KafkaSettings:
    """Of the fleet whose events topic this is."""
    settings, topic = _parse(url)
    return replace(settings, prefix=topic.removesuffix(".events"))


def _parse(url: str) -> tuple[KafkaSettings, str]:
    if not (parts := _URL.fullmatch(url)):
        raise RunvitalsError("a topic is written kafka://HOST:PORT/TOPIC")
    return KafkaSettings.from_env(broker=parts["broker"]), parts["topic"]


def blocking(batches: AsyncGenerator[list[Item], None]) -> Iterator[Item]:
    """For a caller with no event loop."""

    async def next_batch() -> list[Item] | None:
        return await anext(batches, None)

    async def close() -> None:
        await batches.aclose()

    with asyncio.Runner() as runner:
        try:
            while (batch := runner.run(next_batch())) is not None:
                yield from batch
        finally:
            runner.run(close())


async def read_events(
    settings: KafkaSettings,
    topic: str | None = None,
    since: float | None = None,
    until: float | None = None,
    report_progress: ReportProgress | None = None,
) -> AsyncGenerator[list[Item], None]:
    """Both times are included. It ends where the topic ended when it began, even while producers go on."""
    topic = topic or settings.events_topic
    try:
        policies = await read_policies(settings, f"{topic.removesuffix('.events')}.policies")
    except (MissingTopic, TopicForbidden):  # a reader may have rights to the events alone
        policies = []
    async with follow(settings, [topic], undecoded, since=since or 0) as reader:
        ends = reader.ends if until is None else await reader.offsets_at(_next_millisecond(until))
        total = reader.unread(ends)
        decoder = EventDecoder(len(ends), policies)
        told_of_cut = False
        async for records in _in_time_order(reader, ends):
            if reader.is_cut and not told_of_cut:
                told_of_cut = True
                yield [Truncation(topic)]
            yield list(decoder.decode(records))
            if report_progress:
                report_progress(total - reader.unread(ends), total)
        if ends == reader.ends:  # otherwise their forwarded copies may lie beyond `until`
            yield list(decoder.unforwarded())


def _next_millisecond(seconds: float) -> float:
    return (math.floor(round(seconds * 1000, 3)) + 1) / 1000


async def _in_time_order(reader: _Reader, ends: Offsets) -> AsyncIterator[Iterator[ConsumerRecord]]:
    """Merges the partitions, holding one fetch of each.

    Replay has one clock, so a partition read ahead of the others would pass for their runs' silence.
    """
    queues: _Queues = {at: deque() for at in sorted(ends)}
    read_up_to: dict[TopicPartition, float] = {}
    while True:
        for at in await _refill(reader, ends, queues):
            read_up_to[at] = max(map(_timestamp, queues[at]))
        unfinished = [at for at in queues if reader.positions[at] < ends[at]]
        horizon = min((read_up_to[at] for at in unfinished), default=math.inf)
        yield heapq.merge(*(_take_until(queue, horizon) for queue in queues.values()), key=_timestamp)
        if not unfinished:
            return


async def _refill(reader: _Reader, ends: Offsets, queues: _Queues) -> set[TopicPartition]:
    """Fetches until each empty queue has records or its partition has ended. Returns the ones filled."""
    filled = set()
    give_up_at = time.monotonic() + ANSWER_TIMEOUT_S
    while wanted := [at for at, queue in queues.items() if not queue and reader.positions[at] < ends[at]]:
        unread = reader.unread(ends)
        for record in await reader.poll(0.2, only=wanted):
            if record.offset < ends[at := (record.topic, record.partition)]:
                queues[at].append(record)
                filled.add(at)
        if reader.unread(ends) < unread:
            give_up_at = time.monotonic() + ANSWER_TIMEOUT_S
        elif time.monotonic() > give_up_at:
            raise KafkaUnavailable(
                f"Kafka sent nothing for {ANSWER_TIMEOUT_S:g} s, with {unread} records unread"
            )
    return filled


def _take_until(queue: deque[ConsumerRecord], horizon: float) -> list[ConsumerRecord]:
    taken = []
    while queue and queue[0].timestamp <= horizon:
        taken.append(queue.popleft())
    return taken

"""The events topic between two times, as one stream in the order of observation."""

import asyncio
import heapq
import math
import re
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from operator import attrgetter

from aiokafka import ConsumerRecord

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import ANSWER_TIMEOUT_S, KafkaUnavailable, MissingTopic, TopicForbidden
from runvitals.kafka.reader import Offsets, TopicReader, open_reader
from runvitals.streams.records import Item, Truncation
from runvitals.streams.topics.events import EventDecoder
from runvitals.streams.topics.policies import read_policies

ReportProgress = Callable[[int, int | None], None]

_URL = re.compile(r"(?i:kafka)://(?P<broker>[^/]+)/(?P<topic>[A-Za-z0-9._-]{1,249})/?")
_timestamp = attrgetter("timestamp")


def read_topic(
    url: str,
    since: float | None = None,
    until: float | None = None,
    report_progress: ReportProgress | None = None,
) -> Iterator[Item]:
    """Reads `kafka://HOST:PORT/TOPIC`, with the TLS and SASL settings of the RUNVITALS_* variables."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise RunvitalsError("a topic is written kafka://HOST:PORT/TOPIC")
    settings = KafkaSettings.from_env(broker=parts["broker"])
    return blocking(read_events(settings, parts["topic"], since, until, report_progress))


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
    async with open_reader(settings, topic, since=since or 0) as reader:
        ends = reader.ends if until is None else await reader.offsets_at(_next_millisecond(until))
        total = _unread(reader, ends)
        decoder = EventDecoder(len(ends), policies)
        told_of_cut = False
        async for records in _in_time_order(reader, ends):
            if reader.is_cut and not told_of_cut:
                told_of_cut = True
                yield [Truncation(topic)]
            yield list(decoder.decode(records))
            if report_progress:
                report_progress(total - _unread(reader, ends), total)
        if ends == reader.ends:  # otherwise their forwarded copies may lie beyond `until`
            yield list(decoder.unforwarded())


def _next_millisecond(seconds: float) -> float:
    return (math.floor(round(seconds * 1000, 3)) + 1) / 1000


def _unread(reader: TopicReader, ends: Offsets) -> int:
    return sum(max(0, end - reader.positions[number]) for number, end in ends.items())


async def _in_time_order(reader: TopicReader, ends: Offsets) -> AsyncIterator[Iterator[ConsumerRecord]]:
    """Merges the partitions, holding one fetch of each.

    Replay has one clock, so a partition read ahead of the others would pass for their runs' silence.
    """
    queues: dict[int, deque[ConsumerRecord]] = {number: deque() for number in sorted(ends)}
    read_up_to: dict[int, float] = {}
    while True:
        for number in await _refill(reader, ends, queues):
            read_up_to[number] = max(map(_timestamp, queues[number]))
        unfinished = [number for number in queues if reader.positions[number] < ends[number]]
        horizon = min((read_up_to[number] for number in unfinished), default=math.inf)
        yield heapq.merge(*(_take_until(queue, horizon) for queue in queues.values()), key=_timestamp)
        if not unfinished:
            return


async def _refill(reader: TopicReader, ends: Offsets, queues: dict[int, deque[ConsumerRecord]]) -> set[int]:
    """Fetches until each empty queue has records or its partition has ended. Returns the ones filled."""
    filled = set()
    give_up_at = time.monotonic() + ANSWER_TIMEOUT_S
    while wanted := [n for n, queue in queues.items() if not queue and reader.positions[n] < ends[n]]:
        unread = _unread(reader, ends)
        for record in await reader.poll(0.2, only=wanted):
            if record.offset < ends[record.partition]:
                queues[record.partition].append(record)
                filled.add(record.partition)
        if _unread(reader, ends) < unread:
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

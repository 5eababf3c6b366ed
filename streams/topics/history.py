"""The events topic between two times, as one stream in the order of observation."""

import asyncio
import heapq
import math
import re
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from dataclasses import replace
from operator import attrgetter

from aiokafka import ConsumerRecord, TopicPartition

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import ANSWER_TIMEOUT_S, KafkaUnavailable, MissingTopic, TopicForbidden
from runvitals.kafka.follower import Follower, Offsets, follow, undecoded
from runvitals.streams.records import Item, Truncation
from runvitals.streams.topics.events import EventDecoder
from runvitals.streams.topics.policies import read_policies

ReportProgress = Callable[[int, int | None], None]

_URL = re.compile(r"(?i:kafka)://(?P<broker>[^/]+)/(?P<topic>[A-Za-z0-9._-]{1,249})/?")
_Reader = Follower[ConsumerRecord]
_Queues = dict[TopicPartition, deque[ConsumerRecord]]
_timestamp = attrgetter("timestamp")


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

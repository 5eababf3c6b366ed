"""Copies the topics into the store."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

import msgspec
from aiokafka import ConsumerRecord

from runvitals.kafka import KafkaSettings
from runvitals.kafka.follower import Decode, Follower, follow, undecoded
from runvitals.streams.log import Arrival
from runvitals.streams.log.changelog import Entry, UnreadableChangelog, read_record
from runvitals.streams.log.events_topic import observed_at
from runvitals.streams.log.history import EventDecoder
from runvitals.streams.log.lateness import Judged, read_judged
from runvitals.streams.log.mutes import decode_mute
from runvitals.streams.log.policies import decode_policy
from runvitals.streams.server.backends.backend import BackgroundTask
from runvitals.streams.server.backends.writer import Writer
from runvitals.streams.storage.actions import PersonsAction, action_of_policy, add_actions
from runvitals.verdicts import decode_update

T = TypeVar("T")
_State = tuple[str, bytes | None, int, float]


class TopicCopy:
    """Only the latest `max_events` events are kept, since the topic may be far larger than one disk."""

    def __init__(self, kafka: KafkaSettings, writer: Writer, max_events: int) -> None:
        self._kafka, self._writer, self._max_events = kafka, writer, max_events
        self._copied, self._whole_at = 0, 0.0
        self._stepped, self._catching_up = asyncio.Event(), asyncio.Lock()

    async def connect(self, stack: AsyncExitStack, since: float) -> None:
        """Returns once the view holds the verdicts and mutes. The rest follows in the background."""
        kafka = self._kafka

        def open_(topics: list[str], decode: Decode[T], since: float = 0) -> Awaitable[Follower[T]]:
            return stack.enter_async_context(follow(kafka, topics, decode, since=since))

        self._mutes = await open_([kafka.mutes_topic], lambda record: decode_mute(record.value or b""))
        self._updates = await open_([kafka.members_topic], lambda record: decode_update(record.value or b""))
        self._actions = await open_([kafka.actions_topic, kafka.policies_topic], self._read_action)
        self._states = await open_([kafka.changelog_topic], _read_state)
        self.verdicts = await open_(kafka.verdict_topics, self._read_verdict)
        # Alerts and incidents share one log, where the incidents' partitions are numbered last.
        self._numbers = {at: number for number, at in enumerate(self.verdicts.partitions)}
        self.events = events = await open_([kafka.events_topic], undecoded, since)
        self.decoder = EventDecoder(len(events.partitions))
        share = min(1, self._max_events / (events.unread(events.ends) or 1))
        await events.begin(
            0, {at: end - round((end - events.positions[at]) * share) for at, end in events.ends.items()}
        )
        async for mutes in self._mutes.backlog():
            await self._writer.add_mutes(mutes)
        async for verdicts in self.verdicts.backlog():
            await self._writer.add_verdicts(verdicts)

    def background_tasks(self, tell: Callable[[str], None]) -> list[BackgroundTask]:
        async def copy(news: AsyncIterator[list[T]], add: Callable[[list[T]], Awaitable[None]]) -> None:
            async for batch in news:
                if batch:
                    await add(batch)

        return [
            copy(self.verdicts.news(tell), self._writer.add_verdicts),
            copy(self._mutes.news(), self._writer.add_mutes),
            copy(self._states.news(), self._writer.add_states),
            copy(self._updates.news(), self._writer.add_updates),
            copy(self._actions.news(), self._add_actions),
            self._copy_events(),
        ]

    async def catch_up(self) -> None:
        """Until the view has the events that the topic has now. Calls that wait together ask once."""
        asked_at = time.monotonic()
        async with self._catching_up:
            if self._whole_at < asked_at:
                began_at, ends = time.monotonic(), await self.events.current_ends()
                end = self.events.unread(ends) + sum(self.events.positions.values())
                while self._copied < end:
                    self._stepped.clear()
                    await self._stepped.wait()
                self._whole_at = began_at

    async def _copy_events(self) -> None:
        async for records in self.events.news():
            decoded = ((item, record.offset) for record in records for item in self.decoder.decode([record]))
            if events := [(item, offset) for item, offset in decoded if isinstance(item, Arrival)]:
                await self._writer.add_events(events, keep_latest=self._max_events)
            self._copied = sum(self.events.positions.values())
            self._stepped.set()

    async def _add_actions(self, actions: list[PersonsAction]) -> None:
        await self._writer.write(lambda indexer: add_actions(indexer.store, actions))

    def _read_action(self, record: ConsumerRecord) -> PersonsAction | None:
        """A change of policy may pass no server. Each partition logs it, so the first speaks for all."""
        if record.topic == self._kafka.actions_topic:
            return msgspec.json.decode(record.value or b"", type=PersonsAction)
        logged = decode_policy(record.value or b"")
        return action_of_policy(logged) if logged.partition == 0 and logged.observed_at else None

    def _read_verdict(self, record: ConsumerRecord) -> tuple[Judged, float, int, int]:
        number = self._numbers[record.topic, record.partition]
        return read_judged(record), observed_at(record), number, record.offset


def _read_state(record: ConsumerRecord) -> _State | None:
    try:
        run_id, saved = read_record(record)
    except UnreadableChangelog:  # a newer worker's: the view falls back on the run's events
        return None
    packed = saved.state if isinstance(saved, Entry) else None
    return run_id, packed.state if packed else None, saved.offset, observed_at(record)

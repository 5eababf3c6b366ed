"""Copies the topics into the view."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from aiokafka import ConsumerRecord

from runvitals.kafka.reader import TopicReader, place_of
from runvitals.streams.records import Arrival
from runvitals.streams.records.changelog import Entry, UnreadableChangelog, read_record
from runvitals.streams.records.events_topic import observed_at
from runvitals.streams.records.lateness import Judged, record_late_s
from runvitals.streams.records.mutes import decode_mute
from runvitals.streams.server.storage.store import Store, StoredVerdict
from runvitals.streams.server.view.view import View
from runvitals.streams.topics.events import EventDecoder
from runvitals.verdicts import decode_verdict

T = TypeVar("T")

_PROBE_INTERVAL_S = 1
_PROBE_TIMEOUT_S = 4

log = logging.getLogger(__name__)


class VerdictCopy:
    """Alerts and incidents share one log, where the incidents' partitions are numbered last."""

    def __init__(self, view: View, alerts: TopicReader, first_partition: int = 0) -> None:
        self.reader = alerts
        self._first_partition = first_partition
        self.current_at = time.monotonic()
        """The view holds every verdict that was on the topic at this time."""
        self._view = view
        self._probed_at = self.current_at
        self._read_at_end = sum(alerts.ends.values())

    async def step(self) -> None:
        if records := await self.reader.poll():
            self._view.show(await self._view.in_store(lambda store: self._add(store, records)))
        read = sum(self.reader.positions.values())
        if read >= self._read_at_end:
            self.current_at = self._probed_at
            # A quiet topic and an absent broker poll alike, so ask where the end is.
            if (now := time.monotonic()) > self._probed_at + _PROBE_INTERVAL_S:
                self._read_at_end = read + await self.reader.lag(_PROBE_TIMEOUT_S)
                self._probed_at = now

    def _add(self, store: Store, records: list[ConsumerRecord]) -> list[StoredVerdict]:
        added = (
            store.add_verdict(
                judged, observed_at(record), self._first_partition + record.partition, record.offset
            )
            for record, judged in _readable(records, _judged)
        )
        return [stored for stored in added if stored]


class EventCopy:
    """Only the latest `limit` events are kept, since the topic may be far larger than one disk."""

    def __init__(self, view: View, events: TopicReader, limit: int) -> None:
        self.reader = events
        self._view = view
        self._limit = limit
        self.decoder = EventDecoder(len(events.ends))
        self._copied, self._whole_at = 0, 0.0
        self._stepped, self._catching_up = asyncio.Event(), asyncio.Lock()

    async def skip_excess(self) -> None:
        positions, ends = self.reader.positions, self.reader.ends
        unread = {number: end - positions[number] for number, end in ends.items()}
        share = min(1, self._limit / (sum(unread.values()) or 1))
        await self.reader.begin(
            0, {number: end - round(unread[number] * share) for number, end in ends.items()}
        )

    async def step(self) -> None:
        if records := await self.reader.poll():
            self._view.show_events(await self._view.in_store(lambda store: self._add(store, records)))
        self._copied = sum(self.reader.positions.values())
        self._stepped.set()

    async def catch_up(self) -> None:
        """Until the copy holds what the topic holds now. Calls that wait together share one question."""
        asked_at = time.monotonic()
        async with self._catching_up:
            if self._whole_at < asked_at:
                began_at = time.monotonic()
                end = await self.reader.lag() + sum(self.reader.positions.values())
                while self._copied < end:
                    self._stepped.clear()
                    await self._stepped.wait()
                self._whole_at = began_at

    def _add(self, store: Store, records: list[ConsumerRecord]) -> list[Arrival]:
        decoded = [(item, record.offset) for record in records for item in self.decoder.decode([record])]
        arrivals = [item for item, _ in decoded if isinstance(item, Arrival)]
        store.add_events(arrivals, (offset for item, offset in decoded if isinstance(item, Arrival)))
        store.keep_latest_events(self._limit)
        return arrivals


class MuteCopy:
    def __init__(self, view: View, mutes: TopicReader) -> None:
        self.reader = mutes
        self._view = view

    async def step(self) -> None:
        if records := await self.reader.poll():
            mutes = _readable(records, lambda record: decode_mute(record.value or b""))
            self._view.show_mutes([mute for _, mute in mutes])


class StateCopy:
    """The runs' states as the workers saved them."""

    def __init__(self, view: View, changelog: TopicReader) -> None:
        self.reader = changelog
        self._view = view

    async def step(self) -> None:
        if records := await self.reader.poll():
            await self._view.in_store(lambda store: _add_states(store, records))


def _add_states(store: Store, records: list[ConsumerRecord]) -> None:
    for record in records:
        with suppress(UnreadableChangelog):  # a newer worker's: the view falls back on the run's events
            run_id, saved = read_record(record)
            packed = saved.state if isinstance(saved, Entry) else None
            state = packed.state if packed else None
            store.copy_state(run_id, state, saved.offset, observed_at(record))


def _judged(record: ConsumerRecord) -> Judged:
    change = decode_verdict(record.value or b"")
    return Judged(change, record_late_s(change, record.headers, observed_at(record)))


def _readable(
    records: list[ConsumerRecord], decode: Callable[[ConsumerRecord], T]
) -> Iterator[tuple[ConsumerRecord, T]]:
    for record in records:
        try:
            yield record, decode(record)
        except ValueError:
            log.warning("%s: skipped, as this version cannot read it", place_of(record))

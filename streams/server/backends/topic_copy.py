"""Copies the topics into the view."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiokafka import ConsumerRecord

from runvitals.kafka.reader import TopicReader, place_of
from runvitals.streams.records import Arrival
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
    def __init__(self, view: View, alerts: TopicReader) -> None:
        self.reader = alerts
        self.current_at = time.monotonic()
        """The view holds every verdict that was on the topic at this time."""
        self._view = view
        self._probed_at = self.current_at
        self._read_at_end = sum(alerts.ends.values())

    async def step(self) -> None:
        if records := await self.reader.poll():
            self._view.show(await self._view.in_store(lambda store: _add_verdicts(store, records)))
        read = sum(self.reader.positions.values())
        if read >= self._read_at_end:
            self.current_at = self._probed_at
            # A quiet topic and an absent broker poll alike, so ask where the end is.
            if (now := time.monotonic()) > self._probed_at + _PROBE_INTERVAL_S:
                self._read_at_end = read + await self.reader.lag(_PROBE_TIMEOUT_S)
                self._probed_at = now


class EventCopy:
    """Only the latest `limit` events are kept, since the topic may be far larger than one disk."""

    def __init__(self, view: View, events: TopicReader, limit: int) -> None:
        self.reader = events
        self._view = view
        self._limit = limit
        self._decoder = EventDecoder(len(events.ends))

    async def skip_excess(self) -> None:
        positions, ends = self.reader.positions, self.reader.ends
        unread = {number: end - positions[number] for number, end in ends.items()}
        share = min(1, self._limit / (sum(unread.values()) or 1))
        await self.reader.begin(
            0, {number: end - round(unread[number] * share) for number, end in ends.items()}
        )

    async def step(self) -> None:
        if records := await self.reader.poll():
            self._view.starts.add(await self._view.in_store(lambda store: self._add(store, records)))

    def _add(self, store: Store, records: list[ConsumerRecord]) -> list[Arrival]:
        arrivals = [item for item in self._decoder.decode(records) if isinstance(item, Arrival)]
        store.add_events(arrivals)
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


def _add_verdicts(store: Store, records: list[ConsumerRecord]) -> list[StoredVerdict]:
    added = (
        store.add_verdict(judged, observed_at(record), record.partition, record.offset)
        for record, judged in _readable(records, _judged)
    )
    return [stored for stored in added if stored]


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

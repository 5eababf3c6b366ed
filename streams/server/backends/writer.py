"""Every write to the store goes through here, and is shown once it is committed."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from typing import TypeVar

from runvitals.streams.log import Arrival
from runvitals.streams.log.lateness import Judged
from runvitals.streams.log.mutes import Mute
from runvitals.streams.server.view.view import StoreThread, View
from runvitals.streams.storage.incidents import note_updates
from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.retention import forget_before
from runvitals.streams.storage.store import Store, StoredVerdict
from runvitals.verdicts import IncidentUpdate

T = TypeVar("T")

IDS_REMEMBERED = 200_000
_LONGEST_SWEEP_INTERVAL_S = 300

log = logging.getLogger(__name__)


class Batch:
    """What one transaction adds."""

    def __init__(self, indexer: Indexer) -> None:
        self.indexer, self.store = indexer, indexer.store
        self.verdicts: list[StoredVerdict] = []
        self.arrivals: list[Arrival] = []
        self.agents: list[str | None] = []
        """Of each arrival's run."""

    def note_event(self, arrival: Arrival) -> None:
        """Of one that is no repeat."""
        self.arrivals.append(arrival)
        self.agents.append(self.indexer.note_event(arrival))

    def add_verdict(self, judged: Judged, observed_at: float, partition: int, offset: int) -> None:
        if stored := self.store.add_verdict(judged, observed_at, partition, offset):
            self.indexer.note_verdict(stored)
            self.verdicts.append(stored)


class Writer:
    """The `add_` methods copy what the topics hold. Each may run ahead of the others."""

    def __init__(self, log_id: str, thread: StoreThread, querying: StoreThread) -> None:
        self._thread = thread
        self._indexer = indexer = Indexer(thread.store)
        self.view = View(log_id, thread, querying)
        self._ids, self._older_ids = set[int](), set[int]()
        with indexer.transaction():
            indexer.end_expired_mutes(time.time())

    async def write(self, work: Callable[[Batch], T]) -> T:
        """As one transaction, on the store's thread."""
        batch, view = Batch(self._indexer), self.view

        def transact() -> T:
            with self._indexer.transaction():
                return work(batch)

        result = await self._thread.run(transact)
        view.show(batch.verdicts)
        view.counters.count_verdicts(batch.verdicts)
        view.counters.count_events(batch.arrivals, batch.agents)
        for listener in view.event_listeners:
            listener(batch.arrivals)
        return result

    async def add_verdicts(self, verdicts: Sequence[tuple[Judged, float, int, int]]) -> None:
        """Each with its time, partition and offset."""

        def add(batch: Batch) -> None:
            for verdict in verdicts:
                batch.add_verdict(*verdict)

        await self.write(add)

    async def add_updates(self, updates: Sequence[IncidentUpdate]) -> None:
        await self.write(lambda batch: note_updates(batch.store, updates))

    async def add_events(self, events: Sequence[tuple[Arrival, int]], keep_latest: int) -> None:
        """Each with its offset."""

        def add(batch: Batch) -> None:
            batch.store.add_events((arrival for arrival, _ in events), (offset for _, offset in events))
            batch.store.keep_latest_events(keep_latest)
            for arrival, _ in events:
                if not self._is_resent(arrival):
                    batch.note_event(arrival)

        await self.write(add)

    def _is_resent(self, arrival: Arrival) -> bool:
        """The workers know, but write nothing of an event that they pass over."""
        if not arrival.event.id:
            return False
        if len(self._ids) >= IDS_REMEMBERED:
            self._ids, self._older_ids = set(), self._ids
        key = hash((arrival.event.run_id, arrival.event.id))
        is_known = key in self._ids or key in self._older_ids
        self._ids.add(key)
        return is_known

    async def add_states(self, states: Sequence[tuple[str, bytes | None, int, float]]) -> None:
        """Each has its run's id, the state unless it is forgotten, its last event's offset, and the time."""

        def add(batch: Batch) -> None:
            for state in states:
                batch.store.copy_state(*state)
            batch.indexer.note_new_states(state[0] for state in states)

        await self.write(add)

    async def add_mutes(self, mutes: Sequence[Mute]) -> None:
        await self.write(lambda batch: batch.indexer.set_mutes(mutes, time.time()))
        for listener in self.view.mute_listeners:
            listener(mutes)

    async def keep_house(self, retention_s: float) -> None:
        for second in count(1):
            await asyncio.sleep(1)
            try:
                await self.write(lambda batch: batch.indexer.end_expired_mutes(time.time()))
                if second % math.ceil(min(retention_s, _LONGEST_SWEEP_INTERVAL_S)) == 0:
                    await self._forget_before(time.time() - retention_s)
            except sqlite3.Error as error:
                log.warning("could not delete old history: %s", error)

    async def _forget_before(self, cutoff: float) -> None:
        steps = forget_before(self._indexer, cutoff)
        while await self.write(lambda batch: next(steps, False)):
            pass
        self.view.whole_since = cutoff


@contextmanager
def open_writer(store: Store, log_id: str, for_queries: Store | None = None) -> Iterator[Writer]:
    """`for_queries` is a second connection to the same file."""
    with closing(StoreThread(store)) as writing, closing(StoreThread(for_queries or store)) as querying:
        yield Writer(log_id, writing, querying if for_queries else writing)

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
from runvitals.streams.log.mutes import Mute
from runvitals.streams.server.view.view import StoreThread, View
from runvitals.streams.storage.indexer import Added, Indexer
from runvitals.streams.storage.retention import forget_before
from runvitals.streams.storage.store import PlacedVerdict, Store
from runvitals.verdicts import IncidentUpdate

T = TypeVar("T")

IDS_REMEMBERED = 200_000
_LONGEST_SWEEP_INTERVAL_S = 300

log = logging.getLogger(__name__)


class Writer:
    """The `add_` methods copy what the topics hold. Each may run ahead of the others."""

    def __init__(self, log_id: str, thread: StoreThread, querying: StoreThread) -> None:
        self._thread = thread
        self.indexer = indexer = Indexer(thread.store)
        self.view = View(log_id, thread, querying)
        self._ids, self._older_ids = set[int](), set[int]()
        with indexer.transaction():
            indexer.end_expired_mutes(time.time())

    async def write(self, work: Callable[[Indexer], T]) -> T:
        """As one transaction, on the store's thread."""

        def transact() -> tuple[T, Added]:
            with self.indexer.transaction() as added:
                return work(self.indexer), added

        result, added = await self._thread.run(transact)
        self.view.show(added)
        return result

    async def add_verdicts(self, verdicts: Sequence[PlacedVerdict]) -> None:
        """A repeat is dropped."""

        def add(indexer: Indexer) -> None:
            firsts: dict[str, PlacedVerdict] = {}
            for placed in verdicts:
                if not indexer.store.holds_verdict(change := placed[0].change):
                    firsts.setdefault(change.id, placed)
            indexer.add(list(firsts.values()))

        await self.write(add)

    async def add_updates(self, updates: Sequence[IncidentUpdate]) -> None:
        await self.write(lambda indexer: indexer.add_updates(updates))

    async def add_events(self, events: Sequence[tuple[Arrival, int]], keep_latest: int) -> None:
        """Each with its offset."""

        def add(indexer: Indexer) -> None:
            indexer.store.add_events((arrival for arrival, _ in events), (offset for _, offset in events))
            indexer.store.keep_latest_events(keep_latest)
            indexer.add([arrival for arrival, _ in events if not self._is_resent(arrival)])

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

        def add(indexer: Indexer) -> None:
            for state in states:
                indexer.store.copy_state(*state)
            indexer.note_new_states(state[0] for state in states)

        await self.write(add)

    async def add_mutes(self, mutes: Sequence[Mute]) -> None:
        await self.write(lambda indexer: indexer.set_mutes(mutes, time.time()))
        for listener in self.view.mute_listeners:
            listener(mutes)

    async def keep_house(self, retention_s: float) -> None:
        for second in count(1):
            await asyncio.sleep(1)
            try:
                await self.write(lambda indexer: indexer.end_expired_mutes(time.time()))
                if second % math.ceil(min(retention_s, _LONGEST_SWEEP_INTERVAL_S)) == 0:
                    await self._forget_before(time.time() - retention_s)
            except sqlite3.Error as error:
                log.warning("could not delete old history: %s", error)

    async def _forget_before(self, cutoff: float) -> None:
        steps = forget_before(self.indexer, cutoff, time.time())
        while await self.write(lambda indexer: next(steps, False)):
            pass
        self.view.whole_since = cutoff


@contextmanager
def open_writer(store: Store, log_id: str, for_queries: Store | None = None) -> Iterator[Writer]:
    """`for_queries` is a second connection to the same file."""
    with closing(StoreThread(store)) as writing, closing(StoreThread(for_queries or store)) as querying:
        yield Writer(log_id, writing, querying if for_queries else writing)

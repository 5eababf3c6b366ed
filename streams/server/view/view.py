"""What the API reads: the store, and the index of runs that is kept level with it."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import TypeVar

from runvitals.events import Action, RunStarted
from runvitals.streams.records import Arrival
from runvitals.streams.records.mutes import Mute
from runvitals.streams.server.storage.store import Store, StoredVerdict
from runvitals.streams.server.view.incidents import IncidentIndex
from runvitals.streams.server.view.index import RunIndex
from runvitals.streams.server.view.slow_clocks import SlowClocks
from runvitals.streams.server.view.starts import Starts
from runvitals.streams.server.view.trends import TrendsView
from runvitals.verdicts import Incident

T = TypeVar("T")

READ_BATCH = 1000
_SCAN_BATCH = 5000
_DELETE_BATCH = 5000
_LONGEST_SWEEP_INTERVAL_S = 300

log = logging.getLogger(__name__)


class View:
    def __init__(self, store: Store, log_id: str) -> None:
        self.index = RunIndex()
        self.incidents = IncidentIndex(self.index)
        self.log_id = log_id
        """Names the log of verdicts, so that a cursor into another one is not trusted."""
        self.next_offsets: dict[int, int] = {}
        self.starts = Starts()
        self.slow_clocks = SlowClocks()
        self.trends = TrendsView()
        self.mute_listeners: list[Callable[[Sequence[Mute]], None]] = []
        self.event_listeners: list[Callable[[Sequence[Arrival]], None]] = []
        self.position = 0
        """Of the last verdict shown."""
        self._resolved_mutes: list[Mute] = []
        self._store = store
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")
        self._grew = asyncio.Event()

    async def load(self) -> None:
        self.show_mutes(await self.in_store(Store.mutes))
        self.starts.restore(await self.in_store(Store.last_starts))
        while verdicts := await self.in_store(lambda store: store.verdicts_after(self.position, READ_BATCH)):
            self.show(verdicts)

    async def load_events(self) -> None:
        """What the list takes from stored events. There may be millions, so the server answers meanwhile."""
        span = await self.in_store(Store.event_span)
        for first in span[::_SCAN_BATCH]:
            part = range(first, min(first + _SCAN_BATCH, span.stop))
            starts, tools = await self.in_store(partial(Store.starts_and_tools, span=part))
            self._note(starts)
            for run_id, tool in tools:
                self.index.note_tool(run_id, tool)

    def close(self) -> None:
        self._thread.shutdown()
        self._store.close()

    async def in_store(self, work: Callable[[Store], T]) -> T:
        """Run `work` as one transaction, on the one thread that may touch the store."""

        def transact() -> T:
            with self._store.transaction():
                return work(self._store)

        return await asyncio.get_running_loop().run_in_executor(self._thread, transact)

    def show(self, verdicts: Sequence[StoredVerdict]) -> None:
        """Call with each batch of verdicts once it is stored."""
        if not verdicts:
            return
        self.index.apply(stored for stored in verdicts if not isinstance(stored.change, Incident))
        self.incidents.apply(verdicts)
        self.trends.apply(verdicts)
        self.index.as_of = max(self.index.as_of, *(stored.observed_at for stored in verdicts))
        resolved = [mute for one in verdicts for mute in self.index.mutes.ended_by(one.change, one.late_s)]
        self._resolved_mutes += resolved
        self._end_mutes(resolved)
        self.next_offsets.update((stored.partition, stored.offset + 1) for stored in verdicts)
        self.position = verdicts[-1].position
        self._grew.set()
        self._grew = asyncio.Event()

    def show_events(self, arrivals: Sequence[Arrival]) -> None:
        self.starts.add(arrivals)
        self.slow_clocks.add(arrivals)
        for listener in self.event_listeners:
            listener(arrivals)
        self._note(arrivals)

    def _note(self, arrivals: Sequence[Arrival]) -> None:
        self.trends.note(arrivals)
        for event, observed_at in arrivals:
            if isinstance(event, Action):
                self.index.note_tool(event.run_id, event.tool)
            elif isinstance(event, RunStarted):
                self.index.note_start(event, observed_at)

    def _end_mutes(self, mutes: Sequence[Mute]) -> None:
        for mute in mutes:
            self.index.mutes.discard(mute)
        self.index.regroup(mutes)

    def show_mutes(self, mutes: Sequence[Mute]) -> None:
        for mute in mutes:
            (self.index.mutes.add if mute.until > time.time() else self.index.mutes.discard)(mute)
        self.index.regroup(mutes)
        for listener in self.mute_listeners:
            listener(mutes)

    async def wait_past(self, position: int) -> None:
        while self.position <= position:
            await self._grew.wait()

    async def keep_house(self, retention_s: float) -> None:
        for second in count(1):
            await asyncio.sleep(1)
            self._end_mutes(self.index.mutes.expired(time.time()))
            if second % math.ceil(min(retention_s, _LONGEST_SWEEP_INTERVAL_S)) == 0:
                try:
                    await self._forget_before(time.time() - retention_s)
                except sqlite3.Error as error:
                    log.warning("could not delete old history: %s", error)

    async def _forget_before(self, cutoff: float) -> None:
        """Delete old history, a batch at a time. The current verdicts of a listed run stay."""
        while await self.in_store(lambda store: store.delete_events_before(cutoff, _DELETE_BATCH)):
            pass
        old = [run for run in self.index.runs.values() if run.changed_at < cutoff and run.may_be_forgotten]
        silent = await self.in_store(lambda store: [run for run in old if not store.last_arrival(run.run_id)])
        for run in silent:
            if run.changed_at < cutoff:  # it may have changed while the store was asked
                self.index.remove(run.run_id)
        # Before the resolutions go: they are all that says that these mutes have ended.
        resolved = list(self._resolved_mutes)
        await self.in_store(lambda store: store.delete_mutes_ended(time.time(), resolved))
        del self._resolved_mutes[: len(resolved)]
        self.incidents.forget_before(cutoff)
        self.trends.ledger.forget_before(cutoff, self.index.runs)
        keep = {standing.position for run in self.index.runs.values() for standing in run.standing}
        keep.update(incident.position for incident in self.incidents.open.values())
        while await self.in_store(lambda store: store.delete_verdicts_before(cutoff, keep, _DELETE_BATCH)):
            pass
        await self.in_store(lambda store: store.delete_states_forgotten_before(cutoff))

"""What the API reads: the store, and the index of runs that is kept level with it."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import TypeVar

from runvitals.streams.records.mutes import Mute
from runvitals.streams.server.storage.store import Store, StoredVerdict
from runvitals.streams.server.view.index import RunIndex
from runvitals.streams.server.view.starts import Starts
from runvitals.verdicts import Incident

T = TypeVar("T")

READ_BATCH = 1000
_DELETE_BATCH = 5000
_LONGEST_SWEEP_INTERVAL_S = 300

log = logging.getLogger(__name__)


class View:
    def __init__(self, store: Store, log_id: str) -> None:
        self.index = RunIndex()
        self.log_id = log_id
        """Names the log of verdicts, so that a cursor into another one is not trusted."""
        self.next_offsets: dict[int, int] = {}
        self.starts = Starts()
        self.mute_listeners: list[Callable[[Sequence[Mute]], None]] = []
        self._store = store
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")
        self._position = 0
        self._grew = asyncio.Event()

    async def load(self) -> None:
        self.show_mutes(await self.in_store(Store.mutes))
        self.starts.restore(await self.in_store(Store.last_starts))
        while verdicts := await self.in_store(lambda store: store.verdicts_after(self._position, READ_BATCH)):
            self.show(verdicts)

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
        self.next_offsets.update((stored.partition, stored.offset + 1) for stored in verdicts)
        self._position = verdicts[-1].position
        self._grew.set()
        self._grew = asyncio.Event()

    def show_mutes(self, mutes: Sequence[Mute]) -> None:
        self.index.mute(mutes, time.time())
        for listener in self.mute_listeners:
            listener(mutes)

    async def wait_past(self, position: int) -> None:
        while self._position <= position:
            await self._grew.wait()

    async def keep_house(self, retention_s: float) -> None:
        for second in count(1):
            await asyncio.sleep(1)
            self.index.end_mutes(time.time())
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
        keep = {standing.position for run in self.index.runs.values() for standing in run.standing}
        while await self.in_store(lambda store: store.delete_verdicts_before(cutoff, keep, _DELETE_BATCH)):
            pass
        await self.in_store(lambda store: store.delete_mutes_ended(time.time()))

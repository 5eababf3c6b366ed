"""What the API reads: the store, from threads of its own, and word of what has just been stored."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from runvitals.events import Event
from runvitals.streams.importing.otlp.blindness import IgnoredSpans, advice_for
from runvitals.streams.log import Arrival
from runvitals.streams.log.mutes import Mute
from runvitals.streams.server.view.counters import Counters
from runvitals.streams.storage.indexer import Added
from runvitals.streams.storage.runs import blind_agents
from runvitals.streams.storage.store import Store
from runvitals.verdicts import IncidentUpdate

T = TypeVar("T")

READ_BATCH = 1000
BLIND_SHOWN_FOR_S = 86_400


class StoreThread:
    """One connection to the store, and the one thread that may use it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)

    def close(self) -> None:
        self._executor.shutdown()


class View:
    def __init__(self, log_id: str, writing: StoreThread, querying: StoreThread) -> None:
        self.log_id = log_id
        """Names the log of verdicts, so that a cursor into another one is not trusted."""
        self.position = writing.store.last_position()
        """Of the last verdict shown."""
        self.next_offsets = writing.store.next_offsets()
        self.counters = Counters(writing.store.latest_starts())
        self.ignored_spans = IgnoredSpans()
        self.whole_since = 0.0
        """History from before this may have been deleted."""
        self.incidents_off: str | None = None
        """Why no incident can be known, if none can."""
        self.mute_listeners: list[Callable[[Sequence[Mute]], None]] = []
        self.event_listeners: list[Callable[[Sequence[Arrival]], None]] = []
        self.update_listeners: list[Callable[[Sequence[IncidentUpdate]], None]] = []
        self._writing, self._querying = writing, querying
        self._grew = asyncio.Event()

    async def in_store(self, look_up: Callable[[Store], T]) -> T:
        """For a quick read that must not wait behind a search. Ingest waits for it."""
        return await self._writing.run(lambda: look_up(self._writing.store))

    async def query(self, read: Callable[[Store], T]) -> T:
        """It sees the store as it was at one moment, and ingest goes on meanwhile."""
        store = self._querying.store

        def in_snapshot() -> T:
            with store.db:
                store.db.execute("BEGIN")
                return read(store)

        return await self._querying.run(in_snapshot)

    async def unknown(self, events: Sequence[Event]) -> Sequence[Event]:
        """Leaves out the imported events that are stored already, though the fold may have forgotten them."""
        if not any(event.id[0] == "#" for event in events if event.id):
            return events
        return await self.in_store(lambda store: [one for one in events if not store.holds_numbered(one)])

    async def blind_agents(self) -> list[dict[str, Any]]:
        """Those whose runs cannot be judged or whose spans make no run, each with what would mend that."""
        found = await self.query(partial(blind_agents, since=time.time() - BLIND_SHOWN_FOR_S))
        nothing = {"run_id": None, "unjudged_calls": 0, "ignored_spans": 0}
        agents = {
            one["agent"]: nothing | {"ignored_spans": one["spans"], "advice": one["advice"]}
            for one in self.ignored_spans.report()
        }
        for name, calls, run in found:
            said = {"run_id": run.run_id, "unjudged_calls": calls, "advice": advice_for(run.identity.labels)}
            agents[name] = agents.get(name, nothing) | said
        return [{"agent": name or None, **said} for name, said in agents.items()]

    def show(self, added: Added) -> None:
        """Once it is committed."""
        self.counters.count(added)
        for listener in self.event_listeners:
            listener(added.arrivals)
        for update_listener in self.update_listeners:
            update_listener(added.updates)
        if verdicts := added.verdicts:
            self.next_offsets.update((stored.partition, stored.offset + 1) for stored in verdicts)
            self.position = verdicts[-1].position
            self._grew.set()
            self._grew = asyncio.Event()

    async def wait_past(self, position: int) -> None:
        while self.position <= position:
            await self._grew.wait()

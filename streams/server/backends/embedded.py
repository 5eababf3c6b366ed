"""The whole product in one process."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from runvitals.events import Event
from runvitals.streams.records.mutes import Mute
from runvitals.streams.records.policies import LoggedPolicy
from runvitals.streams.server.backends.backend import BackgroundTask, Health, Problem, Unavailable
from runvitals.streams.server.backends.publishers import publisher_problems
from runvitals.streams.server.backends.stored_fold import Delivery, StoredFold
from runvitals.streams.server.storage.database import claim_folder, open_store
from runvitals.streams.server.storage.store import Store
from runvitals.streams.server.view.view import View
from runvitals.streams.sqlite_files import STORE_FILE, naming_errors
from runvitals.tables.policy import Policy

TIMER_INTERVAL_S = 0.2

log = logging.getLogger(__name__)


class EmbeddedBackend:
    """Requests that come during one turn share the next, and so share its wait for the disk."""

    judging_wait_s = 0.0

    def __init__(self, view: View, stored_fold: StoredFold) -> None:
        self.view = view
        self._stored_fold = stored_fold
        self._waiting: list[Delivery] = []
        self._next_turn: asyncio.Future[str | None] = asyncio.Future()
        """Ends with what went wrong, if anything."""
        self._has_events = asyncio.Event()
        self._turned_at = time.monotonic()
        self._failure: str | None = None

    def background_tasks(self) -> list[BackgroundTask]:
        return [self._take_turns(), self.view.load_events()]

    async def ingest(self, events: Sequence[Event]) -> None:
        await self._deliver(Delivery(events, _wall_clock()))

    async def apply_policy(self, order: LoggedPolicy) -> None:
        await self._deliver(Delivery([], _wall_clock(), order))

    async def policy_in_force(self) -> Policy | None:
        with suppress(Unavailable):
            await self.ingest([])  # the first turn weighs `--policy` against the log
        return await self.view.in_store(lambda store: self._stored_fold.policy)

    async def _deliver(self, delivery: Delivery) -> None:
        self._waiting.append(delivery)
        self._has_events.set()
        if failure := await asyncio.shield(self._next_turn):
            raise Unavailable(failure)

    async def mute(self, mutes: Sequence[Mute]) -> None:
        try:
            await self.view.in_store(lambda store: store.set_mutes(mutes))
        except sqlite3.Error as error:
            raise Unavailable(_cannot_write(error)) from None
        self.view.show_mutes(mutes)

    async def catch_up(self) -> None:
        """This server is the only one."""

    def health(self) -> Health:
        problems = [Problem("store_failing", self._failure)] if self._failure else []
        return Health(
            mode="embedded",
            accepting=self._failure is None,
            view_age_s=time.monotonic() - self._turned_at,
            problems=problems + publisher_problems(self.view.slow_clocks.latest),
        )

    async def _take_turns(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(TIMER_INTERVAL_S):
                    await self._has_events.wait()
            self._has_events.clear()
            deliveries, this_turn = self._waiting, self._next_turn
            self._waiting, self._next_turn = [], asyncio.Future()
            await self._turn(deliveries, _wall_clock())
            this_turn.set_result(self._failure)

    async def _turn(self, deliveries: list[Delivery], until: float) -> None:
        try:
            turn = await self.view.in_store(lambda store: self._stored_fold.turn(deliveries, until))
        except sqlite3.Error as error:
            if self._failure is None:
                log.error(_cannot_write(error))
            self._failure = _cannot_write(error)
            return
        if turn.arrivals or turn.verdicts or await self._can_write():
            self._failure = None
            self._turned_at = time.monotonic()
        self.view.show(turn.verdicts)
        self.view.show_events(turn.arrivals)

    async def _can_write(self) -> bool:
        """An idle turn writes nothing, so it cannot show that a failure is over."""
        if self._failure is not None:
            try:
                await self.view.in_store(Store.try_writing)
            except sqlite3.Error:
                return False
        return True


def _wall_clock() -> float:
    return round(time.time(), 3)


def _cannot_write(error: sqlite3.Error) -> str:
    return f"cannot write to the store: {error}"


@asynccontextmanager
async def open_embedded(data: Path, policy: Policy | None) -> AsyncIterator[EmbeddedBackend]:
    with claim_folder(data), naming_errors(data / STORE_FILE):
        store = Store(open_store(data))
        with closing(View(store, store.id)) as view:
            await view.load()
            yield EmbeddedBackend(view, StoredFold(store, policy, _wall_clock))

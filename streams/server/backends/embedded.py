"""The whole product in one process."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from runvitals.events import Event
from runvitals.streams.log.mutes import Mute
from runvitals.streams.log.policies import LoggedPolicy
from runvitals.streams.server.backends.backend import BackgroundTask, Health, Problem, Unavailable
from runvitals.streams.server.backends.stored_fold import Delivery, StoredFold
from runvitals.streams.server.backends.writer import Writer, open_writer
from runvitals.streams.sqlite_files import STORE_FILE, naming_errors
from runvitals.streams.storage.actions import PersonsAction, add_actions
from runvitals.streams.storage.database import claim_folder, open_store, reading_store
from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.store import Store
from runvitals.tables.policy import Policy

TIMER_INTERVAL_S = 0.2

log = logging.getLogger(__name__)


class EmbeddedBackend:
    """Requests that come during one turn share the next, and so share its wait for the disk."""

    judging_wait_s = 0.0

    def __init__(self, writer: Writer, stored_fold: StoredFold) -> None:
        self.writer, self.view = writer, writer.view
        self._stored_fold = stored_fold
        self._waiting: list[Delivery] = []
        self._next_turn: asyncio.Future[str | None] = asyncio.Future()
        """Ends with what went wrong, if anything."""
        self._has_events = asyncio.Event()
        self._turned_at = time.monotonic()
        self._failure: str | None = None

    def background_tasks(self) -> list[BackgroundTask]:
        return [self._take_turns()]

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
        await _stored(self.writer.add_mutes(mutes))

    async def record(self, actions: Sequence[PersonsAction]) -> None:
        await _stored(self.writer.write(lambda indexer: add_actions(indexer.store, actions)))

    async def catch_up(self) -> None:
        """This server is the only one."""

    def health(self) -> Health:
        problems = [Problem("store_failing", self._failure)] if self._failure else []
        return Health(
            mode="embedded",
            accepting=self._failure is None,
            view_age_s=time.monotonic() - self._turned_at,
            problems=problems,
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
        def turn(indexer: Indexer) -> None:
            self._stored_fold.turn(deliveries, until)
            if self._failure:  # an idle turn writes nothing, so it would not show that the failure is over
                indexer.store.try_writing()

        try:
            await self.writer.write(turn)
        except sqlite3.Error as error:
            if self._failure is None:
                log.error(_cannot_write(error))
            self._failure = _cannot_write(error)
        else:
            self._failure, self._turned_at = None, time.monotonic()
        self._stored_fold.settle(_wall_clock(), is_stored=self._failure is None)


async def _stored(writing: Awaitable[None]) -> None:
    try:
        await writing
    except sqlite3.Error as error:
        raise Unavailable(_cannot_write(error)) from None


def _wall_clock() -> float:
    return round(time.time(), 3)


def _cannot_write(error: sqlite3.Error) -> str:
    return f"cannot write to the store: {error}"


@asynccontextmanager
async def open_embedded(data: Path, policy: Policy | None) -> AsyncIterator[EmbeddedBackend]:
    with (
        claim_folder(data),
        naming_errors(data / STORE_FILE),
        closing(open_store(data)) as db,
        reading_store(data) as for_queries,
    ):
        store = Store(db)
        with open_writer(store, store.id, Store(for_queries)) as writer:
            yield EmbeddedBackend(writer, StoredFold(writer.indexer, policy))

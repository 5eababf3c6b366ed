"""The notifier, as `runvitals notify` and `runvitals serve` both run it."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.streams.notify import log
from runvitals.streams.notify.delivery_kinds import delivery_for
from runvitals.streams.notify.dispatch import CHANGES_PER_TRANSACTION, Dispatcher
from runvitals.streams.notify.metrics import notifier_metrics
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes import Routes
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import Mute

UPKEEP_S = 0.5
EXPIRY_SWEEP_S = 3600


class ReceiverStatus(Struct):
    name: str
    kind: str
    pending: int
    failing_since: float | None
    last_error: str | None


class Notifier(Collector):
    """Use it on one event loop: feed it with `accept` and `mute` while `run` runs."""

    def __init__(self, routes: Routes, path: Path, registry: CollectorRegistry | None = None) -> None:
        self._outbox = Outbox(path, time.time())
        with self._outbox.transaction():
            for name, count in self._outbox.keep_only(routes.receiver).items():
                log.warning("%s: no longer in the routes, so what waited for it (%d) is dropped", name, count)
        self._dispatcher = Dispatcher(routes, self._outbox, time.time())
        self._deliveries = [delivery_for(name, routes, self._outbox) for name in routes.receiver]
        self._new_mutes: list[Mute] = []
        if registry is not None:
            registry.register(self)

    def close(self) -> None:
        self._outbox.close()

    @property
    def store_error(self) -> str | None:
        """Why the outbox cannot be written. Meanwhile `accept` waits."""
        return self._outbox.error

    def positions(self) -> dict[str, int]:
        """For each source of verdicts, the last position given to `accept`."""
        return self._outbox.positions()

    async def accept(self, changes: Sequence[Judged], positions: Mapping[str, int]) -> None:
        for start in range(0, len(changes) or 1, CHANGES_PER_TRANSACTION):
            end = start + CHANGES_PER_TRANSACTION
            reached = positions if end >= len(changes) else {}
            await self._write(partial(self._dispatcher.accept, changes[start:end], reached))

    def mute(self, mutes: Iterable[Mute]) -> None:
        """Mutes are not stored here: after a start, give all of them at once before the first verdict."""
        mutes = list(mutes)
        self._dispatcher.muting.learn(mutes)
        self._new_mutes += mutes
        with suppress(sqlite3.OperationalError):  # `run` tries again
            self._enforce_mutes()

    async def run(self) -> None:
        """Deliver until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for delivery in self._deliveries:
                tasks.create_task(delivery.run())
            while True:
                await self._write(self._dispatcher.expire_forgotten)
                sweep_at = time.monotonic() + EXPIRY_SWEEP_S
                while time.monotonic() < sweep_at:
                    await self._outbox.write(self._enforce_mutes)
                    if not await self._write(self._dispatcher.release_held):
                        await asyncio.sleep(UPKEEP_S)

    def status(self) -> list[ReceiverStatus]:
        return [
            ReceiverStatus(
                delivery.name,
                delivery.receiver.kind,
                self._outbox.backlog(delivery.name)[0],
                delivery.failing_since,
                delivery.last_error,
            )
            for delivery in self._deliveries
        ]

    def collect(self) -> Iterator[Metric]:
        return notifier_metrics(self._deliveries, self._outbox, self._dispatcher.suppressed)

    async def _write(self, step: Callable[[float], object]) -> object:
        written = self._outbox.db.total_changes
        result = await self._outbox.write(lambda: step(time.time()))
        if self._outbox.db.total_changes > written:
            self._wake()
        await asyncio.sleep(0)
        return result

    def _enforce_mutes(self) -> None:
        if self._new_mutes:
            with self._outbox.transaction():
                self._dispatcher.muting.enforce(self._new_mutes, time.time())
            self._new_mutes = []
            self._wake()

    def _wake(self) -> None:
        for delivery in self._deliveries:
            delivery.work.set()

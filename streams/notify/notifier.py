"""The notifier, as `runvitals notify` and `runvitals serve` both run it."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.streams.notify import log
from runvitals.streams.notify.delivery import ReceiverDelivery
from runvitals.streams.notify.dispatch import Dispatcher
from runvitals.streams.notify.metrics import notifier_metrics
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes import Routes
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import Mute

CHANGES_PER_TRANSACTION = 500  # the store is written on the event loop, so only for a moment
UPKEEP_S = 1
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
        self._deliveries = [ReceiverDelivery(name, routes, self._outbox) for name in routes.receiver]
        if registry is not None:
            registry.register(self)

    def close(self) -> None:
        self._outbox.close()

    def positions(self) -> dict[str, int]:
        """For each source of verdicts, the last position given to `accept`."""
        return self._outbox.positions()

    async def accept(self, changes: Sequence[Judged], positions: Mapping[str, int]) -> None:
        for start in range(0, len(changes) or 1, CHANGES_PER_TRANSACTION):
            end = start + CHANGES_PER_TRANSACTION
            self._dispatcher.accept(changes[start:end], positions if end >= len(changes) else {}, time.time())
            self._wake()
            await asyncio.sleep(0)

    def mute(self, mutes: Iterable[Mute]) -> None:
        """Mutes are not stored here: after a start, give all of them before the first verdict."""
        self._dispatcher.mute(mutes, time.time())
        self._wake()

    async def run(self) -> None:
        """Deliver until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for delivery in self._deliveries:
                tasks.create_task(delivery.run())
            while True:
                self._dispatcher.expire_forgotten(time.time())
                for _ in range(EXPIRY_SWEEP_S // UPKEEP_S):
                    await asyncio.sleep(UPKEEP_S)
                    self._dispatcher.release_held(time.time())
                    self._wake()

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

    def _wake(self) -> None:
        for delivery in self._deliveries:
            delivery.work.set()

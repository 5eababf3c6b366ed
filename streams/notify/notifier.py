"""The notifier, as `runvitals notify` and `runvitals serve` both run it."""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.streams.log.lateness import Judged
from runvitals.streams.log.mutes import Mute
from runvitals.streams.metrics import counter, gauge
from runvitals.streams.notify import log
from runvitals.streams.notify.delivery import NotDelivered, ReceiverDelivery, ReceiverStatus
from runvitals.streams.notify.dispatch import CHANGES_PER_TRANSACTION, Dispatcher
from runvitals.streams.notify.notices import Message, Notice
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.receivers import OWN_DELIVERIES
from runvitals.streams.notify.routes import Routes
from runvitals.times import format_time
from runvitals.verdicts import IncidentUpdate, VerdictChange

T = TypeVar("T")

UPKEEP_S = 0.5
EXPIRY_SWEEP_S = 3600
MAX_WAITING_UPDATES = 10_000
_OUTCOMES = {"delivered": "Notices delivered", "failures": "Requests failed", "dropped": "Notices given up"}


class Notifier(Collector):
    """Use it on one event loop: feed it with `accept` and `mute` while `run` runs."""

    def __init__(self, routes: Routes, path: Path, registry: CollectorRegistry | None = None) -> None:
        self._outbox = Outbox(path, time.time())
        with self._outbox.db:
            for name, count in self._outbox.keep_only(routes.receiver).items():
                log.warning("%s: no longer in the routes, so what waited for it (%d) is dropped", name, count)
        self._dispatcher = Dispatcher(routes, self._outbox, time.time())
        self._deliveries = [
            OWN_DELIVERIES.get(receiver.kind, ReceiverDelivery)(name, routes, self._outbox)
            for name, receiver in routes.receiver.items()
        ]
        self._new_mutes: list[Mute] = []
        self._updates: list[IncidentUpdate] = []
        if registry is not None:
            registry.register(self)

    def close(self) -> None:
        self._outbox.db.close()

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
        for mute in mutes:
            self._dispatcher.mutes.add(mute)
            self._new_mutes.append(mute)
        with suppress(sqlite3.OperationalError):  # `run` tries again
            self._enforce_mutes()

    def hear_of_members(self, updates: Sequence[IncidentUpdate]) -> None:
        """They are not stored here, and may be given again."""
        self._updates += (update for update in updates if update.check == "tool" and update.names)
        del self._updates[:-MAX_WAITING_UPDATES]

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
                    updates, self._updates = self._updates, []
                    unknown = await self._write(partial(self._dispatcher.reach_teams, updates))
                    self._updates[:0] = unknown
                    if not await self._write(self._dispatcher.release_held):
                        await asyncio.sleep(UPKEEP_S)

    def status(self) -> list[ReceiverStatus]:
        return [delivery.status() for delivery in self._deliveries]

    def collect(self) -> Iterator[Metric]:
        now, deliveries = time.time(), self._deliveries
        backlogs = {each.name: self._outbox.backlog(each.name) for each in deliveries}
        pending = {name: count for name, (count, _) in backlogs.items()}
        ages = {name: now - (oldest or now) for name, (_, oldest) in backlogs.items()}
        failing = {each.name: each.failing_since is not None for each in deliveries}
        yield gauge("notify_pending", "Notices not yet delivered", pending, "receiver")
        yield gauge("notify_oldest_pending_seconds", "Age of the oldest of them", ages, "receiver")
        yield gauge("notify_failing", "1 if the last request failed", failing, "receiver")
        for name, text in _OUTCOMES.items():
            totals = {each.name: each.outcomes[name] for each in deliveries}
            yield counter(f"notify_{name}", text, totals, "receiver")
        yield counter("notify_suppressed", "Verdicts not told at once", self._dispatcher.suppressed, "reason")
        yield gauge("notify_store_failing", "1 while the outbox cannot be written", bool(self.store_error))

    async def _write(self, step: Callable[[float], T]) -> T:
        written = self._outbox.db.total_changes
        result = await self._outbox.write(lambda: step(time.time()))
        if self._outbox.db.total_changes > written:
            self._wake()
        await asyncio.sleep(0)
        return result

    def _enforce_mutes(self) -> None:
        if self._new_mutes:
            with self._outbox.db:
                self._dispatcher.enforce(self._new_mutes, time.time())
            self._new_mutes = []
            self._wake()

    def _wake(self) -> None:
        for delivery in self._deliveries:
            delivery.work.set()


async def send_test(routes: Routes, name: str) -> str | None:
    """One made-up verdict, straight to the receiver. Returns why it was not delivered, if it was not."""
    now, test_id = time.time(), secrets.token_hex(8)
    change = VerdictChange(
        id=test_id,
        run_id=f"test-{test_id[:6]}",
        seq=1,
        at=format_time(now),
        check="loop",
        subject=None,
        previous=None,
        to="test",
        severity="warning",
        run_severity="warning",
        agent="runvitals",
        task_class=None,
        parent_run_id=None,
        trace_id=None,
        labels={},
        reason=f"this is a test of the receiver {name}",
        next_action="Nothing to do.",
        evidence={},
        policy="none",
    )
    message = Message(f"msg_{test_id}", [Notice("test", change, None, now)])
    try:
        await routes.receiver[name].send(routes, message)
    except NotDelivered as failure:
        return str(failure)
    return None

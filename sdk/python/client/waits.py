"""How a run accounts for its time: leases for waits on purpose, and stages that must fit its deadline."""

import math
import threading
from types import TracebackType
from typing import Any, Self
from weakref import WeakSet

from runvitals import events
from runvitals.client.channel import Reporter, unique_id
from runvitals.client.values import Duration, as_id, as_number
from runvitals.errors import RunvitalsError
from runvitals.events import CancelAcknowledged, CancelRequested
from runvitals.times import format_duration

SHORTEST_CHILDREN_LEASE_S = 600


class Lease:
    """Made by `Run.approval` and `Run.waiting`. As a context manager it is released at the end."""

    def __init__(
        self, reporter: Reporter, lease_id: str | None, timeout_s: Duration | None, **fields: Any
    ) -> None:
        self.id = as_id(lease_id) or unique_id()
        self._reporter = reporter
        self._fields = fields
        self._released = False
        self.renew(timeout_s)

    def renew(self, timeout_s: Duration | None) -> None:
        """Move the expiry to `timeout_s` from now. The policy limits renewals with no progress between."""
        if not self._released:
            seconds = as_number(timeout_s)
            expires_at = None if seconds is None else self._reporter.now() + seconds
            self._reporter.emit(events.Lease, lease_id=self.id, expires_at=expires_at, **self._fields)

    def release(self) -> None:
        if not self._released:
            self._released = True
            self._reporter.emit(events.LeaseReleased, lease_id=self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.release()


class ChildrenLease:
    """One lease for as long as a parent has any live child, however many there are.

    It is short and often replaced, so that it lapses soon after the parent's process dies.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._timeout_s = max(SHORTEST_CHILDREN_LEASE_S, 4 * reporter.channel.heartbeat_s)
        self._lock = threading.RLock()
        self._children: WeakSet[object] = WeakSet()
        self._lease: Lease | None = None
        self._replace_at = 0.0
        self._ended = False

    def note(self, child: object, living: bool) -> None:
        with self._lock:
            (self._children.add if living else self._children.discard)(child)
            self.keep_up()

    def keep_up(self) -> None:
        with self._lock:
            held = self._lease
            if self._ended or (held and self._children and self._reporter.now() < self._replace_at):
                return
            self._lease = self._take() if self._children else None
            if held:
                held.release()

    def end(self) -> None:
        """A final stop ends every lease without a word."""
        self._ended = True

    def _take(self) -> Lease:
        self._replace_at = self._reporter.now() + self._timeout_s / 2
        # Renewals are limited, but new leases of one batch count once.
        return Lease(
            self._reporter, None, self._timeout_s, kind="dependency", owner="child runs", batch="children"
        )


class OutOfTime(RunvitalsError, TimeoutError):
    """A stage could not fit in the run's budget, or was cancelled when that ran out."""


class Stage:
    """Made by `Run.stage`. Entering raises `OutOfTime` if the stage cannot fit.

    With `async with`, the block is also cancelled when the budget runs out. Blocking code cannot be
    interrupted, so it passes `timeout_s` on to whatever it calls.
    """

    def __init__(self, reporter: Reporter, name: str, needs_s: float, finish_by: float) -> None:
        self._reporter = reporter
        self._name = name
        self._needs_s = needs_s
        self._finish_by = finish_by
        self._cancelled = False

    @property
    def timeout_s(self) -> float | None:
        """What is left now, less the margin. None if the run has no deadline."""
        return None if self._finish_by == math.inf else max(0.0, self._finish_by - self._reporter.now())

    def __enter__(self) -> Self:
        left_s = self.timeout_s
        if left_s is not None and (left_s == 0 or left_s < self._needs_s):
            needs = f"needs {format_duration(self._needs_s)}" if self._needs_s else "cannot start"
            raise OutOfTime(f"{self._name} {needs}, and the run has {format_duration(left_s)} left")
        return self

    def __exit__(self, *ending: object) -> None:
        pass

    async def __aenter__(self) -> Self:
        import asyncio  # Slow to import, and a caller that awaits has it already.

        self.__enter__()
        self._timeout = await asyncio.timeout(None).__aenter__()
        left_s = self.timeout_s
        self._timer = None if left_s is None else asyncio.get_running_loop().call_later(left_s, self._cancel)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._timer:
            self._timer.cancel()
        if self._cancelled:
            self._reporter.emit(CancelAcknowledged, target=self._name)
        try:
            await self._timeout.__aexit__(kind, error, trace)
        except TimeoutError:
            raise OutOfTime(f"{self._name} was cancelled, as the run's time is up") from error

    def _cancel(self) -> None:
        self._cancelled = True
        self._reporter.emit(CancelRequested, target=self._name)
        self._timeout.reschedule(0)

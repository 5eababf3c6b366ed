"""What one client's runs share: the way out, the clock, the digester and the heartbeat."""

import os
import time
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakValueDictionary

from runvitals.client import process
from runvitals.client.clock import Clock
from runvitals.client.containment import contained, log_failure
from runvitals.client.values import Recent
from runvitals.digests import Digester
from runvitals.events import Event
from runvitals.messages.usage import load_prices

MAX_PAUSED_RUNS = 10_000


class Outlet(Protocol):
    @property
    def dropped(self) -> int: ...

    def put(self, event: Event) -> None: ...

    def flush(self, timeout_s: float) -> bool: ...

    def close(self, timeout_s: float) -> bool: ...


class LivingRun(Protocol):
    def stop(self, cause: Any, *, detail: str | None) -> None: ...

    def _pulse(self) -> None: ...


# Collecting these in a forked child would close connections that the parent still uses.
_inherited: list[Outlet] = []


class Channel:
    def __init__(
        self,
        open_outlet: Callable[["Channel"], Outlet],
        clock: Clock,
        digester: Digester,
        heartbeat_s: float,
        exit_flush_s: float,
    ) -> None:
        self.clock = clock
        self.digester = digester
        self.heartbeat_s = heartbeat_s
        # Weak, so that a run which its owner lost without a stop falls silent, and is noticed.
        self.living: WeakValueDictionary[int, LivingRun] = WeakValueDictionary()
        self.paused_checks = Recent[str, Callable[[], object]](MAX_PAUSED_RUNS)
        self.needs_prices = False
        self._exit_flush_s = exit_flush_s
        self._open_outlet = open_outlet
        self._used = False
        self.outlet = open_outlet(self)
        process.register(self)

    def put(self, event: Event) -> None:
        try:
            if not self._used:
                self._used = True
                process.watch_for_exit(os.getpid())
            self.outlet.put(event)
        except Exception as error:
            log_failure("queueing an event", error)

    def pulse(self) -> bool:
        """Returns whether any run lives."""
        runs = [run for reference in self.living.valuerefs() if (run := reference())]
        for run in runs:
            run._pulse()
        return bool(runs)

    @contained
    def after_fork(self) -> None:
        """The parent keeps its queue, and goes on sending its runs' heartbeats."""
        _inherited.append(self.outlet)
        self.living.clear()
        self._used = False
        self.outlet = self._open_outlet(self)

    @contained
    def before_exit(self, killed_by: str | None) -> None:
        for reference in reversed(self.living.valuerefs()) if killed_by else ():  # children first
            if run := reference():
                run.stop("aborted", detail=killed_by)
        if self.needs_prices and not self.outlet.flush(0):
            load_prices()  # Or that would use up the time for the flush.

    @contained
    def at_exit(self, began_at: float) -> None:
        self.outlet.close(max(0, began_at + self._exit_flush_s - time.monotonic()))


class Reporter:
    """One run's voice on a channel."""

    def __init__(self, channel: Channel, run_id: str) -> None:
        self.channel = channel
        self.run_id = run_id
        self.now = channel.clock.now
        self.digester = channel.digester
        self.put: Callable[[Event], None] = channel.put

    def show_to(self, onlooker: Callable[[Event], None]) -> None:
        """It sees each of the run's events before that is queued."""
        send = self.put

        def put(event: Event) -> None:
            onlooker(event)
            send(event)

        self.put = put

    def emit(self, kind: type[Event], /, **fields: Any) -> None:
        """A tool call's two events skip this, as passing the fields on costs more than building them."""
        self.put(kind(run_id=self.run_id, ts=self.now(), **fields))

    def digest(self, value: object) -> str | None:
        return None if value is None else self.digester.digest(value)

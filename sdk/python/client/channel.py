"""What one client's runs share, and what a fork, an exit and SIGTERM mean for that."""

import atexit
import itertools
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

from runvitals.client.clock import Clock
from runvitals.client.containment import contained, log_failure
from runvitals.client.values import Recent
from runvitals.digests import Digester
from runvitals.events import Access, Event, Order
from runvitals.messages.usage import load_prices

MAX_REMEMBERED = 10_000


class Outlet(Protocol):
    @property
    def dropped(self) -> int: ...

    def put(self, event: Event) -> None: ...

    def flush(self, timeout_s: float) -> bool: ...

    def close(self, timeout_s: float) -> bool: ...


class LivingRun(Protocol):
    """What the layers under `Run` ask of one."""

    id: str

    @property
    def remaining_s(self) -> float: ...

    def stop(self, cause: Any, *, detail: str | None) -> None: ...

    def _pulse(self) -> None: ...

    def _receive(self, order: Order) -> None: ...


# Collecting these in a forked child would close connections that the parent still uses.
_inherited: list[Outlet] = []
_channels: WeakSet["Channel"] = WeakSet()
_prefix = os.urandom(5).hex()
_counter = itertools.count()

CURRENT: ContextVar[LivingRun | None] = ContextVar("runvitals.run", default=None)
"""The run whose work is executing here."""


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
        self.paused_checks = Recent[str, Callable[[], object]](MAX_REMEMBERED)
        # By agent and tool, what a decorator declared inside a framework's call, for the calls that follow.
        self.declared_access = Recent[tuple[str | None, str], Access](MAX_REMEMBERED)
        self.needs_prices = False
        self._exit_flush_s = exit_flush_s
        self._open_outlet = open_outlet
        self._used = False
        self.outlet = open_outlet(self)
        _channels.add(self)

    def put(self, event: Event) -> None:
        try:
            if not self._used:
                self._used = True
                _watch_for_exit(os.getpid())
            self.outlet.put(event)
        except Exception as error:
            log_failure("queueing an event", error)

    def pulse(self) -> bool:
        """Returns whether any run lives."""
        runs = self._living_runs()
        for run in runs:
            run._pulse()
        return bool(runs)

    @contained
    def pass_on(self, order: Order) -> None:
        for run in self._living_runs():
            if run.id == order.run_id:
                run._receive(order)

    def _living_runs(self) -> list[LivingRun]:
        return [run for reference in self.living.valuerefs() if (run := reference())]

    @contained
    def after_fork(self) -> None:
        """The parent keeps its queue, and goes on sending its runs' heartbeats."""
        _inherited.append(self.outlet)
        self.living.clear()
        self._used = False
        self.outlet = self._open_outlet(self)

    @contained
    def before_exit(self, killed_by: str | None) -> None:
        for run in reversed(self._living_runs()) if killed_by else ():  # children first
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


def unique_id() -> str:
    return f"{_prefix}{next(_counter):x}"


@cache
def _watch_for_exit(pid: int) -> None:
    """A forked multiprocessing worker skips `atexit`, and begins by forgetting its parent's finalizers."""
    util = sys.modules.get("multiprocessing.util")
    if util and sys.modules["multiprocessing"].parent_process():
        util.Finalize(None, _at_exit, exitpriority=0)


def _after_fork() -> None:
    global _prefix
    _prefix = os.urandom(5).hex()
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:  # A child that reports nothing should die at once.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for channel in list(_channels):
        channel.after_fork()


def catch_sigterm() -> None:
    """Only where it would end the process with no word. A program's own handler is left in charge."""
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        with suppress(ValueError):  # This is not the main thread.
            signal.signal(signal.SIGTERM, _on_sigterm)


def _on_sigterm(number: int, frame: object) -> None:
    if signal.getsignal(number) is not _on_sigterm:  # A later handler passes it on, and decides what follows.
        return
    signal.signal(number, signal.SIG_DFL)
    try:
        _at_exit("SIGTERM")
    finally:
        signal.raise_signal(number)
        os._exit(128 + number)  # A container's first process outlives the signal, but its runs have stopped.


def _at_exit(killed_by: str | None = None) -> None:
    for channel in list(_channels):
        channel.before_exit(killed_by)
    began_at = time.monotonic()
    for channel in list(_channels):
        channel.at_exit(began_at)


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

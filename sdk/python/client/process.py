"""What a fork, an exit and SIGTERM mean for the process's clients."""

import atexit
import itertools
import os
import signal
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Protocol
from weakref import WeakSet


class FollowsProcess(Protocol):
    def after_fork(self) -> None: ...

    def before_exit(self, killed_by: str | None) -> None: ...

    def at_exit(self, began_at: float) -> None: ...


_residents: WeakSet[FollowsProcess] = WeakSet()
_prefix = os.urandom(5).hex()
_counter = itertools.count()


def unique_id() -> str:
    return f"{_prefix}{next(_counter):x}"


def register(resident: FollowsProcess) -> None:
    _residents.add(resident)


@cache
def watch_for_exit(pid: int) -> None:
    """A forked multiprocessing worker skips `atexit`, and begins by forgetting its parent's finalizers."""
    util = sys.modules.get("multiprocessing.util")
    if util and sys.modules["multiprocessing"].parent_process():
        util.Finalize(None, _at_exit, exitpriority=0)


def _after_fork() -> None:
    global _prefix
    _prefix = os.urandom(5).hex()
    for resident in list(_residents):
        resident.after_fork()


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
    for resident in list(_residents):
        resident.before_exit(killed_by)
    began_at = time.monotonic()
    for resident in list(_residents):
        resident.at_exit(began_at)


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""What a fork and an exit mean for the process's clients."""

import atexit
import itertools
import os
import sys
import time
from functools import cache
from typing import Protocol
from weakref import WeakSet


class FollowsProcess(Protocol):
    def after_fork(self) -> None: ...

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


def _at_exit() -> None:
    began_at = time.monotonic()
    for resident in list(_residents):
        resident.at_exit(began_at)


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

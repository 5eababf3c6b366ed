"""Keeps the monitor's troubles out of the agent."""

import logging
import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from runvitals.errors import RunvitalsError

log = logging.getLogger("runvitals")

P = ParamSpec("P")
T = TypeVar("T")

REPEAT_AFTER_S = 60.0
_logged_at: dict[tuple[str, type], float] = {}


def contained(function: Callable[P, T]) -> Callable[P, T | None]:
    """Log an exception and return None. Ctrl-C and task cancellation still pass."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            log_failure(getattr(function, "__qualname__", "a callback"), error)
            return None

    return guarded


def log_failure(what: str, error: Exception) -> None:
    """An exception's text may be content, and logs get shipped, so it shows only at DEBUG."""
    now = time.monotonic()
    if now - _logged_at.get((what, type(error)), -REPEAT_AFTER_S) < REPEAT_AFTER_S:
        return
    _logged_at[what, type(error)] = now
    details = error if log.isEnabledFor(logging.DEBUG) else None
    named = f"an error ({error})" if type(error) is RunvitalsError else type(error).__name__
    log.error("runvitals: %s raised %s; the agent goes on", what, named, exc_info=details)

"""Counts dropped events, and logs them without flooding the log."""

import time

from runvitals.client.containment import log
from runvitals.events import Event

REPORT_INTERVAL_S = 60.0


class Losses:
    def __init__(self) -> None:
        self.total = 0
        self.cause = "the destination is slow"
        self._reported = 0
        self._next_report = 0.0

    def add(self, count: int, cause: str) -> None:
        if count:
            self.total += count
            self.cause = cause

    def report(self, *, final: bool = False) -> None:
        unreported = self.total - self._reported
        if unreported and (final or time.monotonic() >= self._next_report):
            self._reported += unreported
            self._next_report = time.monotonic() + REPORT_INTERVAL_S
            log.warning("runvitals: dropped %d event(s): %s", unreported, self.cause)


class Unsent:
    """Stands in for the sender of a client that was told to send nothing."""

    dropped = 0

    def put(self, event: Event) -> None:
        pass

    def flush(self, timeout_s: float) -> bool:
        return True

    close = flush


class Nowhere:
    """Stands in for the sender where the settings are unusable, and drops every event."""

    def __init__(self, cause: str) -> None:
        self._cause = cause
        self._losses = Losses()

    @property
    def dropped(self) -> int:
        return self._losses.total

    def put(self, event: Event) -> None:
        self._losses.add(1, self._cause)

    def flush(self, timeout_s: float) -> bool:
        return not self._losses.total

    def close(self, timeout_s: float) -> bool:
        self._losses.report(final=True)
        return self.flush(timeout_s)

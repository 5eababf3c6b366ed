"""Finds agents whose clocks are far behind. Their runs pass for history, and so notify nobody."""

from collections.abc import Iterable
from typing import NamedTuple

from runvitals.events import RunStarted
from runvitals.streams.records import Arrival
from runvitals.tables.across.signalling import LATE_S
from runvitals.tables.across.watch import keep_latest
from runvitals.tables.slow_clock import JITTER_S

MAX_FOLLOWED = 1000
_STEADY_S = 1


class Lag(NamedTuple):
    run_id: str
    observed_at: float
    behind_s: float


class SlowClocks:
    """A slow clock keeps one lag while time goes by. Published history does not: it comes in a rush."""

    def __init__(self) -> None:
        self.latest: Lag | None = None
        self._first: dict[str, Lag] = {}

    def add(self, arrivals: Iterable[Arrival]) -> None:
        for event, observed_at in arrivals:
            if event.ts and observed_at - event.ts > LATE_S:
                lag = Lag(event.run_id, observed_at, observed_at - event.ts)
                self._follow(f"run {event.run_id}", lag)
                if isinstance(event, RunStarted) and event.agent:  # a short run may come in one batch
                    self._follow(f"agent {event.agent}", lag)

    def _follow(self, key: str, lag: Lag) -> None:
        first = self._first.get(key, lag)
        passed_s, drift_s = lag.observed_at - first.observed_at, abs(lag.behind_s - first.behind_s)
        if first is lag or drift_s > min(JITTER_S, max(passed_s, _STEADY_S) / 2):
            keep_latest(self._first, key, lag, MAX_FOLLOWED)
        elif passed_s >= _STEADY_S:
            self.latest = lag

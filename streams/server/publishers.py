"""Mistakes of those who publish, which no answer to a request can tell them of."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runvitals.digests.digester import PUBLIC_KEY, Digester
from runvitals.digests.sealing import key_of
from runvitals.events import Action, RunStarted
from runvitals.streams.log import Arrival
from runvitals.streams.server.backends.backend import Problem
from runvitals.tables.across.signalling import LATE_S
from runvitals.tables.compact import keep_latest
from runvitals.tables.slow_clock import JITTER_S
from runvitals.times import format_duration

SHOWN_FOR_S = 600
MAX_FOLLOWED = 1000
_STEADY_S = 1
_AGENTS_KEY = re.compile(r"v\d+\.([0-9a-f]{8})")
_PUBLIC = Digester(PUBLIC_KEY).normalizer.partition(".")[2]


class Lag(NamedTuple):
    run_id: str
    observed_at: float
    behind_s: float


class SlowClocks:
    """A slow clock keeps one lag while time goes by. Published history does not: it comes in a rush."""

    def __init__(self) -> None:
        self._latest: Lag | None = None
        self._first: dict[str, Lag] = {}

    def add(self, arrivals: Sequence[Arrival]) -> None:
        for event, observed_at in arrivals:
            if event.ts and observed_at - event.ts > LATE_S:
                lag = Lag(event.run_id, observed_at, observed_at - event.ts)
                self._follow(f"run {event.run_id}", lag)
                if isinstance(event, RunStarted) and event.agent:  # a short run may come in one batch
                    self._follow(f"agent {event.agent}", lag)

    def problems(self) -> Iterator[Problem]:
        if (slow := self._latest) and slow.observed_at > time.time() - SHOWN_FOR_S:
            yield Problem(
                "clock_behind",
                f"the clock of the run {slow.run_id} is {format_duration(round(slow.behind_s))} behind, so "
                "such runs pass for history and notify nobody; set that agent's clock, and send ts in UTC",
            )

    def _follow(self, key: str, lag: Lag) -> None:
        first = self._first.get(key, lag)
        passed_s, drift_s = lag.observed_at - first.observed_at, abs(lag.behind_s - first.behind_s)
        if first is lag or drift_s > min(JITTER_S, max(passed_s, _STEADY_S) / 2):
            keep_latest(self._first, key, lag, MAX_FOLLOWED)
        elif passed_s >= _STEADY_S:
            self._latest = lag


class DigestKeys:
    """Digests under different keys are never compared, so what spans their runs goes unseen."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, float]] = {}
        """A run and its time, by `OWN@SEAL`: the agent's own key, if it says, and the one that sealed."""

    def add(self, arrivals: Sequence[Arrival]) -> None:
        kinds = {
            (event.normalizer, event.signature[16:]): (event, observed_at)
            for event, observed_at in arrivals
            if isinstance(event, Action) and event.signature
        }
        for event, observed_at in kinds.values():
            own = _AGENTS_KEY.match(event.normalizer or "")
            keys = f"{own[1] if own else ''}@{key_of(event.signature or '')}"
            keep_latest(self._latest, keys, (event.run_id, observed_at), MAX_FOLLOWED)

    def problems(self) -> Iterator[Problem]:
        since = time.time() - SHOWN_FOR_S
        runs = {keys: run_id for keys, (run_id, observed_at) in self._latest.items() if observed_at > since}
        by_own_key = {own: run_id for keys, run_id in runs.items() if (own := keys.partition("@")[0])}
        by_seal = {keys.partition("@")[2]: run_id for keys, run_id in runs.items()}
        if len(by_own_key) > 1 or len(by_seal) > 1:
            one, other, *_ = (by_own_key if len(by_own_key) > 1 else by_seal).values()
            yield Problem(
                "keys_mixed",
                f"the digests of the runs {one} and {other} are under different keys, so a repeated effect "
                "or an outage across such runs may be missed; give all agents one RUNVITALS_DIGEST_KEY or "
                "none, and send through this server or a current client",
            )
        if run_id := runs.get(f"{_PUBLIC}@"):
            yield Problem(
                "digests_unsealed",
                f"the run {run_id} writes digests to Kafka under the public key, so a reader can confirm a "
                "guess at its arguments; send through this server or a current client",
            )

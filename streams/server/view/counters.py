"""The counts behind a dashboard, which also show an agent that has stopped starting runs."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from runvitals.events import Action, ModelCall, RunStarted
from runvitals.streams.log import Arrival
from runvitals.streams.storage.store import StoredVerdict
from runvitals.tables.checks import RUN_CHECKS
from runvitals.verdicts import Incident

MAX_AGENTS = 200


class Counters(Collector):
    """Since this process began: history that it copies would look like a burst."""

    def __init__(self, latest_starts: Mapping[str, float]) -> None:
        self._began_at = round(time.time(), 3)
        self._starts, self._tokens = Counter[str](), Counter[str]()
        self._started_at: dict[str, float] = {}
        for agent, at in latest_starts.items():
            self._started_at.setdefault(self._series(agent), at)
        # From zero, or Prometheus would see no increase at the first of each.
        self._verdicts: Counter[tuple[str, str, str]] = Counter(
            {
                (name, row.partition(":")[0], severity): 0
                for name, check in RUN_CHECKS.items()
                for row, severity in check.rows.items()
            }
        )

    def count_verdicts(self, verdicts: Iterable[StoredVerdict]) -> None:
        for stored in verdicts:
            if stored.observed_at >= self._began_at and not isinstance(change := stored.change, Incident):
                self._verdicts[change.check, change.to, change.severity] += 1

    def count_events(self, arrivals: Iterable[Arrival], agents: Iterable[str | None]) -> None:
        """`agents` has that of each event's run."""
        for (event, at), agent in zip(arrivals, agents, strict=True):
            if isinstance(event, RunStarted):
                name = self._series(event.agent)
                self._starts[name] += at >= self._began_at
                self._started_at[name] = max(at, self._started_at.get(name, 0))
            elif isinstance(event, (Action, ModelCall)) and event.tokens and at >= self._began_at:
                self._tokens[self._series(agent)] += event.tokens

    def _series(self, agent: str | None) -> str:
        name = agent or ""
        if name not in self._tokens and len(self._tokens) >= MAX_AGENTS:
            name = "other"
        self._tokens[name] += 0
        return name

    def collect(self) -> Iterator[Metric]:
        verdicts = CounterMetricFamily(
            "runvitals_verdicts", "Verdict changes", labels=["check", "verdict", "severity"]
        )
        for key, count in self._verdicts.items():
            verdicts.add_metric(key, count)
        by_agent = ["agent"]
        tokens = CounterMetricFamily("runvitals_tokens", "Tokens that events report", labels=by_agent)
        for agent, count in self._tokens.items():
            tokens.add_metric([agent], count)
        starts = CounterMetricFamily("runvitals_runs_started", "run_started events", labels=by_agent)
        latest = GaugeMetricFamily(
            "runvitals_last_run_started_timestamp_seconds", "Latest run_started", labels=by_agent
        )
        for agent, at in self._started_at.items():
            starts.add_metric([agent], self._starts[agent])
            latest.add_metric([agent], at)
        yield from (verdicts, tokens, starts, latest)

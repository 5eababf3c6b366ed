"""Plain numbers as Prometheus metrics. Its own counters take a lock at each step, and `Counter` is slow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from runvitals.tables.checks import RUN_CHECKS, Check

MAX_AGENTS = 200
VERDICT_LABELS = "check", "verdict", "severity"


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, text: str, values: Any, *labels: str
) -> Metric:
    """`values` is a number or, with labels, a mapping to numbers. The name gains `runvitals_`."""
    family = kind(f"runvitals_{name}", text, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [str(key)], float(value))
    return family


gauge, counter = partial(_family, GaugeMetricFamily), partial(_family, CounterMetricFamily)


def usual_verdicts(checks: Mapping[str, Check]) -> dict[tuple[str, str, str], int]:
    """At zero, so that Prometheus sees the first of each as an increase."""
    rows = ((name, row, level) for name, check in checks.items() for row, level in check.rows.items())
    return defaultdict(int, {(check, row.partition(":")[0], level): 0 for check, row, level in rows})


class RunCounts:
    """The counts behind a dashboard, which also show an agent that has stopped starting runs."""

    def __init__(self) -> None:
        self.verdicts = usual_verdicts(RUN_CHECKS)
        self.starts, self.tokens = defaultdict[str, int](int), defaultdict[str, int](int)
        self._started_at: dict[str, float] = {}

    def note_start(self, agent: str | None, at: float, *, is_news: bool = True) -> None:
        name = self._series(agent)
        self.starts[name] += is_news
        self._started_at[name] = max(at, self._started_at.get(name, 0))

    def note_tokens(self, agent: str | None, tokens: int) -> None:
        self.tokens[self._series(agent)] += tokens

    def families(self, prefix: str = "") -> Iterator[Metric]:
        yield counter(f"{prefix}verdicts", "Verdict changes", self.verdicts, *VERDICT_LABELS)
        yield counter(f"{prefix}tokens", "Tokens that runs reported", self.tokens, "agent")
        yield counter(f"{prefix}runs_started", "Runs that began", self.starts, "agent")
        yield gauge(
            f"{prefix}last_run_started_timestamp_seconds", "The latest start", self._started_at, "agent"
        )

    def _series(self, agent: str | None) -> str:
        name = agent or ""
        if name not in self.tokens and len(self.tokens) >= MAX_AGENTS:
            name = "other"
        self.tokens[name] += 0
        return name

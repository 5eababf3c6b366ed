"""The worker's counts, and their names in Prometheus."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from runvitals.tables.checks import GROUP_CHECKS, RUN_CHECKS, Check

RejectKind = Literal["invalid", "fold_failed", "state_too_large", "record_too_large", "retention"]

MAX_AGENTS = 200


def _usual_verdicts(checks: Mapping[str, Check]) -> Counter[tuple[str, str, str]]:
    """At zero, so that Prometheus sees the first of each as an increase."""
    rows = ((name, row, level) for name, check in checks.items() for row, level in check.rows.items())
    return Counter({(check, row.partition(":")[0], level): 0 for check, row, level in rows})


@dataclass(slots=True)
class Counts:
    """Plain numbers, because Prometheus's own counters take a lock at each step."""

    events: int = 0
    forwarded: int = 0
    ticks: int = 0
    records_lost: int = 0
    stale_saves: int = 0
    rebalances: int = 0
    verdicts: Counter[tuple[str, str, str]] = field(default_factory=lambda: _usual_verdicts(RUN_CHECKS))
    incidents: Counter[tuple[str, str, str]] = field(default_factory=lambda: _usual_verdicts(GROUP_CHECKS))
    incidents_enabled: bool = False
    rejects: Counter[RejectKind] = field(
        default_factory=lambda: Counter(dict.fromkeys(get_args(RejectKind), 0))
    )
    starts: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    last_started_at: dict[str, float] = field(default_factory=dict)

    def note_start(self, agent: str | None) -> None:
        name = self.label_of(agent)
        self.starts[name] += 1
        self.tokens[name] += 0
        self.last_started_at[name] = time.time()

    def label_of(self, agent: str | None) -> str:
        name = agent or ""
        return name if name in self.starts or len(self.starts) < MAX_AGENTS else "other"


@dataclass(frozen=True, slots=True)
class WorkerSnapshot:
    """The worker at one moment."""

    not_ready: str | None
    """The reason, if there is one."""
    partitions: int
    topic_partitions: int
    live_runs: int
    lag_records: Mapping[int, int]
    lag_s: float
    checkpointed_at: float
    incidents_lag_s: float


def families(counts: Counts, snapshot: WorkerSnapshot) -> Iterator[Metric]:
    gauge, counter = partial(_family, GaugeMetricFamily), partial(_family, CounterMetricFamily)
    row = "check", "verdict", "severity"
    yield gauge("ready", "1 while it is judging", snapshot.not_ready is None)
    yield gauge("partitions", "Partitions assigned to it", snapshot.partitions)
    yield gauge("topic_partitions", "Partitions of the events topic", snapshot.topic_partitions)
    yield gauge("live_runs", "Runs in its table", snapshot.live_runs)
    yield gauge("lag_seconds", "How far its slowest partition is behind", snapshot.lag_s)
    yield gauge("lag_records", "Records not yet judged", snapshot.lag_records, "partition")
    yield gauge("last_checkpoint_timestamp_seconds", "When it last saved", snapshot.checkpointed_at)
    yield gauge("last_run_started_timestamp_seconds", "When one opened", counts.last_started_at, "agent")
    yield counter("events", "Events applied to runs", counts.events)
    yield counter("forwarded", "Events moved to their run's partition", counts.forwarded)
    yield counter("ticks", "Ticks written for runs that were due", counts.ticks)
    yield counter("records_lost", "Records that retention deleted unread", counts.records_lost)
    yield counter("state_repairs", "Stale changelog records, each overwritten", counts.stale_saves)
    yield counter("rebalances", "Assignments received", counts.rebalances)
    yield counter("verdicts", "Verdict changes", counts.verdicts, *row)
    yield counter("rejects", "Records written to the rejects topic", counts.rejects, "kind")
    yield counter("runs_started", "Runs opened", counts.starts, "agent")
    yield counter("tokens", "Tokens that runs reported", counts.tokens, "agent")
    yield counter("runvitals_incidents", "Incident records", counts.incidents, *row)
    yield gauge("runvitals_incidents_enabled", "1 if it judges groups of runs", counts.incidents_enabled)
    yield gauge("runvitals_incidents_lag_seconds", "How long groups have waited", snapshot.incidents_lag_s)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, text: str, values: Any, *labels: str
) -> Metric:
    """`values` is a number or, with labels, a mapping to numbers."""
    family = kind(name if name.startswith("runvitals_") else f"runvitals_worker_{name}", text, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [str(key)], float(value))
    return family

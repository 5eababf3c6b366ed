"""Is a dependency down?"""

from typing import Any

from msgspec import field

from runvitals.tables.across.signals import Failed, RunName, Succeeded
from runvitals.tables.across.watch import MAX_NAMED_RUNS, GroupWatch, concerned
from runvitals.tables.checks import Finding, figures
from runvitals.tables.clock import Clock
from runvitals.tables.compact import fingerprint, keep_latest, pushed
from runvitals.tables.policy import Rules
from runvitals.times import format_duration, format_time

MAX_ERROR_CLASSES = 256
RUNS_TOLD_APART = 1024


class ToolWatch(GroupWatch):
    failures: dict[str, dict[str, float]] = field(default_factory=dict)
    """Since the last success: for each error class, when its latest runs had it."""
    succeeded_in: float = -1.0
    error_class: str | None = None
    """Set during an outage, like the fields below."""
    clears_at: float | None = None
    run_ids: list[str] = field(default_factory=list)
    runs: int = 0
    counted: bytes = b""
    since: float | None = None
    failing_since: float | None = None
    """The first of `failures`. `since` is what it was when the outage began."""
    names: dict[str, RunName] = field(default_factory=dict)
    """Of the latest runs that failed."""

    def note(self, signal: Failed | Succeeded, rules: Rules) -> list[str] | None:
        now = signal.stamp
        if isinstance(signal, Succeeded):
            self.succeeded_in = now
            self.failures.clear()
            self.names.clear()
            if self.error_class is not None and self.clears_at is None:
                self.clears_at = now + rules.outage_clear_s
            return None
        if now // 1 == self.succeeded_in:
            return None
        error_class = signal.error_class
        if not self.failures:
            self.failing_since = now
        runs = keep_latest(self.failures, error_class, self.failures.get(error_class, {}), MAX_ERROR_CLASSES)
        keep_latest(runs, signal.run.run_id, now, rules.outage_runs)
        keep_latest(self.names, signal.run.run_id, signal.run, MAX_NAMED_RUNS)
        recent = [run_id for run_id, at in runs.items() if now - at <= rules.outage_window_s]
        if len(recent) >= rules.outage_runs:
            self.clears_at = None
            if self.error_class is None:
                self.error_class, self.run = error_class, signal.run
                self.run_ids, self.runs, self.counted = [], 0, b""
                self.since = self.failing_since
        elif error_class != self.error_class:
            return None
        joined = [run_id for run_id in recent if fingerprint(run_id) not in self.counted]
        self.counted = pushed(self.counted, b"".join(map(fingerprint, joined)), RUNS_TOLD_APART)
        self.runs, self.run_ids = self.runs + len(joined), (self.run_ids + joined)[:MAX_NAMED_RUNS]
        return joined

    def row(self, clock: Clock, rules: Rules) -> str | None:
        if self.clears_at is not None and clock.passed(self.clears_at):
            self.error_class = self.clears_at = None
        return None if self.error_class is None else "outage"

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        return Finding(
            f"{group} is failing: {self.runs} runs got {self.error_class}, and no call has succeeded since",
            f"Check {group} and what it depends on. Its runs cannot get past this by themselves.",
            figures(tool=group, error_class=self.error_class, since=self.since and format_time(self.since))
            | concerned(self.run_ids, self.runs),
        )

    def explain_clearing(self, group: str, rules: Rules) -> tuple[str, dict[str, Any]]:
        since = format_duration(rules.outage_clear_s)
        reason = f"{group} succeeded again {since} ago, after failing {self.runs} runs"
        return reason, concerned(self.run_ids, self.runs)

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        """A success matters for its second, but a busy tool's group should not come and go with each."""
        return heard_at + rules.outage_window_s if self.failures else self.succeeded_in + 60

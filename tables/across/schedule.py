"""Did the job run at all?"""

from math import inf
from typing import Any

from runvitals.tables.across.signals import JobStarted
from runvitals.tables.across.watch import Watch, concerned
from runvitals.tables.checks.finding import Finding, figures
from runvitals.tables.policy import Rules
from runvitals.tables.policy.rules import JobSchedule
from runvitals.tables.state.clock import Clock
from runvitals.times import format_duration, format_time


class ScheduleWatch(Watch):
    started_at: float | None = None
    due_at: float = inf
    grace_s: float = 0.0

    def note(self, signal: JobStarted, rules: Rules) -> None:
        if self.started_at is not None or not signal.late:
            self.run, self.started_at = signal.run, signal.stamp

    def follow(self, schedule: JobSchedule, rules: Rules) -> None:
        from runvitals.tables.policy.due_times import next_due  # a hook starts faster without cron

        if self.started_at is not None:
            self.due_at, self.grace_s = (
                next_due(schedule, self.started_at, rules.max_skew_s),
                schedule.grace_s,
            )

    def row(self, clock: Clock, rules: Rules) -> str | None:
        return "missed" if rules.missed and clock.passed(self.due_at + self.grace_s) else None

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        return Finding(
            f"{group} was due at {format_time(int(self.due_at))}, and had not started "
            f"{format_duration(self.grace_s)} later",
            "Check whatever starts it, and that it can publish.",
            figures(due_at=self.due_at, last_started_at=self.started_at) | concerned([self.run.run_id], 1),
        )

    def explain_clearing(self, group: str, rules: Rules) -> tuple[str, dict[str, Any]]:
        return f"{group} has started", figures(last_started_at=self.started_at) | concerned(
            [self.run.run_id], 1
        )

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        return -inf if self.started_at is None else inf

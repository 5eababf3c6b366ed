"""Did the job run at all?"""

from math import inf
from typing import Any

from runvitals.tables.across.signals import JobStarted, ScheduleChanged
from runvitals.tables.across.watch import GroupWatch, concerned
from runvitals.tables.checks import Finding, figures
from runvitals.tables.clock import Clock
from runvitals.tables.policy import Rules
from runvitals.tables.policy.rules import JobSchedule
from runvitals.times import format_duration, format_time


class ScheduleWatch(GroupWatch):
    schedule: JobSchedule | None = None
    """None before the first start, and once the policy has dropped it."""
    started_at: float = 0.0
    due_at: float = inf
    grace_s: float = 0.0

    def note(self, signal: JobStarted | ScheduleChanged, rules: Rules) -> None:
        from runvitals.tables.policy.due_times import next_due  # a hook starts faster without cron

        now, new, old = signal.stamp, signal.schedule, self.schedule
        if old is None and (isinstance(signal, ScheduleChanged) or signal.late):
            return
        self.schedule = new
        if isinstance(signal, JobStarted):
            self.run, self.started_at = signal.run, now
        elif new == old or self.due_at + self.grace_s < now:
            return
        if new is not None:  # a changed schedule counts from the change, or it could be missed at once
            self.due_at, self.grace_s = next_due(new, now, rules.max_skew_s), new.grace_s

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
        return -inf if self.schedule is None else inf

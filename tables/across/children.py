"""Did the children stop with their parent?"""

from math import inf
from typing import Any

from msgspec import field

from runvitals.tables.across.signals import ChildChanged, ParentChanged, RunName
from runvitals.tables.across.watch import GroupWatch, concerned
from runvitals.tables.checks import Finding, figures
from runvitals.tables.clock import Clock
from runvitals.tables.compact import keep_latest
from runvitals.tables.policy import Rules
from runvitals.times import format_duration

MAX_CHILDREN = 1024


class ChildrenWatch(GroupWatch):
    working: dict[str, tuple[float, RunName]] = field(default_factory=dict)
    """Each child, with when it began."""
    stopped_by: str | None = None
    stopped_at: float = 0.0
    orphans: list[str] = field(default_factory=list)
    earlier_orphans: list[str] = field(default_factory=list)

    def note(self, signal: ParentChanged | ChildChanged, rules: Rules) -> None:
        if isinstance(signal, ParentChanged):
            self.stopped_by, self.stopped_at = signal.stopped_by, signal.stamp
        elif signal.working_since is None:
            self.working.pop(signal.run.run_id, None)
        else:
            keep_latest(self.working, signal.run.run_id, (signal.working_since, signal.run), MAX_CHILDREN)

    def row(self, clock: Clock, rules: Rules) -> str | None:
        if self.stopped_by is None or not rules.orphaned:
            return None
        self.orphans = [
            run_id
            for run_id, (began_at, _) in self.working.items()
            if clock.passed(max(began_at, self.stopped_at) + rules.orphan_grace_s)
        ]
        return "orphaned" if self.orphans else None

    def gains(self, joined: list[str], opens: bool) -> list[str]:
        known, self.earlier_orphans = set(() if opens else self.earlier_orphans), self.orphans
        joined = [run_id for run_id in self.orphans if run_id not in known]
        if joined:
            self.run = self.working[self.orphans[0]][1]
        return joined

    def root_run(self, group: str) -> str | None:
        return group

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        others = len(self.orphans) - 1
        who = f"{self.run.run_id} and {others} more are" if others else f"{self.run.run_id} is"
        return Finding(
            f"{who} still at work {format_duration(rules.orphan_grace_s)} or more after "
            f"the parent {group} stopped ({self.stopped_by})",
            "Nobody waits for the result. Stop it, or start such children with detached.",
            figures(cause=self.stopped_by, stopped_at=self.stopped_at) | concerned(self.orphans, others + 1),
        )

    def explain_clearing(self, group: str, rules: Rules) -> tuple[str, dict[str, Any]]:
        return f"no child of {group} is left at work" if self.stopped_by else f"{group} has begun afresh", {}

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        return heard_at + rules.retain_s if self.working or self.stopped_by else -inf

    def resolve(self, clock: Clock, rules: Rules) -> None:
        for run_id in self.orphans:
            self.working.pop(run_id, None)

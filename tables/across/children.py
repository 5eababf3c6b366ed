"""Did the children stop with their parent?"""

from heapq import heappop, heappush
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
    found: list[str] = field(default_factory=list)
    """The orphans that `gains` has not given yet."""
    waiting: list[tuple[float, str]] | None = None
    """A heap of the children whose grace is running, by when they began. None until the parent stops."""
    orphans: dict[str, None] = field(default_factory=dict)
    count: int = 0

    def note(self, signal: ParentChanged | ChildChanged, rules: Rules) -> None:
        if isinstance(signal, ParentChanged):
            self.stopped_by, self.stopped_at, self.waiting = signal.stopped_by, signal.stamp, None
            return
        child, began_at = signal.run.run_id, signal.working_since
        if self.working.pop(child, (None,))[0] != began_at:
            self.orphans.pop(child, None)
        if began_at is not None:
            if len(self.working) >= MAX_CHILDREN:
                self.orphans.pop(next(iter(self.working)), None)
            keep_latest(self.working, child, (began_at, signal.run), MAX_CHILDREN)
            if self.waiting is not None:
                heappush(self.waiting, (began_at, child))

    def row(self, clock: Clock, rules: Rules) -> str | None:
        if self.stopped_by is None or not rules.orphaned:
            self.waiting = None
            return None
        if self.waiting is None:
            self.waiting = sorted((began_at, child) for child, (began_at, _) in self.working.items())
            self.orphans, self.found = {}, []
        while self.waiting and clock.passed(max(self.waiting[0][0], self.stopped_at) + rules.orphan_grace_s):
            began_at, child = heappop(self.waiting)
            if self.working.get(child, (None,))[0] == began_at and child not in self.orphans:
                self.orphans[child] = None
                self.found.append(child)
        return "orphaned" if self.orphans else None

    def gains(self, joined: list[str], opens: bool) -> list[str]:
        found, self.found = self.found, []
        if opens:
            self.orphans = {child: None for child in self.working if child in self.orphans}
            self.count = 0
        if found:
            self.run, self.count = self.working[next(iter(self.orphans))][1], self.count + len(found)
        return found

    def root_run(self, group: str) -> str | None:
        return group

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        others = len(self.orphans) - 1
        who = f"{self.run.run_id} and {others} more are" if others else f"{self.run.run_id} is"
        return Finding(
            f"{who} still at work {format_duration(rules.orphan_grace_s)} or more after "
            f"the parent {group} stopped ({self.stopped_by})",
            "Nobody waits for the result. Stop it, or start such children with detached.",
            figures(cause=self.stopped_by, stopped_at=self.stopped_at) | concerned(self.orphans, self.count),
        )

    def explain_clearing(self, group: str, rules: Rules) -> tuple[str, dict[str, Any]]:
        return f"no child of {group} is left at work" if self.stopped_by else f"{group} has begun afresh", {}

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        return heard_at + rules.retain_s if self.working or self.stopped_by else -inf

    def resolve(self, clock: Clock, rules: Rules) -> None:
        for run_id in self.orphans:
            self.working.pop(run_id, None)
        self.orphans = {}

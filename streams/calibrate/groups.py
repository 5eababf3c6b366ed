"""Which runs share one choice of settings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from runvitals.streams.calibrate.alarms import Alarms
from runvitals.streams.calibrate.candidates import STALL_WINDOWS_S, Changes, loop_candidates
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules

MIN_STUCK_LABELS = 10
MIN_FINE_LABELS = 20
MIN_FALSE_ALARMS = 5
"""So many call for a change however few the other labels are."""


@dataclass(frozen=True, eq=False)
class Group:
    """One task class or, where `task_class` is None, the runs that the policy's top level judges."""

    task_class: str | None
    name: str
    rules: Rules
    runs: Sequence[RecordedRun]
    starting_false_alarms: int

    @cached_property
    def labelled(self) -> Counter[str | None]:
        return Counter(run.truth for run in self.runs)

    @property
    def has_enough_labels(self) -> bool:
        return self.labelled["stuck"] >= MIN_STUCK_LABELS and self.labelled["fine"] >= MIN_FINE_LABELS

    @property
    def can_choose(self) -> bool:
        return self.has_enough_labels or self.starting_false_alarms >= MIN_FALSE_ALARMS

    @cached_property
    def loop_candidates(self) -> list[Changes]:
        return loop_candidates(self.rules)

    @cached_property
    def stall_windows_s(self) -> list[float]:
        """Shortest first. None where no run has a clock."""
        has_clock = any(run.has_clock for run in self.runs)
        return sorted({*STALL_WINDOWS_S, self.rules.stall_s}) if has_clock else []


def form_groups(runs: Sequence[RecordedRun], start: Policy, starting_alarms: Alarms) -> list[Group]:
    """Task classes that have too little to go on, and no settings of their own, are pooled."""

    def group(task_class: str | None, name: str, members: list[RecordedRun]) -> Group:
        false_alarms = sum(run.truth == "fine" and run.run_id in starting_alarms for run in members)
        return Group(task_class, name, start.rules_for(task_class), members, false_alarms)

    has_labels = any(run.truth for run in runs)
    classes = by_task_class(runs)
    pooled = classes.pop(None, [])
    groups = []
    for name, members in classes.items():
        own = group(name, name or "", members)
        stands_alone = own.can_choose if has_labels else len(members) >= MIN_FINE_LABELS
        if stands_alone or name in start.task_classes:
            groups.append(own)
        else:
            pooled += members
    if pooled:
        groups.append(group(None, "other runs" if groups else "all runs", pooled))
    return groups


def by_task_class(runs: Iterable[RecordedRun]) -> dict[str | None, list[RecordedRun]]:
    """In order of name, with the runs that have no class last."""
    classes = defaultdict(list)
    for run in runs:
        classes[run.task_class].append(run)
    return {name: classes[name] for name in sorted(classes, key=lambda name: (name is None, name))}

"""Which runs share one choice of settings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from runvitals.streams.calibrate.alarms import Alarms
from runvitals.streams.calibrate.candidates import STALL_WINDOWS_S, Changes, loop_candidates
from runvitals.streams.calibrate.history import TOP, RecordedRun, Section
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules

MIN_STUCK_LABELS = 10
MIN_FINE_LABELS = 20
MIN_FALSE_ALARMS = 5
"""So many call for a change however few the other labels are."""


@dataclass(frozen=True, eq=False)
class Group:
    """The runs of one section of `policy`. Its top level also takes those of sections that are pooled."""

    section: Section
    name: str
    policy: Policy
    runs: Sequence[RecordedRun]
    starting_false_alarms: int

    @property
    def rules(self) -> Rules:
        return self.policy.rules_for(*self.section)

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
        return loop_candidates(self.rules, self.runs)

    @cached_property
    def stall_windows_s(self) -> list[float]:
        """Shortest first. None where no run has a clock."""
        has_clock = any(run.has_clock for run in self.runs)
        return sorted({*STALL_WINDOWS_S, self.rules.stall_s}) if has_clock else []


def form_groups(runs: Sequence[RecordedRun], start: Policy, starting_alarms: Alarms) -> list[Group]:
    """Sections that have too little to go on, and no settings of their own, are pooled."""

    def group(section: Section, name: str, members: list[RecordedRun]) -> Group:
        false_alarms = sum(run.truth == "fine" and run.run_id in starting_alarms for run in members)
        return Group(section, name, start, members, false_alarms)

    _assign_sections(runs, start)
    has_labels = any(run.truth for run in runs)
    sections = by_section(runs)
    pooled = sections.pop(TOP, [])
    groups = []
    for section, members in sections.items():
        own = group(section, section.name, members)
        stands_alone = own.can_choose if has_labels else len(members) >= MIN_FINE_LABELS
        if stands_alone or section in sections_of(start):
            groups.append(own)
        else:
            pooled += members
    if pooled:
        groups.append(group(TOP, "other runs" if groups else "all runs", pooled))
    return groups


def sections_of(policy: Policy) -> list[Section]:
    return [*map(Section, policy.task_classes), *(Section(agent=name) for name in policy.agents)]


def by_section(runs: Iterable[RecordedRun]) -> dict[Section, list[RecordedRun]]:
    """Task classes, then agents, then the top level."""
    sections = defaultdict(list)
    for run in runs:
        sections[run.section].append(run)
    order = sorted(sections, key=lambda one: (not one.task_class, not one.agent, one.name))
    return {section: sections[section] for section in order}


def _assign_sections(runs: Sequence[RecordedRun], start: Policy) -> None:
    """An agent gets a section if it has one, or has runs enough to be told from the other agents."""
    counts = Counter(run.agent for run in runs if not run.task_class)
    for run in runs:
        stands_out = run.agent in start.agents or (len(counts) > 1 and counts[run.agent] >= MIN_FINE_LABELS)
        run.section = Section(run.task_class, run.agent if stands_out and not run.task_class else None)

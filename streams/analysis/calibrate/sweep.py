"""Groups the runs that share one choice of settings, and judges every run under every candidate.

Loop settings never move `stalled`, nor the stall window `stuck_loop`. So each is swept alone, and any
pair of them is known without a replay.
"""

import multiprocessing
import operator
import os
import signal
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial

import msgspec

from runvitals.streams.analysis.calibrate.history import TOP, RecordedRun, Section
from runvitals.streams.analysis.calibrate.settings import WAITS_S, Changes, candidate_policy, loop_candidates
from runvitals.streams.analysis.calibrate.trial import Flag, Flags, flag_in, try_run
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules

MIN_STUCK_LABELS = 10
MIN_FINE_LABELS = 20
MIN_FALSE_ALARMS = 5
"""So many call for a change however few the other labels are."""


ReportProgress = Callable[[int, int | None], None]
Family = list[tuple[int, Policy]]
"""Loop candidates, by index, that differ only in hysteresis. The quickest to confirm comes first."""

# Under any other loop verdict, a loop is either raised or may be lying hidden.
_FREE_OF_LOOPS = ("working", "uncertain", "unreachable", "ended", "expired")
_THRESHOLDS = ("recur_writes", "reply_repeats", "restart_runs")
_EVENTS_PER_SHIFT = 500
_SHIFTS_WORTH_PROCESSES = 5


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
        return sorted({*WAITS_S, self.rules.stall_s}) if has_clock else []


def form_groups(runs: Sequence[RecordedRun], start: Policy, starting_flags: Flags) -> list[Group]:
    """Sections that have too little to go on, and no settings of their own, are pooled."""

    def group(section: Section, name: str, members: list[RecordedRun]) -> Group:
        false_alarms = sum(run.truth == "fine" and run.run_id in starting_flags for run in members)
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


@dataclass
class Sweep:
    """One group's flags by run id: for each loop candidate's index, and for each stall window."""

    loops: defaultdict[int, dict[str, Flag]] = field(default_factory=lambda: defaultdict(dict))
    stalls: defaultdict[float, dict[str, Flag]] = field(default_factory=lambda: defaultdict(dict))
    quiet_s: dict[str, float] = field(default_factory=dict)
    """For each run, the shortest stall window that it would not have tripped, or else the longest."""


def sweep(groups: Sequence[Group], jobs: int, report_progress: ReportProgress) -> dict[Group, Sweep]:
    work = {group: partial(_sweep_runs, *_families(group), _stall_policies(group)) for group in groups}
    shifts = [(group, runs) for group in groups for runs in _split(group.runs)]
    parts = _work_through([partial(work[group], runs) for group, runs in shifts], jobs)
    sweeps = {group: Sweep() for group in groups}
    for done, ((group, _), part) in enumerate(zip(shifts, parts, strict=True), start=1):
        for index, flags in part.loops.items():
            sweeps[group].loops[index] |= flags
        for window_s, flags in part.stalls.items():
            sweeps[group].stalls[window_s] |= flags
        sweeps[group].quiet_s |= part.quiet_s
        report_progress(done, len(shifts))
    return sweeps


def _families(group: Group) -> tuple[list[Family], list[Family]]:
    """The starting one leads the first list. The second has those that only raise one of its thresholds."""
    families: defaultdict[bytes, Family] = defaultdict(list)
    for index, changes in enumerate(group.loop_candidates):
        policy = candidate_policy(group.rules, changes, group.policy)
        rest = msgspec.structs.replace(policy.defaults, confirm_windows=1, clear_steps=1)
        families[msgspec.json.encode(rest)].append((index, policy))
    others: list[Family] = []
    easier: list[Family] = []
    for family in families.values():
        family.sort(key=lambda member: member[1].defaults.confirm_windows)
        rules = family[0][1].defaults
        is_easier = any(getattr(rules, name) > getattr(group.rules, name) for name in _THRESHOLDS)
        (easier if is_easier else others).append(family)
    return others, easier


def _stall_policies(group: Group) -> dict[float, Policy]:
    return {
        window: candidate_policy(group.rules, {"stall_s": window}, group.policy)
        for window in group.stall_windows_s
    }


def _sweep_runs(
    families: list[Family], easier: list[Family], stalls: dict[float, Policy], runs: Sequence[RecordedRun]
) -> Sweep:
    part = Sweep()
    for run in runs:
        may_loop = _sweep_family(families[0], run, part)
        for family in families[1:] + (easier if may_loop else []):
            _sweep_family(family, run, part)
        for window_s, policy in stalls.items():
            part.quiet_s[run.run_id] = window_s
            flag = flag_in(run, try_run(run, policy), ("stalled",))
            if flag is None:
                break  # nor will it stall under a longer window
            part.stalls[window_s][run.run_id] = flag
    return part


def _sweep_family(family: Family, run: RecordedRun, part: Sweep) -> bool:
    """Returns whether the run shows any sign of a loop."""
    for tried, (index, policy) in enumerate(family):
        judged = try_run(run, policy)
        if all(change.to in _FREE_OF_LOOPS for _, change in judged if change.check == "loop"):
            return tried > 0  # nor will a slower confirmation find one
        if flag := flag_in(run, judged, ("stuck_loop",)):
            part.loops[index][run.run_id] = flag
    return True


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _split(runs: Sequence[RecordedRun]) -> Iterator[Sequence[RecordedRun]]:
    """Shifts small enough to keep every core busy to the end."""
    first = events = 0
    for end, run in enumerate(runs, start=1):
        events += len(run.arrivals)
        if events >= _EVENTS_PER_SHIFT or end == len(runs):
            yield runs[first:end]
            first, events = end, 0


def _work_through(shifts: Sequence[Callable[[], Sweep]], jobs: int) -> Iterator[Sweep]:
    """The shifts' results, in order."""
    if jobs == 1 or len(shifts) < _SHIFTS_WORTH_PROCESSES:
        yield from map(operator.call, shifts)
        return
    # Spawned, since a fork would copy the locks of the progress bar's thread.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield from pool.map(operator.call, shifts)
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C is for the parent to answer, and a parent that is killed must leave no process behind."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

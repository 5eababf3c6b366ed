"""Chooses a policy, the most stuck runs caught within the false-alarm budget, and measures the choosing."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from runvitals.amounts import counted
from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.calibrate.history import TOP, History, RecordedRun, Section
from runvitals.streams.analysis.calibrate.norms import (
    Timing,
    derive_limits,
    derive_timing,
    is_healthy,
    tool_edits,
)
from runvitals.streams.analysis.calibrate.remedies import Remedies, find_marks, label_runs
from runvitals.streams.analysis.calibrate.settings import LIMITS, Changes, edited
from runvitals.streams.analysis.calibrate.sweep import (
    Group,
    ReportProgress,
    Sweep,
    by_section,
    form_groups,
    sections_of,
    sweep,
)
from runvitals.streams.analysis.calibrate.trial import Flag, Flags, Score, Trial, merge, score, try_policy
from runvitals.streams.analysis.outputs import draft_toml
from runvitals.tables.policy import Policy, build_policy

FOLDS = 5
_POLICY_NAME = "calibrated"
STEPS_PER_CHANGE = 1.5
"""What a changed setting must save on each caught run. One confirmation less always saves one step."""

_UNSET_BY_DEFAULT = ("estimated_remaining_s", *LIMITS)

Timings = Mapping[Section, Timing]


class Option(NamedTuple):
    changes: Changes
    flags: Flags


class Choice(NamedTuple):
    changes: Changes
    reason: str


class GroupResult(NamedTuple):
    """`candidates` vary the loop settings or the stall window, and include the choice."""

    group: Group
    choice: Choice
    candidates: list[Option]


class SectionTiming(NamedTuple):
    """`timing` is None where the healthy runs are too few."""

    section: Section
    healthy_runs: int
    timing: Timing | None


@dataclass(frozen=True)
class Calibration:
    """`held_out` has each labelled run's flag under a policy that was fitted without it."""

    history: History
    budget: float
    start: Policy
    chosen: Policy
    groups: list[GroupResult]
    timings: list[SectionTiming]
    under_start: Trial
    under_chosen: Trial
    held_out: Flags
    healthy: Mapping[Section, Sequence[RecordedRun]]
    remedies: Remedies

    @property
    def has_labels(self) -> bool:
        return any(run.truth in ("stuck", "fine") for run in self.history.runs)

    @cached_property
    def scores(self) -> tuple[Score, Score]:
        """The starting policy's, and the calibrated one's on held-out runs."""
        return score(self.history.runs, self.under_start.flags), score(self.history.runs, self.held_out)

    @property
    def text(self) -> str:
        return draft_toml(self.chosen, self.start, len(self.history.runs))


def calibrate(
    history: History,
    start: Policy,
    budget: float,
    *,
    jobs: int = 1,
    report_progress: ReportProgress = lambda done, total: None,
) -> Calibration:
    """`budget` is the share of fine runs that may raise an alarm."""
    if not history.runs:
        cut = f"; {counted(len(history.without_start), 'run')} may have begun before it does"
        raise RunvitalsError(f"this history has no run to calibrate on{cut if history.without_start else ''}")
    marks = find_marks(history, start)
    label_runs(history, marks)
    under_start = try_policy(history.runs, start)
    # Every candidate has the tools' settings, since they decide which steps count.
    base, under_base = start, under_start
    if edits := tool_edits(history.runs, start):
        base = build_policy(edited(start, edits).document() | {"name": _POLICY_NAME})
        under_base = try_policy(history.runs, base)
    groups = form_groups(history.runs, base, under_base.flags)
    sweeps = sweep(groups, jobs, report_progress)
    healthy = {
        section: [run for run in runs if is_healthy(run, under_base.flags)]
        for section, runs in by_section(history.runs).items()
    }
    fitter = _Fitter(base, budget, sweeps, healthy)
    fit = fitter.fit()
    return Calibration(
        history=history,
        budget=budget,
        start=start,
        chosen=fit.policy,
        groups=[GroupResult(group, fit.choices[group], fitter.candidates(group, fit)) for group in groups],
        timings=[
            SectionTiming(section, sum(run.has_clock for run in healthy[section]), fit.timings.get(section))
            for group in groups
            for section in by_section(run for run in group.runs if run.has_clock)
        ],
        under_start=under_start,
        under_chosen=under_start if fit.policy is start else try_policy(history.runs, fit.policy),
        held_out=_cross_validate(fitter, groups),
        healthy=healthy,
        remedies=Remedies(history, start, marks),
    )


def _cross_validate(fitter: "_Fitter", groups: Sequence[Group]) -> Flags:
    """Runs are dealt into folds like cards, so that each fold has its share of every group and label."""
    deck = [
        run
        for group in groups
        for run in sorted(
            (run for run in group.runs if run.truth in ("stuck", "fine")),
            key=lambda run: (run.truth, hashlib.sha256(run.run_id.encode()).digest()),
        )
    ]
    flags: dict[str, Flag] = {}
    for fold in filter(None, (deck[first::FOLDS] for first in range(FOLDS))):
        policy = fitter.fit(held_out=frozenset(run.run_id for run in fold)).policy
        flags |= try_policy(fold, policy).flags
    return flags


class _Fit(NamedTuple):
    policy: Policy
    timings: Timings
    choices: Mapping[Group, Choice]


@dataclass(frozen=True)
class _Fitter:
    start: Policy
    budget: float
    sweeps: Mapping[Group, Sweep]
    healthy: Mapping[Section, Sequence[RecordedRun]]

    def fit(self, held_out: frozenset[str] = frozenset()) -> _Fit:
        """No label or timing of a run in `held_out` has a say in the result."""
        timings = {
            section: timing
            for group, swept in self.sweeps.items()
            for section in by_section(group.runs)
            if (timing := derive_timing(self.healthy[section], swept, held_out))
        }
        choices = {group: self._choose(group, timings, held_out) for group in self.sweeps}
        changes: dict[Section, Changes] = {}
        for group, choice in choices.items():
            for section in (group.section, *dict.fromkeys(run.section for run in group.runs)):
                limits, rules = derive_limits(self.healthy.get(section, ()), held_out), group.rules
                # A limit is somebody's decision, so only a missing one is filled in.
                norms = {name: value for name, value in limits.items() if getattr(rules, name) is None}
                if timing := timings.get(section):
                    norms |= {
                        "estimated_remaining_s": timing.estimated_remaining_s,
                        "stall_s": timing.stall_s,
                    }
                changes[section] = {**norms, **choice.changes}
        return _Fit(_assemble(self.start, changes), timings, choices)

    def candidates(self, group: Group, fit: _Fit) -> list[Option]:
        """Those worth showing: each loop candidate, each stall window, and the choice."""
        derived, *others = self._stall_options(group, fit.timings)
        options = list(self._with_loops(group, derived))
        for stall in others:
            pairs = self._with_loops(group, stall)
            options.append(next(pairs))
            if stall.changes["stall_s"] == fit.choices[group].changes.get("stall_s"):
                options += [pair for pair in pairs if pair.changes == fit.choices[group].changes]
        return options

    def _choose(self, group: Group, timings: Timings, held_out: frozenset[str]) -> Choice:
        runs = [run for run in group.runs if run.run_id not in held_out]
        fine = {run.run_id for run in runs if run.truth == "fine"}
        stalls = list(self._stall_options(group, timings))
        false_alarms = [len(fine & stall.flags.keys()) for stall in stalls]
        # No loop setting takes back a window's false alarms, so one that is over the budget alone is dropped.
        most = max(_allowance(self.budget, len(fine)), min(false_alarms))
        kept = [
            stall
            for stall, count in zip(stalls, false_alarms, strict=True)
            if count <= most or not stall.changes
        ]
        options = (option for stall in kept for option in self._with_loops(group, stall))
        return _best(group, runs, options, self.budget)

    def _with_loops(self, group: Group, stall: Option) -> Iterator[Option]:
        """The starting loop settings come first."""
        for index, changes in enumerate(group.loop_candidates):
            yield Option({**changes, **stall.changes}, merge(self.sweeps[group].loops[index], stall.flags))

    def _stall_options(self, group: Group, timings: Timings) -> Iterator[Option]:
        """The derived windows, then the others from the nearest, so that it moves no further than it must."""
        stalls = self.sweeps[group].stalls
        windows = {section: timing.stall_s for section, timing in timings.items()}
        derived: dict[str, Flag] = {}
        for run in group.runs:
            if flag := stalls[windows.get(run.section, group.rules.stall_s)].get(run.run_id):
                derived[run.run_id] = flag
        yield Option({}, derived)
        usual_s = max(windows.get(run.section, group.rules.stall_s) for run in group.runs)
        tried: list[Flags] = [derived]
        for window_s in sorted(group.stall_windows_s, key=lambda other: abs(math.log(other / usual_s))):
            if stalls[window_s] not in tried:
                tried.append(stalls[window_s])
                yield Option({"stall_s": window_s}, stalls[window_s])


def _assemble(start: Policy, changes: Mapping[Section, Changes]) -> Policy:
    if not any(changes.values()):
        return start

    def settings(section: Section) -> dict[str, Any]:
        return {**msgspec.to_builtins(start.rules_for(*section)), **changes.get(section, {})}

    top, existing = settings(TOP), sections_of(start)
    sections = {section: settings(section) for section in (*existing, *changes) if section != TOP}
    for name in _UNSET_BY_DEFAULT:
        if any(other[name] is None for other in sections.values()):
            top[name] = None  # TOML has no null, so a section could not decline what the top level sets
    own = {section: rules for section, rules in sections.items() if rules != top or section in existing}
    headings = {
        "task_class": {section.task_class: rules for section, rules in own.items() if section.task_class},
        "agent": {section.agent: rules for section, rules in own.items() if section.agent},
    }
    return build_policy(start.document() | top | headings | {"name": _POLICY_NAME})


class _Record(NamedTuple):
    """An option's results. `nuisance` adds up how late and how often it fires, and what it changes."""

    changes: Changes
    missed: int
    false_alarms: int
    nuisance: float


def _best(group: Group, runs: Sequence[RecordedRun], options: Iterable[Option], budget: float) -> Choice:
    """Only `runs` inform the choice. The first option is the starting one, and earlier ones win ties."""
    if not group.can_choose:
        return Choice({}, "too few labels to choose by")
    onsets = {run.run_id: run.onset_step or 0 for run in runs if run.truth == "stuck"}
    fine = {run.run_id for run in runs if run.truth == "fine"}
    records = [_record(option, onsets, fine) for option in options]
    start, allowed = records[0], _allowance(budget, len(fine))
    if start.false_alarms <= allowed and not group.has_enough_labels:
        return Choice({}, "within the budget, and too few labels to look for better")

    fewest = min(record.false_alarms for record in records)
    affordable = [record for record in records if record.false_alarms <= max(allowed, fewest)]
    # With few stuck labels, the quietest candidate would win by catching nothing. So change least.
    leader = min(affordable, key=_errors if group.has_enough_labels else lambda record: record.missed)
    # A shorter stall window is always sooner, but eats the margin over healthy runs. Only errors move it.
    equals = [
        record
        for record in affordable
        if _errors(record) == _errors(leader)
        and record.changes.get("stall_s") == leader.changes.get("stall_s")
    ]
    best = min(equals, key=lambda record: record.nuisance)
    return Choice(best.changes, _reason(best, start, allowed))


def _allowance(budget: float, fine_runs: int) -> int:
    """How many false alarms the budget buys. Rounding first keeps 29% of 100 from being 28."""
    return int(round(budget * fine_runs, 6))


def _errors(record: _Record) -> tuple[int, int]:
    return record.missed, record.false_alarms


def _record(option: Option, onsets: dict[str, int], fine: set[str]) -> _Record:
    """Firing before the onset earns nothing, and each repeated alarm costs as much as a step of delay."""
    costs = [
        max(flag.step - onset, 0) + flag.raised
        for run_id, onset in onsets.items()
        if (flag := option.flags.get(run_id))
    ]
    nuisance = sum(costs) / max(len(costs), 1) + STEPS_PER_CHANGE * len(option.changes)
    return _Record(option.changes, len(onsets) - len(costs), len(fine & option.flags.keys()), nuisance)


def _reason(best: _Record, start: _Record, allowed: int) -> str:
    if best.false_alarms > allowed:
        return "no candidate is within the budget, and this comes closest"
    if best is start:
        return "no candidate within the budget does better"
    if start.false_alarms > allowed:
        return "the starting settings are over the budget"
    if best.missed < start.missed:
        return "it catches more within the budget"
    if best.false_alarms < start.false_alarms:
        return "it catches as many, with fewer false alarms"
    return "it catches as many, sooner or with fewer repeats"

"""From the sweep's results on some of the runs to a whole policy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from runvitals.streams.calibrate.alarms import Alarm, Alarms, merge
from runvitals.streams.calibrate.candidates import Changes
from runvitals.streams.calibrate.choice import Choice, Option, allowance, choose
from runvitals.streams.calibrate.groups import Group, sections_of
from runvitals.streams.calibrate.history import TOP, Section
from runvitals.streams.calibrate.norms import Spend, derive_budgets
from runvitals.streams.calibrate.sweep import Sweep
from runvitals.streams.calibrate.timing import MIN_HEALTHY_RUNS, Pace, Timing, derive_timing
from runvitals.tables.policy import Policy, build_policy

POLICY_NAME = "calibrated"

_UNSET_BY_DEFAULT = ("estimated_remaining_s", "budget_tokens", "budget_usd")

Timings = Mapping[Section, Timing]


class Fit(NamedTuple):
    policy: Policy
    timings: Timings
    choices: Mapping[Group, Choice]


@dataclass(frozen=True)
class Fitter:
    start: Policy
    budget: float
    sweeps: Mapping[Group, Sweep]
    paces: Mapping[Section, Sequence[Pace]]
    spends: Mapping[Section, Sequence[Spend]]

    def fit(self, held_out: frozenset[str] = frozenset()) -> Fit:
        """No label or timing of a run in `held_out` has a say in the result."""
        timings = {}
        for section, paces in self.paces.items():
            known = [pace for pace in paces if pace.run_id not in held_out]
            if known and len(paces) >= MIN_HEALTHY_RUNS:
                timings[section] = derive_timing(known)
        choices = {group: self._choose(group, timings, held_out) for group in self.sweeps}
        changes: dict[Section, Changes] = {}
        for group, choice in choices.items():
            for section in (group.section, *dict.fromkeys(run.section for run in group.runs)):
                budgets, rules = derive_budgets(self.spends.get(section, ()), held_out), group.rules
                # A budget is somebody's decision, so only a missing one is filled in.
                missing = {name: value for name, value in budgets.items() if getattr(rules, name) is None}
                changes[section] = {**missing, **_timing_changes(timings.get(section)), **choice.changes}
        return Fit(_assemble(self.start, changes), timings, choices)

    def candidates(self, group: Group, fit: Fit) -> list[Option]:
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
        false_alarms = [len(fine & stall.alarms.keys()) for stall in stalls]
        # No loop setting takes back a window's false alarms, so one that is over the budget alone is dropped.
        most = max(allowance(self.budget, len(fine)), min(false_alarms))
        kept = [
            stall
            for stall, count in zip(stalls, false_alarms, strict=True)
            if count <= most or not stall.changes
        ]
        options = (option for stall in kept for option in self._with_loops(group, stall))
        return choose(group, runs, options, self.budget)

    def _with_loops(self, group: Group, stall: Option) -> Iterator[Option]:
        """The starting loop settings come first."""
        for index, changes in enumerate(group.loop_candidates):
            yield Option({**changes, **stall.changes}, merge(self.sweeps[group].loops[index], stall.alarms))

    def _stall_options(self, group: Group, timings: Timings) -> Iterator[Option]:
        """The derived windows, then the others from the nearest, so that it moves no further than it must."""
        stalls = self.sweeps[group].stalls
        windows = {section: timing.stall_s for section, timing in timings.items()}
        derived: dict[str, Alarm] = {}
        for run in group.runs:
            if alarm := stalls[windows.get(run.section, group.rules.stall_s)].get(run.run_id):
                derived[run.run_id] = alarm
        yield Option({}, derived)
        usual_s = max(windows.get(run.section, group.rules.stall_s) for run in group.runs)
        tried: list[Alarms] = [derived]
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
    return build_policy(start.document() | top | headings | {"name": POLICY_NAME})


def _timing_changes(timing: Timing | None) -> Changes:
    if timing is None:
        return {}
    return {"estimated_remaining_s": timing.estimated_remaining_s, "stall_s": timing.stall_s}

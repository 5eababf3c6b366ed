"""Judges every run under every candidate.

Loop settings never move `stalled`, nor the stall window `stuck_loop`. So each is swept alone, and any
pair of them is known without a replay.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from runvitals.streams.calibrate.alarms import Alarm, find_alarm, judge
from runvitals.streams.calibrate.candidates import candidate_policy
from runvitals.streams.calibrate.cores import split, work_through
from runvitals.streams.calibrate.groups import Group
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.tables.policy import Policy

ReportProgress = Callable[[int, int | None], None]

Family = list[tuple[int, Policy]]
"""Loop candidates, by index, that differ only in hysteresis. The quickest to confirm comes first."""

# Under any other loop verdict, a loop is either raised or may be lying hidden.
_FREE_OF_LOOPS = ("working", "uncertain", "unreachable", "ended", "expired")
_THRESHOLDS = ("recur_weight", "recur_writes", "reply_repeats", "restart_runs")


@dataclass
class Sweep:
    """One group's alarms by run id: for each loop candidate's index, and for each stall window."""

    loops: defaultdict[int, dict[str, Alarm]] = field(default_factory=lambda: defaultdict(dict))
    stalls: defaultdict[float, dict[str, Alarm]] = field(default_factory=lambda: defaultdict(dict))

    def absorb(self, part: "Sweep") -> None:
        for index, alarms in part.loops.items():
            self.loops[index] |= alarms
        for window_s, alarms in part.stalls.items():
            self.stalls[window_s] |= alarms


def sweep(groups: Sequence[Group], jobs: int, report_progress: ReportProgress) -> dict[Group, Sweep]:
    work = {group: partial(_sweep_runs, *_families(group), _stall_policies(group)) for group in groups}
    shifts = [(group, runs) for group in groups for runs in split(group.runs)]
    parts = work_through([(work[group], runs) for group, runs in shifts], jobs)
    sweeps = {group: Sweep() for group in groups}
    for done, ((group, _), part) in enumerate(zip(shifts, parts, strict=True), start=1):
        sweeps[group].absorb(part)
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
            alarm = find_alarm(judge(run, policy), ("stalled",))
            if alarm is None:
                break  # nor will it stall under a longer window
            part.stalls[window_s][run.run_id] = alarm
    return part


def _sweep_family(family: Family, run: RecordedRun, part: Sweep) -> bool:
    """Returns whether the run shows any sign of a loop."""
    for tried, (index, policy) in enumerate(family):
        judged = judge(run, policy)
        if all(change.to in _FREE_OF_LOOPS for _, change in judged if change.check == "loop"):
            return tried > 0  # nor will a slower confirmation find one
        if alarm := find_alarm(judged, ("stuck_loop",)):
            part.loops[index][run.run_id] = alarm
    return True

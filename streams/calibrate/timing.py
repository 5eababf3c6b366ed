"""A section's duration estimate and stall window, from its healthy runs. Needs no labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runvitals.streams.calibrate.alarms import judge
from runvitals.streams.calibrate.candidates import STALL_WINDOWS_S
from runvitals.streams.calibrate.groups import Group, by_section
from runvitals.streams.calibrate.history import RecordedRun, Section
from runvitals.streams.calibrate.statistics import percentile
from runvitals.streams.calibrate.sweep import Sweep
from runvitals.tables.policy import Policy
from runvitals.times import parse_time
from runvitals.verdicts import VerdictChange

MIN_HEALTHY_RUNS = 20
DURATION_PERCENTILE = 95
QUIET_PERCENTILE = 99
STALL_MARGIN = 1.5

_LONGEST_ESTIMATE_S = 10**9


class Pace(NamedTuple):
    """One healthy run. `quiet_s` is the shortest stall window that it would not have tripped."""

    run_id: str
    working_s: float
    quiet_s: float


@dataclass(frozen=True)
class Timing:
    """Percentiles of healthy runs, and the two settings that follow from them."""

    median_duration_s: float
    quiet_s: float
    estimated_remaining_s: float
    stall_s: float


def healthy_runs(group: Group, start: Policy) -> dict[RecordedRun, list[VerdictChange]]:
    """Each with its `loop` records."""
    ended_well = (run for run in group.runs if run.ended_well and run.truth in ("fine", None))
    loops = ((run, [one for _, one in judge(run, start) if one.check == "loop"]) for run in ended_well)
    return {run: loop for run, loop in loops if run.truth or not _ended_in_a_loop(loop)}


def measure_paces(
    group: Group, swept: Sweep, healthy: Mapping[RecordedRun, Sequence[VerdictChange]]
) -> dict[Section, list[Pace]]:
    """A section with a clock but no healthy run has an empty list."""
    return {
        section: [_pace(run, healthy[run], group, swept) for run in runs if run in healthy]
        for section, runs in by_section(run for run in group.runs if run.has_clock).items()
    }


def derive_timing(paces: Sequence[Pace]) -> Timing:
    durations = [pace.working_s for pace in paces]
    quiet_s = percentile([pace.quiet_s for pace in paces], QUIET_PERCENTILE)
    roomy = (window for window in STALL_WINDOWS_S if window >= quiet_s * STALL_MARGIN)
    return Timing(
        median_duration_s=percentile(durations, 50),
        quiet_s=quiet_s,
        estimated_remaining_s=min(math.ceil(percentile(durations, DURATION_PERCENTILE)), _LONGEST_ESTIMATE_S),
        stall_s=next(roomy, max(quiet_s, STALL_WINDOWS_S[-1])),
    )


def _pace(run: RecordedRun, loop: Sequence[VerdictChange], group: Group, swept: Sweep) -> Pace:
    ended_at = (run.final_stop and run.final_stop.ts) or max(run.times)
    untripped = (window for window in group.stall_windows_s if run.run_id not in swept.stalls[window])
    working_s = max(ended_at - run.times[0] - _waited_s(loop, ended_at), 0)
    return Pace(run.run_id, working_s, next(untripped, group.stall_windows_s[-1]))


def _ended_in_a_loop(loop: Sequence[VerdictChange]) -> bool:
    """A run that polled and then went on is healthy. Leaving it out would make the stall window too short."""
    latest = [change.to for change in loop if change.to in ("working", "stuck_loop")]
    return latest[-1:] == ["stuck_loop"]


def _waited_s(loop: Sequence[VerdictChange], ended_at: float) -> float:
    """Time under a valid lease, during which a live run's estimate does not count down."""
    times = [*(min(parse_time(change.at), ended_at) for change in loop), ended_at]
    return sum(times[index + 1] - times[index] for index, change in enumerate(loop) if change.to == "waiting")

"""Tries a policy on recorded runs: the alarms that it raises, and how well they agree with the labels."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from runvitals.events import Resolution
from runvitals.streams.analysis.calibrate.history import RecordedRun
from runvitals.streams.analysis.calibrate.statistics import Median, Share, median, share
from runvitals.streams.analysis.replay.comparison import raises_an_alarm
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Arrival, ClockReading
from runvitals.streams.log.alarms import AlarmKey, alarm_key
from runvitals.tables.engine import RunFold
from runvitals.tables.policy import Policy
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange, needs_a_person

STUCK_VERDICTS = ("stuck_loop", "stalled")

Judged = list[tuple[float, VerdictChange]]
"""Each change with its place. A run may have no clock, so that counts its events; an incident's is a time."""


class OutOfTime(Exception):
    pass


def try_run(run: RecordedRun, policy: Policy) -> Judged:
    """With no table of runs and no incidents, as a sweep asks this hundreds of times for each run."""
    judged: Judged = []
    changes: list[VerdictChange] = []
    fold, state = RunFold(policy), None
    for place, (event, observed_at) in enumerate(run.arrivals, start=1):
        state = fold.apply(state, event, observed_at, changes)
        if changes:
            judged += [(place, change) for change in changes]
            changes.clear()
    if state is not None:
        fold.finish(state, run.clock_ends_at or state.clock.arrived_at, changes)
    return judged + [(len(run.arrivals) + 1, change) for change in changes]


def try_together(
    items: Iterable[Arrival | ClockReading], policy: Policy | None, until: float, deadline: float = inf
) -> Judged:
    """With incidents, and as if nobody had resolved an alarm.

    With no `policy`, the logged ones judge. `deadline` is a reading of `time.monotonic`.
    """
    judged: Judged = []
    replay, events = Replay(policy, until, incidents=True), Counter[str]()
    for item in items:
        if time.monotonic() > deadline:
            raise OutOfTime
        if isinstance(item, Arrival):
            events[item.event.run_id] += 1
            if isinstance(item.event, Resolution):
                # It names no check now, but still tells the run's timers how late it is.
                item = item._replace(event=replace(item.event, check=""))
        judged += [(events[change.run_id], change) for change in replay.feed(item)]
    for change in replay.end():
        judged.append(
            (parse_time(change.at) if isinstance(change, Incident) else events[change.run_id] + 1, change)
        )
    return judged


@dataclass
class Episode:
    """One alarm, from the place where it was raised to the place where it ended."""

    alarm: VerdictChange
    start: float
    end: float = inf
    expired: bool = False


Episodes = Mapping[AlarmKey, Sequence[Episode]]


def episodes_in(judged: Judged) -> Episodes:
    episodes: dict[AlarmKey, list[Episode]] = {}
    for place, change in judged:
        key, is_alarm = alarm_key(change), needs_a_person(change.severity)
        if key in episodes and (last := episodes[key][-1]).end == inf:
            if is_alarm and change.to == last.alarm.to:
                continue
            last.end, last.expired = place, change.to == "expired"
        if is_alarm:
            episodes.setdefault(key, []).append(Episode(change, place))
    return episodes


class Flag(NamedTuple):
    """The first time that a run was called stuck, and how many times it was in all."""

    step: int
    verdict: str
    raised: int
    reason: str


Flags = Mapping[str, Flag]
"""By run id. A run that was never called stuck is absent."""


def flag_in(run: RecordedRun, judged: Judged, verdicts: tuple[str, ...] = STUCK_VERDICTS) -> Flag | None:
    raised = [pair for pair in judged if pair[1].to in verdicts and raises_an_alarm(pair[1])]
    if not raised:
        return None
    place, first = raised[0]
    events = int(place) - (first.to == "stalled")  # a stall is noticed at the next event, but began before
    return Flag(run.totals[min(events, len(run.arrivals))][0], first.to, len(raised), first.reason)


def merge(some: Flags, others: Flags) -> Flags:
    """The flags of two checks, as one policy would raise them."""
    merged = {**some, **others}
    for run_id in some.keys() & others.keys():
        one, other = some[run_id], others[run_id]
        first = one if one.step <= other.step else other
        merged[run_id] = first._replace(raised=one.raised + other.raised)
    return merged


class Trial(NamedTuple):
    """`alerts` counts every record at warning or above, by verdict."""

    flags: Flags
    alerts: Counter[str]


def try_policy(runs: Iterable[RecordedRun], policy: Policy) -> Trial:
    flags, alerts = {}, Counter[str]()
    for run in runs:
        judged = try_run(run, policy)
        alerts.update(change.to for _, change in judged if raises_an_alarm(change))
        if flag := flag_in(run, judged):
            flags[run.run_id] = flag
    return Trial(flags, alerts)


@dataclass(frozen=True)
class Score:
    """Medians are over caught runs. Delay needs an `onset_step`, and tokens need actions that count them."""

    caught: Share
    missed: Share
    false_alarms: Share
    delay_steps: Median | None
    steps_after_alarm: Median | None
    tokens_after_alarm: Median | None


def score(runs: Sequence[RecordedRun], flags: Flags) -> Score:
    stuck = [run for run in runs if run.truth == "stuck"]
    fine = [run for run in runs if run.truth == "fine"]
    caught = [(run, flags[run.run_id].step) for run in stuck if run.run_id in flags]
    return Score(
        caught=share(len(caught), len(stuck)),
        missed=share(len(stuck) - len(caught), len(stuck)),
        false_alarms=share(sum(run.run_id in flags for run in fine), len(fine)),
        delay_steps=median([step - run.onset_step for run, step in caught if run.onset_step is not None]),
        steps_after_alarm=median([run.steps - step for run, step in caught]),
        tokens_after_alarm=median([run.tokens_after(step) for run, step in caught if run.tokens_after(0)]),
    )

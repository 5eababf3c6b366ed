"""What the fold says of one run, reduced to the alarm that a label can judge."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from runvitals.events import Action
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.tables.fold import apply_event, finish
from runvitals.tables.policy import Policy
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.verdicts import VerdictChange

STUCK_VERDICTS = ("stuck_loop", "stalled")

Judged = list[tuple[int, VerdictChange]]
"""A run's verdict changes, each with the number of actions made by then."""


class Alarm(NamedTuple):
    """The first time that a run was called stuck, and how many times it was in all."""

    step: int
    verdict: str
    raised: int
    reason: str


Alarms = Mapping[str, Alarm]
"""By run id. A run that raised none is absent."""


class Replayed(NamedTuple):
    """`alerts` counts every record at warning or above, by verdict."""

    alarms: Alarms
    alerts: Counter[str]


def judge(run: RecordedRun, policy: Policy) -> Judged:
    judged: Judged = []
    changes: list[VerdictChange] = []
    state, steps = None, 0
    for event, observed_at in run.arrivals:
        state = apply_event(state, event, observed_at, policy, changes)
        before = steps
        steps += type(event) is Action
        if changes:
            # A stall is noticed at the next event, but it began before that.
            judged += [(before if change.to == "stalled" else steps, change) for change in changes]
            changes.clear()
    if state is not None:
        finish(state, run.clock_ends_at or state.clock.arrived_at, changes)
    return judged + [(steps, change) for change in changes]


def find_alarm(judged: Judged, verdicts: tuple[str, ...] = STUCK_VERDICTS) -> Alarm | None:
    raised = [pair for pair in judged if pair[1].to in verdicts and needs_a_person(pair[1].severity)]
    if not raised:
        return None
    step, first = raised[0]
    return Alarm(step, first.to, len(raised), first.reason)


def merge(some: Alarms, others: Alarms) -> Alarms:
    """The alarms of two checks, as one policy would raise them."""
    merged = {**some, **others}
    for run_id in some.keys() & others.keys():
        one, other = some[run_id], others[run_id]
        first = one if one.step <= other.step else other
        merged[run_id] = first._replace(raised=one.raised + other.raised)
    return merged


def replay(runs: Iterable[RecordedRun], policy: Policy) -> Replayed:
    alarms, alerts = {}, Counter[str]()
    for run in runs:
        judged = judge(run, policy)
        alerts.update(change.to for _, change in judged if needs_a_person(change.severity))
        if alarm := find_alarm(judged):
            alarms[run.run_id] = alarm
    return Replayed(alarms, alerts)

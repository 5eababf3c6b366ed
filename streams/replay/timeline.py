"""One run's events and verdict changes, in the order in which they happened to it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runvitals.streams.records import Arrival
from runvitals.tables.fold import apply_event, apply_tick, finish
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.tables.run_table import resolves_an_incident
from runvitals.times import format_time
from runvitals.verdicts import VerdictChange


class Applied(NamedTuple):
    """An event, and the run's count of actions after it."""

    arrival: Arrival
    step: int


def timeline(arrivals: Iterable[Arrival], policy: Policy, until: float) -> Iterator[Applied | VerdictChange]:
    run: Run | None = None
    for arrival in arrivals:
        if resolves_an_incident(arrival.event):
            yield Applied(arrival, run.task.steps if run else 0)
            continue
        waited: list[VerdictChange] = []
        changes: list[VerdictChange] = []
        if run is not None:
            run = apply_tick(run, arrival.observed_at, waited)
        run = apply_event(run, arrival.event, arrival.observed_at, policy, changes)
        now = format_time(run.clock.now)
        yield from waited
        yield from (change for change in changes if change.at != now)  # timers that the event's time passed
        yield Applied(arrival, run.task.steps)
        yield from (change for change in changes if change.at == now)
    if run is not None:
        last: list[VerdictChange] = []
        finish(run, until, last)
        yield from last

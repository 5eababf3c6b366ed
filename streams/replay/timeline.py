"""One run's events and verdict changes, in the order in which they happened to it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runvitals.streams.records import Arrival, ClockReading
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.tables.run_table import RunFold
from runvitals.times import format_time
from runvitals.verdicts import VerdictChange


class Applied(NamedTuple):
    """An event, and the run's count of actions after it."""

    arrival: Arrival
    step: int


def timeline(
    items: Iterable[Arrival | ClockReading], policy: Policy, until: float
) -> Iterator[Applied | VerdictChange]:
    """A reading that carries a policy replaces `policy` from there on."""
    run: Run | None = None
    fold = RunFold(policy)
    for item in items:
        if isinstance(item, ClockReading):
            if item.policy is not None:
                fold.adopt(item.policy.policy, item.policy.live)
            continue
        waited: list[VerdictChange] = []
        changes: list[VerdictChange] = []
        if run is not None:
            run = fold.tick(run, item.observed_at, waited)
        run = fold.apply(run, item.event, item.observed_at, changes)
        now = format_time(run.clock.now if run else 0)
        yield from waited
        yield from (change for change in changes if change.at != now)  # timers that the event's time passed
        yield Applied(item, run.task.steps if run else 0)
        yield from (change for change in changes if change.at == now)
    if run is not None:
        last: list[VerdictChange] = []
        fold.finish(run, until, last)
        yield from last

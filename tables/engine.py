"""Both folds, wired together: events, policies and the time in; verdict changes and incidents out."""

from collections.abc import Callable, Iterable, Iterator

from runvitals.events import Event
from runvitals.tables.across.group_table import GroupTable, SignalQueue
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.fold import RunFold as RunFold
from runvitals.tables.fold import resolves_an_incident as resolves_an_incident
from runvitals.tables.keyed import KeyedTable
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run
from runvitals.verdicts import IncidentUpdate, VerdictChange


class Engine:
    """For whoever judges all the runs in one process. A worker has a table of each fold per partition.

    A driver that saves state finds it in `runs` and `groups`, and empties their `unsaved`.
    """

    def __init__(
        self,
        policy: Policy = DEFAULT_POLICY,
        *,
        incidents: bool = True,
        updates: bool = False,
        table: Callable[[RunFold], KeyedTable[Run, Event]] = KeyedTable,
        waiting: SignalQueue | None = None,
    ) -> None:
        self.signaller = Signaller(policy) if incidents else None
        self._fold = RunFold(policy, self.signaller)
        self.runs = table(self._fold)
        self.groups = GroupTable(waiting, updates=updates)

    @property
    def policy(self) -> Policy:
        return self._fold.policy

    def adopt(self, policy: Policy, live: bool = False, schedules: Iterable[str] = (), at: float = 0) -> None:
        self._fold.adopt(policy, live, schedules, at)
        self._pass_signals_on()

    def feed(self, event: Event, observed_at: float) -> list[VerdictChange]:
        """Its run's changes. Groups hear of it at the next `advance`."""
        self.runs.feed(event.run_id, event, observed_at)
        self._pass_signals_on()
        return self.runs.take_changes()

    def advance(self, now: float) -> list[VerdictChange]:
        """Everything observed before `now` has been fed. Groups are judged up to the last whole second."""
        self.runs.fire_due(now)
        self._pass_signals_on()
        self.groups.advance(now // 1)
        return self.runs.take_changes() + self.groups.take_changes()

    def finish(self, until: float) -> Iterator[VerdictChange]:
        """The history is over: run every clock on to `until`, with no grace."""
        for run_id in self.runs.drain():
            self.runs.fire(run_id, until, finish=True)
            self._pass_signals_on()
            yield from self.runs.take_changes()
        self.groups.finish(until)
        yield from self.groups.take_changes()

    def take_updates(self) -> list[IncidentUpdate]:
        return self.groups.take_updates()

    def _pass_signals_on(self) -> None:
        if self.signaller is not None and self.signaller.signals:
            self.groups.waiting.add(self.signaller.take())


def judge(
    arrivals: Iterable[tuple[Event, float]], policy: Policy, until: float | None = None
) -> list[VerdictChange]:
    """All the verdict changes of one run. Its clock stops at its last event, or runs on to `until`."""
    changes: list[VerdictChange] = []
    run, fold = None, RunFold(policy)
    for event, observed_at in arrivals:
        run = fold.apply(run, event, observed_at, changes)
    if run is not None:
        fold.finish(run, run.clock.arrived_at if until is None else until, changes)
    return changes

"""Feeds recorded history to the fold."""

from collections.abc import Callable, Iterable, Iterator
from math import inf

from runvitals.events import Action, Event, RunStarted
from runvitals.streams.records import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.streams.replay.spilling import SpillingRunTable, SpillingSignalQueue
from runvitals.tables.across.group_table import GroupTable
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run_table import RunFold, resolves_an_incident
from runvitals.verdicts import VerdictChange


def may_have_lost_start(first_event: Event, history_is_cut: bool) -> bool:
    return history_is_cut and not isinstance(first_event, RunStarted)


def judge_run(arrivals: Iterable[Arrival], policy: Policy, until: float | None = None) -> list[VerdictChange]:
    """All the verdict changes of one run. Its clock stops at its last event, or runs on to `until`."""
    changes: list[VerdictChange] = []
    run, fold = None, RunFold(policy)
    for event, observed_at in arrivals:
        run = fold.apply(run, event, observed_at, changes)
    if run is not None:
        fold.finish(run, run.clock.arrived_at if until is None else until, changes)
    return changes


class Replay:
    """One pass over a history. Each run's changes come in order; those that silence causes come last.

    With `incidents`, those follow at the very end, since a file need not be in time order.
    With no `policy`, it judges by those in the log, and else by the defaults.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        until: float | None = None,
        on_rejection: Callable[[Rejection], None] | None = None,
        history_is_cut: bool = False,
        incidents: bool = False,
    ) -> None:
        self._follows_the_log = policy is None
        self.policy = policy = policy or DEFAULT_POLICY
        self.events = self.actions = self.runs = self.rejections = self.runs_without_start = 0
        self._until = until
        self._on_rejection = on_rejection
        self._history_is_cut = history_is_cut
        self._latest = 0.0
        self._signaller = Signaller(policy) if incidents else None
        self._fold = RunFold(policy, self._signaller)
        self._table = SpillingRunTable(self._fold)
        self._groups = GroupTable(SpillingSignalQueue())
        self._table.on_close = self._groups.on_close = self._reject_closed

    def run(self, items: Iterable[Item]) -> Iterator[VerdictChange]:
        for item in items:
            if changes := self.feed(item):
                yield from changes
        yield from self.end()

    def feed(self, item: Item) -> list[VerdictChange]:
        changes: list[VerdictChange] = []
        if isinstance(item, Arrival | ClockReading):
            if item.observed_at > (inf if self._until is None else self._until):
                return changes
            self._latest = max(self._latest, item.observed_at)
            if isinstance(item, Arrival):
                return self._apply(item)
            if item.policy is not None and self._follows_the_log:
                self.policy = item.policy.policy
                self._fold.adopt(self.policy, item.policy.live, item.policy.schedules, item.observed_at)
                self._pass_signals_on()
        elif isinstance(item, Truncation):
            self._history_is_cut = True
        else:
            self._reject(item)
        return changes

    def end(self) -> Iterator[VerdictChange]:
        """Run every clock on to the end of the history."""
        end_at = self._latest if self._until is None else self._until
        for run_id in self._table.drain():
            self._table.fire(run_id, end_at, finish=True)
            self._pass_signals_on()
            yield from self._table.take_changes()
        if self._signaller is not None:
            self._groups.finish(end_at)
            yield from self._groups.take_changes()

    def _apply(self, arrival: Arrival) -> list[VerdictChange]:
        event = arrival.event
        self.events += 1
        self.actions += type(event) is Action
        if not self._table.recall(event.run_id) and not resolves_an_incident(event):
            self.runs += 1
            self.runs_without_start += may_have_lost_start(event, self._history_is_cut)
        self._table.feed(event.run_id, event, arrival.observed_at)
        self._pass_signals_on()
        return self._table.take_changes()

    def _pass_signals_on(self) -> None:
        if self._signaller is not None and self._signaller.signals:
            self._groups.waiting.add(self._signaller.take())

    def _reject_closed(self, key: str, cause: str, problem: str, at: float) -> None:
        self._reject(Rejection(f"run {key}", f"it was closed, as {problem}"))

    def _reject(self, rejection: Rejection) -> None:
        self.rejections += 1
        if self._on_rejection is not None:
            self._on_rejection(rejection)

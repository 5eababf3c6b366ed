"""Feeds recorded history to the fold."""

from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import cast

from runvitals.events import Action, Event, RunStarted
from runvitals.streams.log import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.streams.spilling import SpillingRunTable, SpillingSignalQueue
from runvitals.tables.engine import Engine, resolves_an_incident
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run
from runvitals.verdicts import IncidentUpdate, VerdictChange


def may_have_lost_start(first_event: Event, history_is_cut: bool) -> bool:
    return history_is_cut and not isinstance(first_event, RunStarted)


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
        updates: bool = False,
    ) -> None:
        self._follows_the_log = policy is None
        self.events = self.actions = self.runs = self.rejections = self.runs_without_start = 0
        self._until = until
        self._on_rejection = on_rejection
        self._history_is_cut = history_is_cut
        self._latest = 0.0
        self.engine = engine = Engine(
            policy or DEFAULT_POLICY,
            incidents=incidents,
            updates=updates,
            table=SpillingRunTable,
            waiting=SpillingSignalQueue(),
        )
        engine.runs.on_close = engine.groups.on_close = self._reject_closed
        self._recall = cast(SpillingRunTable, engine.runs).recall

    @property
    def policy(self) -> Policy:
        return self.engine.policy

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
                logged = item.policy
                self.engine.adopt(logged.policy, logged.live, logged.schedules, item.observed_at)
        elif isinstance(item, Truncation):
            self._history_is_cut = True
        else:
            self._reject(item)
        return changes

    def end(self) -> Iterator[VerdictChange]:
        """Run every clock on to the end of the history."""
        return self.engine.finish(self._latest if self._until is None else self._until)

    def state_of(self, run_id: str) -> Run | None:
        self._recall(run_id)
        return self.engine.runs.unpacked(run_id, self._latest)

    def take_updates(self) -> list[IncidentUpdate]:
        return self.engine.take_updates()

    def _apply(self, arrival: Arrival) -> list[VerdictChange]:
        event = arrival.event
        if not self._recall(event.run_id) and not resolves_an_incident(event):
            self.runs += 1
            self.runs_without_start += may_have_lost_start(event, self._history_is_cut)
        changes = self.engine.feed(event, arrival.observed_at)
        self.events += 1
        if type(event) is Action:
            run = self.engine.runs.states.get(event.run_id)
            self.actions += not (isinstance(run, Run) and run.resent)
        return changes

    def _reject_closed(self, key: str, cause: str, problem: str, at: float) -> None:
        self._reject(Rejection(f"run {key}", f"it was closed, as {problem}"))

    def _reject(self, rejection: Rejection) -> None:
        self.rejections += 1
        if self._on_rejection is not None:
            self._on_rejection(rejection)

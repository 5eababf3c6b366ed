"""What a run did, event by event. The fold goes over its stored events again, to say what it made of each."""

import logging
from copy import copy
from typing import Any

from runvitals.events import Action, Event, GuardActed, Lease, LeaseReleased, Resolution, RunStopped
from runvitals.streams.records import Arrival
from runvitals.streams.server.storage.store import Store
from runvitals.streams.server.view.receipts import EffectEvent, Receipts
from runvitals.streams.server.view.state import is_of_its_run, when
from runvitals.streams.server.view.steps import Timeline
from runvitals.tables.checks.effect import Effect
from runvitals.tables.fold import apply_event
from runvitals.tables.guarding import recoveries
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.verdicts import VerdictChange

MAX_EVENTS = 50_000
"""Of one run, when it is opened."""
MAX_EVENTS_KEPT = 150_000
"""Of all the runs that have been opened lately."""
MAX_GUARD_ACTIONS = 50
_BATCH = 1000

log = logging.getLogger(__name__)


class Activity:
    """Use it on the store's thread."""

    def __init__(self, run_id: str, policy: Policy) -> None:
        self.run_id, self.policy = run_id, policy
        self.run: Run | None = None
        self.timeline, self.receipts = Timeline(), Receipts()
        self.first: dict[int, Arrival] = {}
        self.last_event_at: float | None = None
        self.events = 0
        self._position = 0
        self._unread: list[int] = []
        self._guarded: list[Event | VerdictChange] = []
        self._guard_steps: list[int] = []

    def read_on(self, store: Store) -> bool:
        """Takes a batch, so that a long run does not hold up ingest. Returns whether there is more."""
        unread = self._unread or store.event_positions(self.run_id, self._position, MAX_EVENTS)
        for position, arrival in store.arrivals_at(unread[:_BATCH]).items():
            self.first = self.first or {position: arrival}
            self._position, self.events = position, self.events + 1
            try:
                self._apply(position, *arrival)
            except Exception:  # the run was closed for it, and people will want to see what came before
                log.debug("the view passes over an event of %r", self.run_id, exc_info=True)
        self._unread = unread[_BATCH:]
        return bool(self._unread)

    def _apply(self, position: int, event: Event, observed_at: float) -> None:
        if not is_of_its_run(event):
            return
        if not isinstance(event, Resolution):
            self.last_event_at = observed_at
        earlier = self.run or Run(self.run_id, self.policy, observed_at)
        task, event_ids, at_evidence = earlier.task, earlier.event_ids, earlier.task.at_evidence
        effect = earlier.effects.entries.get(event.operation_id) if isinstance(event, EffectEvent) else None
        before = copy(effect) if effect else Effect()
        changes: list[VerdictChange] = []
        run = self.run = apply_event(earlier, event, observed_at, self.policy, changes)
        if event.id and run is earlier and run.event_ids is event_ids:
            return  # a repeat
        has_news = (
            run.task.at_evidence is not at_evidence if run.task is task else run.task.at_evidence.steps > 0
        )
        self.timeline.note(position, event if isinstance(event, Action) else None, run.task, has_news)
        if isinstance(event, Lease | LeaseReleased):
            self.receipts.note_lease(event)
        elif isinstance(event, EffectEvent):
            self.receipts.note_effect(event, before, run.effects.entries.get(event.operation_id, before))
        elif isinstance(event, GuardActed):
            self._guard_steps.append(run.task.steps)
        if self._guard_steps:
            self._guarded += [event, *changes] if isinstance(event, GuardActed | RunStopped) else changes

    def guard_actions(self, missed: int) -> list[dict[str, Any]]:
        acts = zip(recoveries(self._guarded), self._guard_steps, strict=True)
        return [
            {
                "at": when(act.ts),
                "step": step + missed,
                "action": act.action,
                "verdict": act.verdict,
                "shadow": bool(act.shadow),
                "recovered": recovered,
            }
            for (act, recovered), step in acts
        ][-MAX_GUARD_ACTIONS:]


class RecentActivities:
    """The page asks each second, so an open run's activity is kept, and only its new events are read."""

    def __init__(self) -> None:
        self._kept: dict[str, Activity] = {}

    def of(self, store: Store, run_id: str, policy: Policy) -> Activity:
        activity = self._kept.pop(run_id, None)
        is_sound = (
            activity is not None
            and activity.policy == policy
            and activity.events < 2 * MAX_EVENTS
            and store.arrivals_at(list(activity.first)) == activity.first  # else retention has been at it
        )
        while len(self._kept) > 100 or sum(one.events for one in self._kept.values()) > MAX_EVENTS_KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[run_id] = activity if activity and is_sound else Activity(run_id, policy)
        return self._kept[run_id]

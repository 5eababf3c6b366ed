"""The embedded fold. One turn judges and stores a batch, and is on disk whole or not at all."""

import logging
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from runvitals.events import Event
from runvitals.streams.records import Arrival
from runvitals.streams.records.lateness import Judged, run_late_s
from runvitals.streams.records.policies import (
    POLICIES_KEY,
    LoggedPolicy,
    decode_policy,
    encode_policy,
    follow_order,
    order_of,
)
from runvitals.streams.records.signals import SIGNAL_RECORD
from runvitals.streams.server.backends.arrival_clock import ArrivalClock
from runvitals.streams.server.storage.store import Store, StoredVerdict
from runvitals.tables.across.group_table import GroupTable
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.codec import UnreadableState
from runvitals.tables.engine import RunFold
from runvitals.tables.keyed import KeyedTable
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run

log = logging.getLogger(__name__)

_WAITING = ""
"""Among the groups' states, the key of the signals whose second is not over yet."""


class Delivery(NamedTuple):
    events: Sequence[Event]
    received_at: float
    order: LoggedPolicy | None = None


class FoldedBatch(NamedTuple):
    arrivals: list[Arrival]
    verdicts: list[StoredVerdict]


class StoredFold:
    """Its turns run on the store's thread."""

    def __init__(self, store: Store, policy: Policy | None, wall_clock: Callable[[], float]) -> None:
        """With no `policy`, the one in the log stays in force."""
        self._wall_clock = wall_clock
        self._store = store
        self._start_order: LoggedPolicy | None = None
        self._policies: list[LoggedPolicy] = []
        self._clock = ArrivalClock(store.clock())
        self._signaller = Signaller(policy or DEFAULT_POLICY)
        self._fold = RunFold(policy or DEFAULT_POLICY, self._signaller)
        self._runs = KeyedTable[Run, Event](self._fold)
        self._groups = GroupTable()
        self._has_failed = False
        self._ticked_at = store.clock()
        for run_id, state in store.states():
            self._runs.load(run_id, state)
        self._load_groups()
        if policy or not self._policies:
            self._start_order = order_of(policy or DEFAULT_POLICY, at_start=True)

    @property
    def policy(self) -> Policy:
        return self._fold.policy

    def turn(self, deliveries: Sequence[Delivery], until: float) -> FoldedBatch:
        """Timers run to `until`, and no later: what came since is still in the queue.

        If it raises, as on a full disk, the turn never happened.
        """
        if self._has_failed:
            self._take_back_failed_turn()
        self._has_failed = True
        try:
            with self._store.transaction():
                turn = self._save(*self._judge(deliveries, until))
        finally:
            self._clock.note_awake(self._wall_clock())
        self._has_failed, self._start_order = False, None
        self._runs.unsaved.clear()
        self._groups.unsaved.clear()
        return turn

    def _judge(self, deliveries: Sequence[Delivery], until: float) -> tuple[list[Arrival], list[Judged]]:
        runs, groups, clock = self._runs, self._groups, self._clock
        arrivals: list[Arrival] = []
        changes: list[Judged] = []
        self._follow(self._start_order)
        for events, received_at, order in deliveries:
            clock.advance(received_at, has_runs=bool(runs.states or groups.states))
            self._follow(order)
            for event in events:
                arrival = Arrival(event, self._observed_at(event))
                arrivals.append(arrival)
                runs.feed(event.run_id, *arrival)
                changes += self._take_changes()
        clock.advance(until, has_runs=bool(runs.states or groups.states))
        if not clock.catching_up:
            self._ticked_at = clock.now
            runs.fire_due(clock.now)
            changes += self._take_changes()
            waiting_since = groups.waiting.first_stamp()
            groups.advance(clock.now // 1)
            if groups.waiting.first_stamp() != waiting_since:
                groups.unsaved.add(_WAITING)
        return arrivals, changes + [Judged(incident, 0) for incident in groups.take_changes()]

    def _follow(self, order: LoggedPolicy | None) -> None:
        """It takes a millisecond of its own, so that a replay can tell what came before it."""
        at = round(self._clock.now + 0.001, 3)
        if logged := order and follow_order(
            self._policies[-1] if self._policies else None, order, observed_at=at
        ):
            self._clock.now = self._ticked_at = at
            self._policies.append(logged)
            self._fold.adopt(logged.policy, logged.live, logged.schedules, at)
            self._groups.unsaved.add(POLICIES_KEY)
            self._take_changes()

    def _observed_at(self, event: Event) -> float:
        """A group's timer dates an event back as a run's does, but not past what the run has had."""
        if not self._clock.catching_up:
            return self._clock.now
        run = self._runs.states.get(event.run_id)
        earliest = max(self._ticked_at, run.clock.arrived_at if isinstance(run, Run) else 0)
        due_at = min(run.due_at if run else inf, max(self._groups.next_due(), earliest))
        return self._clock.observed_at(event.ts, due_at)

    def _take_changes(self) -> list[Judged]:
        if self._signaller.signals:
            self._groups.waiting.add(self._signaller.take())
            self._groups.unsaved.add(_WAITING)
        return [
            Judged(one, run_late_s(self._runs.states.get(one.run_id))) for one in self._runs.take_changes()
        ]

    def _save(self, arrivals: list[Arrival], changes: list[Judged]) -> FoldedBatch:
        store, now = self._store, self._clock.now
        if not (arrivals or self._runs.unsaved or self._groups.unsaved):
            return FoldedBatch([], [])
        store.set_clock(now)
        store.add_events(arrivals)
        for table, set_state in ((self._runs, store.set_state), (self._groups, store.set_group_state)):
            for key in table.unsaved:
                packed = table.packed(key)
                set_state(key, packed.state if packed else None)
        if POLICIES_KEY in self._groups.unsaved:
            store.set_group_state(POLICIES_KEY, b"\n".join(map(encode_policy, self._policies)))
        if self._groups.unsaved:
            waiting = list(self._groups.waiting), {0: int(self._groups.judged_until)}
            store.set_group_state(_WAITING, SIGNAL_RECORD.encode(waiting))
        numbered = enumerate(changes, start=store.last_position())
        added = (store.add_verdict(change, now, 0, offset) for offset, change in numbered)
        return FoldedBatch(arrivals, [stored for stored in added if stored])

    def _load_groups(self) -> None:
        for key, state in self._store.group_states():
            if key == POLICIES_KEY:
                self._policies = [decode_policy(line) for line in state.splitlines()]
                self._fold.adopt(self._policies[-1].policy, self._policies[-1].live)
                continue
            if key != _WAITING:
                self._groups.load(key, state)
                continue
            try:
                signals, watermarks = SIGNAL_RECORD.decode(state)
            except UnreadableState as error:
                log.error("the last moment's signals are lost to incidents: %s", error)
            else:
                self._groups.waiting.add(signals)
                self._groups.judged_until = watermarks[0]

    def _take_back_failed_turn(self) -> None:
        self._clock.note_refusal()
        for run_id in self._runs.unsaved:
            self._runs.load(run_id, self._store.state(run_id))
        self._runs.unsaved.clear()
        self._signaller.start_over()
        self._groups, self._policies = GroupTable(), []
        self._load_groups()

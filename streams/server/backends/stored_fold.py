"""The embedded fold. One turn judges and stores a batch, and is on disk whole or not at all."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from runvitals.events import Event
from runvitals.streams.records import Arrival
from runvitals.streams.records.lateness import Judged, run_late_s
from runvitals.streams.server.backends.arrival_clock import ArrivalClock
from runvitals.streams.server.storage.store import Store, StoredVerdict
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.policy import Policy
from runvitals.tables.run_table import RunTable
from runvitals.verdicts import VerdictChange


class Delivery(NamedTuple):
    events: Sequence[Event]
    received_at: float


class FoldedBatch(NamedTuple):
    arrivals: list[Arrival]
    verdicts: list[StoredVerdict]


class StoredFold:
    """Its turns run on the store's thread."""

    def __init__(self, store: Store, policy: Policy, wall_clock: Callable[[], float]) -> None:
        self._wall_clock = wall_clock
        self._store = store
        self._clock = ArrivalClock(store.clock())
        self._table = RunTable(policy)
        self._unsaved: set[str] = set()
        for _, state in store.states():
            self._table.restore(decode_run(state))

    def turn(self, deliveries: Sequence[Delivery], until: float) -> FoldedBatch:
        """Timers run to `until`, and no later: what came since is still in the queue.

        If it raises, as on a full disk, the turn never happened.
        """
        self._take_back_failed_turn()
        try:
            with self._store.transaction():
                turn = self._save(*self._judge(deliveries, until))
        finally:
            self._clock.note_awake(self._wall_clock())
        self._unsaved.clear()
        return turn

    def _judge(self, deliveries: Sequence[Delivery], until: float) -> tuple[list[Arrival], list[Judged]]:
        table, clock = self._table, self._clock
        arrivals: list[Arrival] = []
        changes: list[Judged] = []
        for events, received_at in deliveries:
            clock.advance(received_at, has_runs=bool(table.runs))
            for event in events:
                run = table.runs.get(event.run_id)
                arrival = Arrival(event, clock.observed_at(event.ts, run.due_at if run else inf))
                arrivals.append(arrival)
                self._unsaved.add(event.run_id)
                changes += map(self._judged, table.apply(*arrival))
        clock.advance(until, has_runs=bool(table.runs))
        if not clock.catching_up:
            changes += map(self._judged, table.tick(clock.now, self._unsaved))
        return arrivals, changes

    def _judged(self, change: VerdictChange) -> Judged:
        return Judged(change, run_late_s(self._table.runs.get(change.run_id)))

    def _save(self, arrivals: list[Arrival], changes: list[Judged]) -> FoldedBatch:
        store, now = self._store, self._clock.now
        if not self._unsaved:
            return FoldedBatch([], [])
        store.set_clock(now)
        store.add_events(arrivals)
        for run_id in self._unsaved:
            run = self._table.runs.get(run_id)
            store.set_state(run_id, encode_run(run) if run else None)
        numbered = enumerate(changes, start=store.last_position())
        added = (store.add_verdict(change, now, 0, offset) for offset, change in numbered)
        return FoldedBatch(arrivals, [stored for stored in added if stored])

    def _take_back_failed_turn(self) -> None:
        if not self._unsaved:
            return
        self._clock.note_refusal()
        for run_id in self._unsaved:
            self._table.runs.pop(run_id, None)
            self._table.schedule.discard(run_id)
            if state := self._store.state(run_id):
                self._table.restore(decode_run(state))
        self._unsaved.clear()

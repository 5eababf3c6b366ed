"""The embedded fold. One turn judges and stores a batch, and is on disk whole or not at all."""

import logging
import uuid
from collections.abc import Iterable, Sequence
from itertools import count
from math import inf
from typing import NamedTuple

from runvitals.events import Event
from runvitals.streams.log import Arrival
from runvitals.streams.log.lateness import Judged, run_late_s
from runvitals.streams.log.policies import (
    POLICIES_KEY,
    LoggedPolicy,
    decode_policy,
    encode_policy,
    follow_order,
    order_of,
)
from runvitals.streams.log.signals import SIGNAL_RECORD
from runvitals.streams.storage.actions import note_policy
from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.store import PlacedVerdict
from runvitals.tables.across.group_table import GroupTable, SignalQueue
from runvitals.tables.across.signals import Signal
from runvitals.tables.codec import UnreadableState
from runvitals.tables.engine import Engine
from runvitals.tables.keyed import Packed
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run
from runvitals.verdicts import Incident, VerdictChange

# A pause this long between two turns is an outage: a restart, or a sleeping laptop.
OUTAGE_S = 3.0
# Twice the longest wait between two retries of the clients.
MAX_CATCH_UP_S = 10.0

RUNS_A_TURN = 20_000
"""Of those that are loaded after a start. A quarter as many may have their timers fired."""

_WAITING = "waiting "
"""Among the groups' states, this and an id is the key of one turn's signals whose second is not over.

The empty key has how far groups are judged and, as version 2 left it, all such signals.
"""

log = logging.getLogger(__name__)


class Delivery(NamedTuple):
    events: Sequence[Event]
    received_at: float
    order: LoggedPolicy | None = None


class ArrivalClock:
    """The server's absence is no agent's silence, so after an outage timers wait for the clients' queues."""

    def __init__(self, last_reading: float) -> None:
        self.now = self._awake_at = last_reading
        self._held_until = 0.0

    def advance(self, wall_time: float, *, has_runs: bool) -> None:
        """It never goes back, so that the log stays in order."""
        absence = wall_time - self._awake_at
        if absence > OUTAGE_S and has_runs:
            self._held_until = wall_time + min(absence, MAX_CATCH_UP_S)
        self.now = max(self.now, wall_time)
        self.note_awake(wall_time)

    def note_awake(self, wall_time: float) -> None:
        """However long a turn took, requests were taken meanwhile, so it was no outage."""
        self._awake_at = max(self._awake_at, wall_time)

    def note_refusal(self) -> None:
        """Events could not be stored, so their clients will send them again."""
        self._held_until = self._awake_at + MAX_CATCH_UP_S

    @property
    def catching_up(self) -> bool:
        return self.now < self._held_until


class _WaitingSignals(SignalQueue):
    """Each is saved once, though it may wait for many turns."""

    def __init__(self) -> None:
        super().__init__()
        self.unsaved: list[Signal] = []
        self.saved: dict[str, float] = {}
        """Each key, with the latest stamp under it."""

    def add(self, signals: Iterable[Signal]) -> None:
        self.unsaved += (added := list(signals))
        super().add(added)

    def take_changes(self, judged_until: float) -> dict[str, bytes | None]:
        """What to store, or else to delete, by key."""
        changes: dict[str, bytes | None] = {key: None for key, at in self.saved.items() if at < judged_until}
        self.saved = {key: at for key, at in self.saved.items() if key not in changes}
        if signals := [signal for signal in self.unsaved if signal.stamp >= judged_until]:
            key = f"{_WAITING}{uuid.uuid4().hex}"
            changes[key] = SIGNAL_RECORD.encode((signals, {}))
            self.saved[key] = max(signal.stamp for signal in signals)
        self.unsaved = []
        return changes


class StoredFold:
    """Take each turn in a transaction of the indexer, and follow it with `settle`."""

    def __init__(self, indexer: Indexer, policy: Policy | None) -> None:
        """With no `policy`, the one in the log stays in force."""
        self._indexer, self._store = indexer, (store := indexer.store)
        self._engine = Engine(policy or DEFAULT_POLICY, updates=True)
        self._clock, self._ticked_at = ArrivalClock(store.clock()), store.clock()
        self._has_failed = False
        self._waiting = _WaitingSignals()
        self._loaded_up_to: int | None = 0
        """The last row of the states that is in memory, or None once all are."""
        self._load_more_runs()
        self._load_groups()
        is_kept = self._policies and policy is None
        self._start_order = None if is_kept else order_of(policy or DEFAULT_POLICY, at_start=True)

    @property
    def policy(self) -> Policy:
        return self._engine.policy

    def turn(self, deliveries: Sequence[Delivery], until: float) -> None:
        """Timers run to `until`, and no later: what came since is still in the queue."""
        if self._has_failed:
            self._take_back_failed_turn()
        engine, clock, arrivals = self._engine, self._clock, []
        news: list[Arrival | PlacedVerdict] = []
        offsets = count(self._store.last_position())

        def placed(changes: list[VerdictChange], late_s: float) -> list[PlacedVerdict]:
            return [(Judged(change, late_s), max(until, clock.now), 0, next(offsets)) for change in changes]

        self._load_more_runs()
        self._follow(self._start_order)
        for events, received_at, order in deliveries:
            clock.advance(received_at, has_runs=bool(engine.runs.states or engine.groups.states))
            self._follow(order)
            is_catching_up = clock.catching_up
            for event in events:
                if self._loaded_up_to is not None and event.run_id not in engine.runs.states:
                    engine.runs.load(event.run_id, self._store.state(event.run_id))
                observed_at = self._dated_back(event) if is_catching_up else clock.now
                arrivals.append(arrival := Arrival(event, observed_at))
                changes, run = engine.feed(event, observed_at), engine.runs.states.get(event.run_id)
                if type(run) is Run and not run.resent:
                    news.append(arrival)
                if changes:
                    news += placed(changes, run_late_s(run))
        clock.advance(until, has_runs=bool(engine.runs.states or engine.groups.states))
        enough = len(engine.runs.unsaved) + RUNS_A_TURN // 4
        while not clock.catching_up and self._loaded_up_to is None and len(engine.runs.unsaved) < enough:
            # A second at a time, so that timers which piled up in an absence take turns with ingest.
            self._ticked_at = min(clock.now, max(self._ticked_at, engine.runs.schedule.next_due()) + 1)
            for change in engine.advance(self._ticked_at):
                run = None if isinstance(change, Incident) else engine.runs.states.get(change.run_id)
                news += placed([change], run_late_s(run))
            if self._ticked_at == clock.now:
                break
        self._indexer.add(news)
        if arrivals or engine.runs.unsaved or engine.groups.unsaved:
            self._save(arrivals)

    def settle(self, wall_time: float, *, is_stored: bool) -> None:
        """A turn that could not be stored, as on a full disk, never happened."""
        self._clock.note_awake(wall_time)
        self._has_failed = not is_stored
        if is_stored:
            self._start_order = None
            self._engine.runs.unsaved.clear()
            self._engine.groups.unsaved.clear()

    def _follow(self, order: LoggedPolicy | None) -> None:
        """It takes a millisecond of its own, so that a replay can tell what came before it."""
        at, in_force = round(self._clock.now + 0.001, 3), self._policies[-1] if self._policies else None
        if logged := order and follow_order(in_force, order, observed_at=at):
            self._clock.now = self._ticked_at = at
            self._policies.append(logged)
            note_policy(self._store, logged)
            self._engine.adopt(logged.policy, logged.live, logged.schedules, at)
            self._engine.groups.unsaved.add(POLICIES_KEY)

    def _dated_back(self, event: Event) -> float:
        """An event that was sent before a timer ran out, and waited for the server, is dated back to it.

        The date is stored with it, so a replay reaches the same verdicts. A group's timer counts as its
        run's does, but takes it back no further than what the run has had.
        """
        now = self._clock.now
        run = self._engine.runs.unpacked(event.run_id, now)
        earliest = max(self._ticked_at, run.clock.arrived_at if run else 0)
        due_at = min(run.due_at if run else inf, max(self._engine.groups.next_due(), earliest))
        return min(now, max(event.ts, due_at))

    def _save(self, arrivals: list[Arrival]) -> None:
        store, runs, groups = self._store, self._engine.runs, self._engine.groups
        store.set_clock(self._clock.now)
        store.add_events(arrivals)
        store.set_states({run_id: runs.packed(run_id) for run_id in runs.unsaved})
        for run in map(runs.states.get, runs.unsaved):
            if type(run) is Run:
                self._indexer.note_state(run)
        self._indexer.add_updates(self._engine.take_updates())
        states = {key: packed.state if (packed := groups.packed(key)) else None for key in groups.unsaved}
        if POLICIES_KEY in states:
            states[POLICIES_KEY] = b"\n".join(map(encode_policy, self._policies))
        if states := states | self._waiting.take_changes(groups.judged_until):
            store.set_group_states(states | {"": SIGNAL_RECORD.encode(([], {0: int(groups.judged_until)}))})

    def _load_more_runs(self) -> None:
        if self._loaded_up_to is not None:
            runs, rows = self._engine.runs, self._store.states(self._loaded_up_to, RUNS_A_TURN)
            for _, run_id, due_at, state in rows:
                if run_id not in runs.states:
                    runs.load(run_id, state) if due_at is None else runs.put(run_id, Packed(due_at, state))
            self._loaded_up_to = rows[-1][0] if len(rows) == RUNS_A_TURN else None

    def _load_groups(self) -> None:
        self._waiting = _WaitingSignals()
        groups = self._engine.groups = GroupTable(self._waiting, updates=True)
        self._policies: list[LoggedPolicy] = []
        for key, state in self._store.group_states():
            if key == POLICIES_KEY:
                self._policies = [decode_policy(line) for line in state.splitlines()]
                self._engine.adopt(self._policies[-1].policy, self._policies[-1].live)
            elif key and not key.startswith(_WAITING):
                groups.load(key, state)
            else:
                self._load_waiting_signals(key, state)

    def _load_waiting_signals(self, key: str, state: bytes) -> None:
        try:
            signals, watermarks = SIGNAL_RECORD.decode(state)
        except UnreadableState as error:
            log.error("the last moment's signals are lost to incidents: %s", error)
            signals, watermarks = [], {}
        self._waiting.add(signals)  # the next turn saves them anew
        if key:
            self._waiting.saved[key] = -inf
        else:
            self._engine.groups.judged_until = watermarks.get(0, 0)

    def _take_back_failed_turn(self) -> None:
        self._clock.note_refusal()
        runs, signaller = self._engine.runs, self._engine.signaller
        for run_id in runs.unsaved:
            runs.load(run_id, self._store.state(run_id))
        runs.unsaved.clear()
        if signaller:
            signaller.start_over()
        self._load_groups()

"""A keyed fold, and the table that runs one. A driver adds only a store and the I/O."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush
from math import inf
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

from runvitals.verdicts import VerdictChange


class Timed(Protocol):
    due_at: float
    """No tick has anything to do until after this observed time."""


State = TypeVar("State", bound=Timed)
Item = TypeVar("Item", contravariant=True)


class KeyedFold(Protocol[State, Item]):
    """A step changes the state in place, appends to `changes`, and returns None to forget the key."""

    def apply(
        self, state: State | None, item: Item, at: float, changes: list[VerdictChange]
    ) -> State | None: ...

    def tick(self, state: State, now: float, changes: list[VerdictChange]) -> State | None: ...

    def finish(self, state: State, now: float, changes: list[VerdictChange]) -> State | None:
        """As `tick`, when nothing more can be on its way."""

    def close(self, key: str, state: State | None, cause: str, at: float) -> list[VerdictChange]:
        """The last records of a key that cannot go on. `state` is None if it cannot be read."""

    def encode(self, state: State) -> bytes: ...

    def decode(self, data: bytes) -> State: ...


class Packed(Struct, array_like=True, frozen=True, gc=False):
    """A state as it was saved. It is unpacked at its next step, which keeps recovery quick."""

    due_at: float
    state: bytes


CAUSES = {
    "fold_failed": "judging it failed",
    "state_unreadable": "its saved state cannot be read",
    "state_too_large": "its state is too large to save",
}


class KeyedTable(Generic[State, Item]):
    """A key that cannot go on is closed with a last record, and its next item opens it anew."""

    def __init__(self, fold: KeyedFold[State, Item]) -> None:
        self.fold = fold
        self.states: dict[str, State | Packed] = {}
        self.schedule = Schedule()
        self.unsaved: set[str] = set()
        """The keys that were changed or forgotten. The driver empties it."""
        self.changes: list[VerdictChange] = []
        self.on_close: Callable[[str, str, str, float], None] = lambda key, cause, problem, at: None

    def take_changes(self) -> list[VerdictChange]:
        taken, self.changes = self.changes, []
        return taken

    def feed(self, key: str, item: Item, at: float) -> State | None:
        """Returns the key's new state."""
        state: Any = self.states.get(key)
        if type(state) is Packed:
            state = self.unpacked(key, at)
        new = self.step(key, state, item, at)
        self.note_changed(key, new)
        return new

    def step(self, key: str, state: State | None, item: Item, at: float) -> State | None:
        """For a key's items in a row: begin with its `unpacked` state, and end with `note_changed`."""
        try:
            new = self.fold.apply(state, item, at, self.changes)
        except Exception as error:  # a log would deliver the item again, so ending here would be a crash loop
            self.close(key, state, "fold_failed", at, error)
            return None
        if new is not state:
            self.put(key, new)
        return new

    def note_changed(self, key: str, state: State | None) -> None:
        self.unsaved.add(key)
        if state is not None:
            self.schedule.moved[key] = state.due_at

    def due(self, now: float) -> Iterator[str]:
        """The keys with a timer before `now`. The schedule alone would also name those that have moved on."""
        for key in self.schedule.pop_due(now):
            if self.states[key].due_at < now:
                yield key
            if (state := self.states.get(key)) is not None:
                self.schedule.moved[key] = state.due_at

    def fire(self, key: str, now: float, *, finish: bool = False) -> None:
        if (state := self.unpacked(key, now)) is not None:
            try:
                self.put(key, (self.fold.finish if finish else self.fold.tick)(state, now, self.changes))
                self.unsaved.add(key)
            except Exception as error:
                self.close(key, state, "fold_failed", now, error)

    def fire_due(self, now: float) -> None:
        for key in self.due(now):
            self.fire(key, now)

    def drain(self) -> Iterator[str]:
        """Every key, for its last step."""
        return iter(list(self.states))

    def unpacked(self, key: str, at: float) -> State | None:
        held = self.states.get(key)
        if not isinstance(held, Packed):
            return held
        try:
            state = self.states[key] = self.fold.decode(held.state)
        except Exception as error:
            self.close(key, None, "state_unreadable", at, error)
            return None
        return state

    def packed(self, key: str) -> Packed | None:
        state = self.states.get(key)
        if state is None or isinstance(state, Packed):
            return state
        return Packed(state.due_at, self.fold.encode(state))

    def load(self, key: str, data: bytes | None) -> None:
        """Put back what was saved. A state that cannot be read is closed at the next tick."""
        try:
            self.put(key, None if data is None else self.fold.decode(data))
        except Exception:
            self.put(key, Packed(-inf, data or b""))

    def put(self, key: str, state: State | Packed | None) -> None:
        if state is None:
            self.states.pop(key, None)
            self.schedule.discard(key)
        else:
            self.states[key] = state
            self.schedule.moved[key] = state.due_at

    def close(
        self, key: str, state: State | None, cause: str, at: float, error: Exception | None = None
    ) -> None:
        import logging  # a hook starts faster without

        problem = CAUSES[cause] + (f" ({type(error).__name__})" if error else "")
        logging.getLogger(__name__).error("closed %r: %s", key, problem, exc_info=error)
        try:
            self.changes += self.fold.close(key, state, cause, at)
        except Exception:  # what broke the fold may break this too
            self.changes += self.fold.close(key, None, cause, at)
        self.put(key, None)
        self.unsaved.add(key)
        self.on_close(key, cause, problem, at)


class Schedule:
    """A heap that is only told of times moving closer.

    Most events push a run's timer back, and cost one look-up. So a run may come out early: the caller
    ticks it, which does no harm, and notes its due time again.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[float, str]] = []
        self._noted: dict[str, float] = {}
        self.moved: dict[str, float] = {}
        """New due times. They are weighed when the heap is next read: in a backlog, each event brings one."""

    def discard(self, run_id: str) -> None:
        self._noted.pop(run_id, None)
        self.moved.pop(run_id, None)

    def next_due(self) -> float:
        while self.moved:
            run_id, due_at = self.moved.popitem()
            if due_at < self._noted.get(run_id, inf):
                self._noted[run_id] = due_at
                heappush(self._heap, (due_at, run_id))
        if len(self._heap) > 2 * len(self._noted) + 64:
            self._heap = [(at, name) for name, at in self._noted.items()]
            heapify(self._heap)
        while self._heap and self._noted.get(self._heap[0][1]) != self._heap[0][0]:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else inf

    def pop_due(self, now: float) -> list[str]:
        """The runs noted for before `now`, soonest first. They are off the schedule until noted again."""
        due = []
        while self.next_due() < now:
            run_id = heappop(self._heap)[1]
            del self._noted[run_id]
            due.append(run_id)
        return due

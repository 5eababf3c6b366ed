"""Which runs are due. The cost follows the runs that are due, not the runs that exist."""

from heapq import heapify, heappop, heappush
from math import inf


class Schedule:
    """A heap that is only told of times moving closer.

    Most events push a run's timer back, and cost one look-up. So a run may come out early: the caller
    ticks it, which does no harm, and notes its due time again.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[float, str]] = []
        self._noted: dict[str, float] = {}
        self._moved: set[str] = set()
        """Put on the heap when it is next read: in a backlog, each event brings its run's time closer."""

    def note(self, run_id: str, due_at: float) -> None:
        if due_at < self._noted.get(run_id, inf):
            self._noted[run_id] = due_at
            self._moved.add(run_id)

    def discard(self, run_id: str) -> None:
        self._noted.pop(run_id, None)
        self._moved.discard(run_id)

    def next_due(self) -> float:
        while self._moved:
            run_id = self._moved.pop()
            heappush(self._heap, (self._noted[run_id], run_id))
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

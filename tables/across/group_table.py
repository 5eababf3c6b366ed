"""Applies signals in one order, whichever way they came, behind a watermark."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf, nextafter

from runvitals.tables.across.groups import Group, GroupFold
from runvitals.tables.across.signals import Signal
from runvitals.tables.keyed import KeyedTable
from runvitals.verdicts import IncidentUpdate


class SignalQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[tuple[float, float, str, int, str], int, Signal]] = []
        self._arrivals = count()

    def __iter__(self) -> Iterator[Signal]:
        return (signal for _, _, signal in self._heap)

    def first_stamp(self) -> float:
        return self._heap[0][0][0] if self._heap else inf

    def add(self, signals: Iterable[Signal]) -> None:
        for signal in signals:
            heappush(self._heap, (signal.order(), next(self._arrivals), signal))

    def pop_before(self, until: float) -> Iterator[Signal]:
        """In order, and a repeat once."""
        heap, last = self._heap, None
        while heap and heap[0][0][0] < until:
            order, _, signal = heappop(heap)
            if order != last:
                last = order
                yield signal


class GroupTable(KeyedTable[Group, Signal]):
    def __init__(self, waiting: SignalQueue | None = None, *, updates: bool = False) -> None:
        self._updates: list[IncidentUpdate] = []
        super().__init__(GroupFold(self._updates.append if updates else lambda update: None))
        self.waiting = SignalQueue() if waiting is None else waiting
        self.judged_until = 0.0
        """Every signal and timer before this has had its turn."""
        self.saved_at: dict[str, int] = {}
        """The same, for each group that was restored from further on."""

    def take_updates(self) -> list[IncidentUpdate]:
        taken = self._updates.copy()
        self._updates.clear()
        return taken

    def next_due(self) -> float:
        return min(self.waiting.first_stamp(), self.schedule.next_due())

    def advance(self, watermark: float) -> None:
        """Every signal stamped before the watermark, a whole second, has been added to `waiting`."""
        if watermark > self.judged_until:
            self._apply(self.waiting.pop_before(watermark), watermark)
            self.judged_until = watermark

    def finish(self, end_at: float) -> None:
        """The end of a replay. Silence that was noticed without its grace is stamped beyond the end."""
        while (first := self.waiting.first_stamp()) < inf:
            self._apply(self.waiting.pop_before(first + 600), min(first + 600, nextafter(end_at, inf)))
            self.unsaved.clear()
        self.fire_due(nextafter(end_at, inf))

    def _apply(self, signals: Iterable[Signal], until: float) -> None:
        for signal in signals:
            key, stamp = signal.key, signal.stamp
            if stamp >= self.judged_until and stamp >= self.saved_at.get(key, 0):
                if self.schedule.next_due() < stamp:
                    self.fire_due(min(stamp, until))
                self.feed(key, signal, stamp)
        self.fire_due(until)

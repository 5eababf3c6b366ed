"""The bounded queue: what waits to be sent, what gives way when it is full, and the gaps that leaves."""

import heapq
import time
from collections import deque
from itertools import islice

from runvitals import events
from runvitals.client.containment import log
from runvitals.events import Action, ActionStarted, Event, Gap

REPORT_INTERVAL_S = 60.0

# A batch may have to be sent again, and the monitor knows a repeated id among its run's last 1,024.
MAX_BATCH = 500
BRIEF_CALL_S = 1.0
# Choosing what to drop reads the whole queue, so a full one sheds this share of itself at once.
SHED_SHARE = 1 / 32

_FIRST_DROPPED_TO_LAST: tuple[tuple[type[Event], ...], ...] = (
    (events.Heartbeat,),
    (events.ActionStarted,),
    (events.Action, events.ModelCall, events.Progress, events.UserInput),
    (
        *(events.RunStarted, events.RetryPolicy, events.Lease, events.LeaseReleased),
        *(events.CancelRequested, events.CancelAcknowledged, events.Resolution, events.Gap),
        events.GuardActed,
    ),
    (events.EffectIntent, events.EffectTransport, events.EffectProbe, events.Outcome, events.RunStopped),
)
_WORTH = {kind: worth for worth, kinds in enumerate(_FIRST_DROPPED_TO_LAST) for kind in kinds}
RECEIPTS = frozenset(_FIRST_DROPPED_TO_LAST[-1])

Numbered = tuple[int, Event]


class Losses:
    def __init__(self) -> None:
        self.total = 0
        self.cause = "the destination is slow"
        self._reported = 0
        self._next_report = 0.0

    def add(self, count: int, cause: str) -> None:
        if count:
            self.total += count
            self.cause = cause

    def report(self, *, final: bool = False) -> None:
        unreported = self.total - self._reported
        if unreported and (final or time.monotonic() >= self._next_report):
            self._reported += unreported
            self._next_report = time.monotonic() + REPORT_INTERVAL_S
            log.warning("runvitals: dropped %d event(s): %s", unreported, self.cause)


def ends_briefly(start: ActionStarted, action: Action) -> bool:
    """A start only explains a silence, so that of a call which is over at once explains nothing."""
    return start.call_id == action.call_id and action.ts - start.ts < BRIEF_CALL_S


class Backlog:
    """Events leave in the order in which they came. The caller does the locking."""

    def __init__(self, capacity: int, losses: Losses) -> None:
        self.numbered = 0
        self._losses = losses
        self._capacity = capacity
        self._events: deque[Numbered] = deque()
        self._gaps: dict[str, tuple[int, Gap]] = {}

    def __len__(self) -> int:
        return len(self._events)

    def __bool__(self) -> bool:
        return bool(self._events or self._gaps)

    def put(self, event: Event) -> None:
        last = self._events[-1][1] if self._events else None
        if type(event) is Action and type(last) is ActionStarted and ends_briefly(last, event):
            self._events.pop()
        self.numbered += 1
        self._events.append((self.numbered, event))
        if len(self._events) > self._capacity:
            self._shed(max(1, int(self._capacity * SHED_SHARE)))

    def lose(self, number: int, event: Event) -> None:
        """A run's gap stands where its first lost event stood, ahead of any verdict that it explains."""
        self._losses.total += 1
        if event.run_id in self._gaps:
            first, gap = self._gaps[event.run_id]
            self._gaps[event.run_id] = (
                min(first, number),
                Gap(run_id=gap.run_id, ts=min(gap.ts, event.ts), lost=gap.lost + 1),
            )
        elif len(self._gaps) < self._capacity:
            self._gaps[event.run_id] = (number, Gap(run_id=event.run_id, ts=event.ts, lost=1))

    def take(self) -> list[Numbered]:
        """The next batch."""
        batch = list(islice(heapq.merge(sorted(self._gaps.values()), self._events), MAX_BATCH))
        for _, event in batch:
            if type(event) is Gap:
                del self._gaps[event.run_id]
            else:
                self._events.popleft()
        return batch

    def first_waiting(self) -> int:
        """The number of the oldest event or gap here, or else of the next to come."""
        heads = [*islice(self._events, 1), *self._gaps.values()]
        return min((number for number, _ in heads), default=self.numbered + 1)

    def _shed(self, count: int) -> None:
        """The runs with most events waiting lose their oldest of least worth.

        An event's depth is how many of its run's would outlast it. Receipts have none, short of a flood.
        """
        held: dict[str, int] = {}
        ranked = []
        by_worth = [(_WORTH[type(event)], number, event) for number, event in self._events.copy()]
        for worth, number, event in sorted(by_worth, reverse=True):
            depth = held[event.run_id] = held.get(event.run_id, 0) + 1
            spared = self._capacity // 2 if type(event) in RECEIPTS else 0
            ranked.append((-depth if depth > spared else 0, worth, number, event))
        doomed = {number: event for _, _, number, event in sorted(ranked)[:count]}
        self._events = deque([entry for entry in self._events.copy() if entry[0] not in doomed])
        for number, event in doomed.items():
            self.lose(number, event)

"""One partition of a table: the worker's share of it, and how it follows the changelog."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import takewhile
from math import inf
from typing import Any

from aiokafka import ConsumerRecord, TopicPartition

from runvitals.streams.log.changelog import Entry, Tombstone, read_record
from runvitals.streams.worker.reader import Batch, ResumePoint
from runvitals.tables.keyed import KeyedTable

MARKER_LIFE_S = 3600.0
"""How long a forgotten key's offset is kept, and so the longest freeze that does no harm."""
SPAN_PER_RUN = 2
MIN_SPAN = 1000


class SaveIndex:
    """Kept by reading the changelog, our own writes included.

    Kafka compacts late, so busy runs leave millions of old records. Recovery skips them by starting at
    `floor`, and writing the quiet runs again keeps that near the end.
    """

    def __init__(self) -> None:
        self.position = 0
        """The next offset to read."""
        self._best: dict[str, tuple[int, int]] = {}
        """Each run's place in the changelog and its offset in the events topic, in the order of places."""

    def note(self, run_id: str, place: int, offset: int) -> bool:
        """Returns False if the run went backwards, as when a frozen worker wakes and saves what it had."""
        if (best := self._best.get(run_id)) is not None:
            if offset < best[1]:
                return False
            del self._best[run_id]
        self._best[run_id] = place, offset
        return True

    def discard(self, run_id: str) -> None:
        self._best.pop(run_id, None)

    def floor(self) -> int:
        """No record before this is needed. It is never the end, as Faust's recovery waits for a record."""
        oldest, _ = next(iter(self._best.values()), (self.position - 1, 0))
        return max(0, oldest)

    def far_behind(self) -> list[str]:
        """The runs that hold the floor down."""
        limit = self.position - max(MIN_SPAN, SPAN_PER_RUN * len(self._best))
        return list(takewhile(lambda run_id: self._best[run_id][0] < limit, self._best))


class Partition(ABC):
    """A key's state at an offset is the same whoever computed it, so the higher offset always wins."""

    state_version: int

    def __init__(self, source: TopicPartition, changelog_topic: str, table: KeyedTable[Any, Any]) -> None:
        self.number: int = source.partition
        self.source, self.changelog = source, TopicPartition(changelog_topic, source.partition)
        self.table = table
        self.offsets: dict[str, int] = {}
        """How far each key has been judged. For a forgotten key, it is all that is left: a marker."""
        self.origins: dict[str, dict[int, int]] = {}
        self.saves = SaveIndex()
        self.position = 0
        """The next offset of the source to read."""
        self.committed: ResumePoint | None = None
        self.restore_until = inf
        """The changelog's end when the partition was assigned, once that is known."""
        self._markers: dict[str, tuple[float, int]] = {}
        """Oldest first: when each was saved, and its offset."""

    @abstractmethod
    def judge(self, batch: Batch) -> Iterable[str]:
        """Gives its records to the output, and returns the keys that had one. No I/O."""

    @abstractmethod
    def is_home_of(self, key: str) -> bool: ...

    @abstractmethod
    def close_oversized(self, key: str) -> None: ...

    @abstractmethod
    def is_committed(self, offset: int) -> bool:
        """Whether nothing up to a key's offset will be read again."""

    @property
    def is_restored(self) -> bool:
        return self.saves.position >= self.restore_until

    def resume(self, committed: ResumePoint | None, changelog_end: int) -> None:
        """What is in memory stays valid over a rebalance, so only what others did meanwhile is skipped."""
        self.committed = committed
        self.restore_until = changelog_end
        if committed is not None:
            self.position = max(self.position, committed.position)
            if not self.offsets:
                self.saves.position = max(self.saves.position, committed.floor)

    def resume_point(self) -> ResumePoint:
        return ResumePoint(self.position, self.saves.floor())

    def entry(self, key: str) -> Entry:
        """What to save. A marker's life begins here."""
        packed = self.table.packed(key)
        if packed is None or key in self._markers:
            self._note_marker(key, time.time())
        return Entry(self.offsets[key], packed, self.origins.get(key))

    def restore(self, batch: Batch) -> int:
        """Follow the changelog, in recovery and after it. Returns how many stale records it held."""
        position = self.saves.position
        if not batch.start <= position < batch.end:
            return 0
        stale = sum(not self._restore(record) for record in batch.records if record.offset >= position)
        self.saves.position = batch.end
        return stale

    def remove_old_markers(self) -> list[tuple[str, int]]:
        """Returns the keys and offsets that now need a tombstone."""
        before = time.time() - MARKER_LIFE_S
        old = takewhile(lambda key: self._markers[key][0] < before, self._markers)
        removed = [
            (key, self.offsets[key])
            for key in old
            if key not in self.table.unsaved and self.is_committed(self.offsets[key])
        ]
        for key, _ in removed:
            self._remove(key)
        return removed

    def _restore(self, record: ConsumerRecord) -> bool:
        key, saved = read_record(record, self.state_version)
        held = self.offsets.get(key, -1)
        if isinstance(saved, Tombstone):
            if saved.offset >= held:
                self._remove(key)
                return True
        # On a tie the later record wins, unless the key is in use: then it is our own write coming back.
        elif saved.offset > held or (saved.offset == held and not self.is_restored):
            self.offsets[key] = saved.offset
            if saved.origins:
                self.origins[key] = saved.origins
            self.table.put(key, saved.state)
            self._note_marker(key, record.timestamp / 1000)
        if self.saves.note(key, record.offset, saved.offset):
            return True
        self.table.unsaved.add(key)
        return False

    def _note_marker(self, key: str, now: float) -> None:
        """One that is only written again grows no younger."""
        is_forgotten = key not in self.table.states
        if not (is_forgotten and self._markers.get(key, (0, None))[1] == self.offsets[key]):
            self._markers.pop(key, None)
            if is_forgotten:
                self._markers[key] = now, self.offsets[key]

    def _remove(self, key: str) -> None:
        for table in (self.offsets, self.origins, self._markers):
            table.pop(key, None)
        self.table.put(key, None)
        self.table.unsaved.discard(key)
        self.saves.discard(key)

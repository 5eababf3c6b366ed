"""The runs of one partition: the worker's share of the table."""

import time
from itertools import takewhile
from math import inf

from aiokafka import ConsumerRecord

from runvitals.streams.worker.changelog import Entry, Packed, Tombstone, read_record
from runvitals.streams.worker.reader import Batch, ResumePoint
from runvitals.streams.worker.saves import SaveIndex
from runvitals.tables.run import Run
from runvitals.tables.schedule import Schedule

MARKER_LIFE_S = 3600.0
"""How long a forgotten run's offset is kept, and so the longest freeze that does no harm."""


class Partition:
    """A run's state at an offset is the same whoever computed it, so the higher offset always wins."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.entries: dict[str, Entry] = {}
        self.unsaved: set[str] = set()
        self.schedule = Schedule()
        self.saves = SaveIndex()
        self.position = 0
        """The next offset of the events topic to judge."""
        self.observed_at = 0.0
        """The append time of the last record judged."""
        self.committed: ResumePoint | None = None
        self.restore_until = inf
        """The changelog's end when the partition was assigned, once that is known."""
        self.last_tick = -1
        """The offset of the last tick that this worker wrote."""
        self._forgotten_at: dict[str, float] = {}

    @property
    def is_restored(self) -> bool:
        return self.saves.position >= self.restore_until

    @property
    def live_runs(self) -> int:
        return len(self.entries) - len(self._forgotten_at)

    def resume(self, committed: ResumePoint | None, changelog_end: int) -> None:
        """What is in memory stays valid over a rebalance, so only what others did meanwhile is skipped."""
        self.committed = committed
        self.restore_until = changelog_end
        if committed is not None:
            self.position = max(self.position, committed.position)
            if not self.entries:
                self.saves.position = max(self.saves.position, committed.floor)

    def resume_point(self) -> ResumePoint:
        return ResumePoint(self.position, self.saves.floor())

    def keep(self, run_id: str, entry: Entry, run: Run | None) -> None:
        """The run was opened, changed or forgotten."""
        self.unsaved.add(run_id)
        self._put(run_id, entry, run, time.time())

    def restore(self, batch: Batch) -> int:
        """Follow the changelog, in recovery and after it. Returns how many stale records it held."""
        position = self.saves.position
        if not batch.start <= position < batch.end:
            return 0
        stale = sum(not self._restore(record) for record in batch.records if record.offset >= position)
        self.saves.position = batch.end
        return stale

    def is_due(self, now: float) -> bool:
        """Whether a tick would find work. The schedule alone would also name runs that have moved on."""
        for run_id in self.schedule.pop_due(now):
            if (run := self.entries[run_id].run) is not None:
                self.schedule.note(run_id, run.due_at)
        return self.schedule.next_due() < now

    def remove_old_markers(self) -> list[tuple[str, int]]:
        """Returns the ids and offsets that now need a tombstone."""
        before, committed = time.time() - MARKER_LIFE_S, self.committed.position if self.committed else 0
        old = takewhile(lambda run_id: self._forgotten_at[run_id] < before, self._forgotten_at)
        removed = [(run_id, offset) for run_id in old if (offset := self.entries[run_id].offset) < committed]
        for run_id, _ in removed:
            self._remove(run_id)
        return removed

    def _restore(self, record: ConsumerRecord) -> bool:
        run_id, saved = read_record(record)
        held = self.entries.get(run_id)
        if isinstance(saved, Tombstone):
            if held is None or saved.offset >= held.offset:
                self._remove(run_id)
                return True
        # On a tie the later record wins, unless the run is in use: then it is our own write coming back.
        elif held is None or saved.offset > held.offset or self._is_rewrite(saved, held):
            self._put(run_id, saved, saved.run, record.timestamp / 1000)
        if self.saves.note(run_id, record.offset, saved.offset):
            return True
        self.unsaved.add(run_id)
        return False

    def _is_rewrite(self, saved: Entry, held: Entry) -> bool:
        return saved.offset == held.offset and not self.is_restored

    def _put(self, run_id: str, entry: Entry, run: Run | Packed | None, now: float) -> None:
        entry.run = run
        self.entries[run_id] = entry
        self._forgotten_at.pop(run_id, None)
        if run is None:
            self._forgotten_at[run_id] = now
            self.schedule.discard(run_id)
        else:
            self.schedule.note(run_id, run.due_at)

    def _remove(self, run_id: str) -> None:
        self.entries.pop(run_id, None)
        self._forgotten_at.pop(run_id, None)
        self.unsaved.discard(run_id)
        self.schedule.discard(run_id)
        self.saves.discard(run_id)

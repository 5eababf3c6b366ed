"""Keeps memory bounded by moving what is not needed yet to a temporary file."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import inf

from runvitals.events import Event
from runvitals.streams.log.signals import SIGNALS
from runvitals.tables.across.group_table import SignalQueue
from runvitals.tables.across.signals import Signal
from runvitals.tables.engine import RunFold
from runvitals.tables.keyed import KeyedTable, Packed
from runvitals.tables.run import Run

FIRST_SWEEP_AFTER = 10_000
SIGNALS_IN_MEMORY = 20_000


def _temporary_file(schema: str) -> sqlite3.Connection:
    file = sqlite3.connect("")  # on disk, and deleted when closed
    file.executescript(schema)
    return file


class SpillingRunTable(KeyedTable[Run, Event]):
    """Quiet runs cannot simply be timed out: a file need not be in time order, and another run's clock
    must never decide this one's verdicts."""

    def __init__(self, fold: RunFold) -> None:
        super().__init__(fold)
        self._sweep_after = FIRST_SWEEP_AFTER
        self._asked = self._returns = 0
        self._file: sqlite3.Connection | None = None

    def recall(self, run_id: str) -> bool:
        """Call it before each event. Returns whether the run is known."""
        self._asked += 1
        if self._asked > self._sweep_after:
            self._sweep()
        held = self.states.pop(run_id, None)  # so that the longest quiet stay first
        if held is None and self._file is not None:
            for (state,) in self._file.execute("SELECT state FROM runs WHERE id = ?", (run_id,)).fetchall():
                self._file.execute("DELETE FROM runs WHERE id = ?", (run_id,))
                self._returns += 1
                held = Packed(inf, state)
        if held is not None:
            self.states[run_id] = held
        return held is not None

    def drain(self) -> Iterator[str]:
        """Every run, the longest quiet first. Each is in the table while it is named."""
        in_memory = list(self.states)
        if self._file is not None:
            for run_id, state in self._file.execute("SELECT id, state FROM runs ORDER BY rowid"):
                self.states[run_id] = Packed(inf, state)
                yield run_id
                self.put(run_id, None)
                self.unsaved.clear()
            self._file.close()
        yield from in_memory

    def _sweep(self) -> None:
        if self._returns * 20 > self._asked:
            self._sweep_after *= 2  # the runs that were moved were live after all
        for run_id in list(takewhile(lambda run_id: run_id not in self.unsaved, self.states)):
            self._file = self._file or _temporary_file("CREATE TABLE runs (id TEXT PRIMARY KEY, state BLOB)")
            if packed := self.packed(run_id):
                self._file.execute("INSERT INTO runs VALUES (?, ?)", (run_id, packed.state))
            self.put(run_id, None)
        self.unsaved.clear()
        self._asked = self._returns = 0


class SpillingSignalQueue(SignalQueue):
    """For signals that wait for the end of a replay, or for a partition that is far behind."""

    _file: sqlite3.Connection | None = None
    _first_in_file = inf

    def first_stamp(self) -> float:
        return min(super().first_stamp(), self._first_in_file)

    def add(self, signals: Iterable[Signal]) -> None:
        super().add(signals)
        if len(self._heap) > SIGNALS_IN_MEMORY:
            schema = "CREATE TABLE signals (stamp REAL, body BLOB); CREATE INDEX by_stamp ON signals (stamp)"
            self._file = self._file or _temporary_file(schema)
            self._first_in_file = self.first_stamp()
            rows = ((signal.stamp, SIGNALS.encode([signal])) for signal in self)
            self._file.executemany("INSERT INTO signals VALUES (?, ?)", rows)
            self._heap.clear()

    def pop_before(self, until: float) -> Iterator[Signal]:
        while self._file is not None and self._first_in_file < until:
            some = "SELECT max(stamp) FROM (SELECT stamp FROM signals ORDER BY stamp LIMIT ?)"
            last = self._file.execute(some, (SIGNALS_IN_MEMORY // 2,)).fetchone()
            for (body,) in self._file.execute("SELECT body FROM signals WHERE stamp <= ?", last):
                super().add(SIGNALS.decode(body))
            self._file.execute("DELETE FROM signals WHERE stamp <= ?", last)
            (first,) = self._file.execute("SELECT min(stamp) FROM signals").fetchone()
            self._first_in_file = inf if first is None else first
            yield from super().pop_before(min(until, self._first_in_file))
        yield from super().pop_before(until)

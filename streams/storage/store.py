"""What a store keeps as it came: events, verdicts, the fold's states, and mutes.

Python's sqlite3 binds None and bytes ten times more slowly than other values. So the statements that run
for each event take a bytearray, and `nullif` makes their nulls.
"""

import heapq
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, repeat, takewhile
from math import inf
from typing import Any, NamedTuple

import msgspec
import orjson

from runvitals.events import EVENT_TYPES, Event
from runvitals.streams.log import Arrival
from runvitals.streams.log.lateness import Judged
from runvitals.streams.log.mutes import Mute, decode_mute, encode_mute
from runvitals.streams.storage.database import COMMON_VERDICTS, IS_NOTABLE
from runvitals.tables.codec import UnreadableState, decode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.keyed import Packed
from runvitals.tables.run import Run
from runvitals.verdicts import Incident, VerdictChange, decode_verdict
from runvitals.wire import event_from_fields

_LISTED = "(SELECT value FROM json_each(?))"

_ROWS_AT_ONCE = 40
_TYPE_NAMES = {kind: name for name, kind in EVENT_TYPES.items()}
_encode = msgspec.json.Encoder().encode

PlacedVerdict = tuple[Judged, float, int, int]
"""With its observed time, its partition and its offset."""


class StoredVerdict(NamedTuple):
    """`position` orders one store's verdicts; every server over a topic agrees on `partition` and `offset`.

    The embedded log has one partition, where an offset is the position less one.
    """

    position: int
    observed_at: float
    partition: int
    offset: int
    late_s: float
    change: VerdictChange


class Store:
    """One thread at a time may use it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.db = connection
        self.id: str = self._value("SELECT id FROM store")
        self._is_a_copy = bool(self._value("SELECT 1 FROM sqlite_master WHERE name = 'verdicts_by_offset'"))

    def _value(self, query: str, *values: object) -> Any:
        """Of the first column of the first row, if there is one."""
        return next(self.db.execute(query, values), (None,))[0]

    def insert(self, into: str, row: str, rows: Sequence[Sequence[object]], upsert: str = "") -> None:
        """Many rows to a statement, which then opens the table and its indexes once for all of them."""
        whole = len(rows) - len(rows) % _ROWS_AT_ONCE
        parts = (list(chain(*rows[at : at + _ROWS_AT_ONCE])) for at in range(0, whole, _ROWS_AT_ONCE))
        if whole:
            self.db.executemany(f"INSERT {into} VALUES {', '.join([row] * _ROWS_AT_ONCE)} {upsert}", parts)
        self.db.executemany(f"INSERT {into} VALUES {row} {upsert}", rows[whole:])

    def clock(self) -> float:
        """The latest time at which the server is known to have been up."""
        return float(self._value("SELECT clock FROM store"))

    def is_indexed(self) -> bool:
        """False between a migration and the filling of the tables that it made."""
        return bool(self._value("SELECT is_indexed FROM store"))

    def latest_starts(self) -> dict[str, float]:
        """When each agent last started a run, the latest first."""
        return dict(self.db.execute("SELECT name, started_at FROM agents ORDER BY 2 DESC"))

    def set_clock(self, now: float) -> None:
        self.db.execute("UPDATE store SET clock = ?", (now,))

    def try_writing(self) -> None:
        """SQLite skips a write that changes nothing, so this one moves the clock by a millisecond."""
        self.db.execute("UPDATE store SET clock = clock + 0.001")

    def add_events(self, arrivals: Iterable[Arrival], offsets: Iterable[int] = repeat(-1)) -> None:
        """`offsets` are those of the events topic."""
        rows = [
            (at, event.run_id, _TYPE_NAMES[type(event)], event.id or "", bytearray(_encode(event)), offset)
            for (event, at), offset in zip(arrivals, offsets, strict=False)
        ]
        self.insert("OR FAIL INTO events", "(NULL, ?, ?, ?, nullif(?, ''), ?, nullif(?, -1))", rows)

    def event_positions(self, run_id: str, after: int, limit: int) -> list[int]:
        """The latest `limit` of them, in log order."""
        query = "SELECT position FROM events WHERE run_id = ? AND position > ? ORDER BY 1 DESC LIMIT ?"
        return [position for (position,) in self.db.execute(query, (run_id, after, limit))][::-1]

    def arrivals_at(self, positions: list[int]) -> dict[int, Arrival]:
        query = f"SELECT position, body, observed_at FROM events WHERE position IN {_LISTED} ORDER BY 1"
        return {at: stored_arrival(*rest) for at, *rest in self.db.execute(query, (str(positions),))}

    def _arrivals_past_offset(self, run_id: str, offset: int) -> Iterable[Arrival]:
        """It looks back from the run's end, as the rest of a long run costs much to pass over."""
        latest_first = "SELECT position FROM events WHERE run_id = ? ORDER BY 1 DESC"
        offset_of = "SELECT log_offset > ? FROM events WHERE position = ?"
        positions = (position for (position,) in self.db.execute(latest_first, (run_id,)).fetchall())
        later = takewhile(lambda at: self._value(offset_of, offset, at), positions)
        return self.arrivals_at(list(later)).values()

    def event_span(self) -> range:
        query = "SELECT (SELECT min(position) FROM events), (SELECT max(position) FROM events)"
        first, last = self.db.execute(query).fetchone()
        return range(first, last + 1) if last else range(0)

    def holds_numbered(self, event: Event) -> bool:
        query = "SELECT 1 FROM events WHERE run_id = ? AND event_id = ? AND event_id GLOB '#*'"
        return bool(self._value(query, event.run_id, event.id))

    def last_arrival(self, run_id: str) -> Arrival | None:
        """The latest that is not a person's resolution."""
        row = self.db.execute(
            "SELECT body, observed_at FROM events"
            " WHERE position = (SELECT max(position) FROM events WHERE run_id = ? AND type != 'resolution')",
            (run_id,),
        ).fetchone()
        return stored_arrival(*row) if row else None

    def resolved_run_ids(self, limit: int) -> list[str]:
        """The runs that a resolution names, the latest first."""
        query = (
            "SELECT run_id FROM events WHERE type = 'resolution'"
            " GROUP BY 1 ORDER BY max(position) DESC LIMIT ?"
        )
        return [run_id for (run_id,) in self.db.execute(query, (limit,))]

    def add_verdicts(self, verdicts: Iterable[PlacedVerdict]) -> list[StoredVerdict]:
        """Of runs and of groups."""
        added, rows = [], []
        for position, ((change, late_s), at, partition, offset) in enumerate(
            verdicts, self.last_position() + 1
        ):
            place, group = (
                (position, at, partition, offset, late_s),
                change.group if isinstance(change, Incident) else "",
            )
            added.append(StoredVerdict(*place, change))
            rows.append((*place, change.id, change.run_id, bytearray(_encode(change)), group, change.to))
        self.insert("OR FAIL INTO verdicts", "(?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?)", rows)
        return added

    def holds_verdict(self, change: VerdictChange) -> bool:
        return bool(self._value("SELECT 1 FROM verdicts WHERE id = ?", change.id))

    def last_position(self) -> int:
        """Of the last verdict ever stored, though retention may have taken it."""
        return int(self._value("SELECT max(seq) FROM sqlite_sequence") or 0)

    def as_of(self) -> float:
        """When the latest verdict was observed."""
        return float(self._value("SELECT max(observed_at) FROM verdicts") or 0)

    def verdicts_after(self, position: int, limit: int, names: Collection[str] = ()) -> list[StoredVerdict]:
        """Given `names`, only changes to those verdicts."""
        later = "position > ? ORDER BY position LIMIT ?"
        named = ((name, "1" if name in COMMON_VERDICTS else IS_NOTABLE) for name in names)
        each = [
            self._verdicts(f"WHERE verdict = ? AND {by} AND {later}", name, position, limit)
            for name, by in named
        ]
        return list(islice(heapq.merge(*each or [self._verdicts(f"WHERE {later}", position, limit)]), limit))

    def all_verdicts(self) -> Iterator[StoredVerdict]:
        return self._verdicts("ORDER BY position")

    def verdicts_at(self, positions: list[int]) -> list[StoredVerdict]:
        return list(self._verdicts(f"WHERE position IN {_LISTED}", str(positions)))

    def verdict_bodies(self, positions: list[int]) -> dict[int, bytes]:
        query = f"SELECT position, body FROM verdicts WHERE position IN {_LISTED}"
        return dict(self.db.execute(query, (str(positions),)))

    def latest_verdicts(self, run_id: str, limit: int, before: float = inf) -> list[StoredVerdict]:
        """In log order."""
        clauses = "WHERE run_id = ? AND +incident_group IS NULL AND position < ? ORDER BY 1 DESC LIMIT ?"
        return list(self._verdicts(clauses, run_id, before, limit))[::-1]

    def latest_incidents(self, check: str, group: str, until: int, limit: int) -> list[StoredVerdict]:
        """In log order, up to and with the position `until`."""
        of_check = "json_extract(CAST(body AS TEXT), '$.check') = ?"
        clauses = f"WHERE incident_group = ? AND position <= ? AND {of_check} ORDER BY 1 DESC LIMIT ?"
        return list(self._verdicts(clauses, group, until, check, limit))[::-1]

    def next_offsets(self) -> dict[int, int]:
        """Of each partition that holds a verdict."""
        if not self._is_a_copy:
            return {0: self.last_position()}
        query = "SELECT max(log_offset) + 1 FROM verdicts WHERE log_partition = ?"
        return {number: offset for number in self._partitions() if (offset := self._value(query, number))}

    def position_before(self, offsets: Mapping[int, int]) -> int:
        """Where to read on from, to miss no verdict at or past its partition's offset."""
        if not self._is_a_copy:
            return min(offsets.get(0, 0), self.last_position())
        query = (
            "SELECT position FROM verdicts WHERE log_partition = ? AND log_offset >= ? ORDER BY log_offset"
        )
        found = (self._value(query, number, offsets.get(number, 0)) for number in self._partitions())
        return min((position - 1 for position in found if position), default=self.last_position())

    def _partitions(self) -> range:
        return range((self._value("SELECT max(log_partition) FROM verdicts") or 0) + 1)

    def _verdicts(self, clauses: str, *values: object) -> Iterator[StoredVerdict]:
        columns = "position, observed_at, log_partition, log_offset, late_s, body"
        rows = self.db.execute(f"SELECT {columns} FROM verdicts {clauses}", values)
        return (StoredVerdict._make((*figures, decode_verdict(body))) for *figures, body in rows)

    def states(self, after: int, limit: int) -> list[tuple[int, str, float | None, bytes]]:
        """Each has its row's number, its run's id, and when it is due, which version 2 did not store."""
        query = "SELECT rowid, run_id, due_at, body FROM states WHERE rowid > ? ORDER BY 1 LIMIT ?"
        return self.db.execute(query, (after, limit)).fetchall()

    def state(self, run_id: str) -> bytes | None:
        state: bytes | None = self._value("SELECT body FROM states WHERE run_id = ?", run_id)
        return state

    def set_states(self, states: Mapping[str, Packed | None]) -> None:
        """None forgets a run, but its last state is kept for its view."""
        forgotten = [(run_id,) for run_id, packed in states.items() if packed is None]
        kept = "SELECT run_id, NULL, (SELECT clock FROM store), body FROM states WHERE run_id = ?"
        self.db.executemany(f"INSERT OR REPLACE INTO last_states {kept}", forgotten)
        self.db.executemany("DELETE FROM states WHERE run_id = ?", forgotten)
        rows = [
            (run_id, bytearray(packed.state), packed.due_at) for run_id, packed in states.items() if packed
        ]
        upsert = "ON CONFLICT DO UPDATE SET body = excluded.body, due_at = excluded.due_at"
        self.insert("OR FAIL INTO states", "(?, ?, ?)", rows, upsert)

    def saved_run(self, run_id: str, *, up_to_date: bool = False) -> Run | None:
        """Even a forgotten one. Workers save every few seconds: `up_to_date` folds in the events since."""
        state, offset = self.state(run_id), None
        if state is None:
            query = "SELECT body, log_offset FROM last_states WHERE run_id = ?"
            state, offset = self.db.execute(query, (run_id,)).fetchone() or (None, None)
        try:
            run = decode_run(state) if state else None
        except UnreadableState:
            return None
        if run and up_to_date and offset is not None:
            for event, observed_at in self._arrivals_past_offset(run_id, offset):
                run = RunFold(run.policy).apply(run, event, observed_at, []) or run
        return run

    def copy_state(self, run_id: str, state: bytes | None, offset: int, observed_at: float) -> None:
        """From the changelog, where a worker that has lost its partition may write an older one last."""
        if state is None:
            forget = "UPDATE last_states SET forgotten_at = ? WHERE run_id = ? AND log_offset <= ?"
            self.db.execute(forget, (observed_at, run_id, offset))
            return
        self.db.execute(
            "INSERT INTO last_states VALUES (:run, :offset, NULL, :state) ON CONFLICT (run_id) DO UPDATE"
            " SET log_offset = :offset, forgotten_at = NULL, body = :state WHERE log_offset <= :offset",
            {"run": run_id, "offset": offset, "state": state},
        )

    def group_states(self) -> Iterable[tuple[str, bytes]]:
        return self.db.execute("SELECT key, body FROM group_states")

    def set_group_states(self, states: Mapping[str, bytes | None]) -> None:
        gone = [(key,) for key, state in states.items() if state is None]
        self.db.executemany("DELETE FROM group_states WHERE key = ?", gone)
        self.insert("OR REPLACE INTO group_states", "(?, ?)", [row for row in states.items() if row[1]])

    def mutes(self) -> list[Mute]:
        """Those that reach beyond one run come first."""
        mutes = (decode_mute(body) for (body,) in self.db.execute("SELECT body FROM mutes"))
        return sorted(mutes, key=lambda mute: mute.run_id is not None)

    def count_mutes(self) -> int:
        return int(self._value("SELECT count(*) FROM mutes"))

    def set_mute(self, key: str, mute: Mute | None) -> None:
        if mute is None:
            self.db.execute("DELETE FROM mutes WHERE key = ?", (key,))
        else:
            self.db.execute("INSERT OR REPLACE INTO mutes VALUES (?, ?)", (key, encode_mute(mute)))

    def keep_latest_events(self, count: int) -> None:
        self.db.execute(
            "DELETE FROM events WHERE position <= (SELECT max(position) FROM events) - ?", (count,)
        )


def stored_arrival(body: bytes, observed_at: float) -> Arrival:
    """With no limit on size: an event copied from the topic may have grown past it as it was written."""
    return Arrival(event_from_fields(orjson.loads(body)), observed_at)

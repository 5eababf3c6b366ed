"""Every query on a store. One thread at a time may use it, and writes belong in `transaction()`."""

import sqlite3
from collections.abc import Container, Iterable, Mapping
from itertools import islice, repeat, takewhile
from math import inf
from typing import NamedTuple

import orjson

from runvitals.streams.records import Arrival
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import Mute, decode_mute, encode_mute
from runvitals.verdicts import Incident, VerdictChange, decode_verdict, encode_verdict
from runvitals.wire import encode_event, event_from_fields

_LISTED = "(SELECT value FROM json_each(?))"


class StoredVerdict(NamedTuple):
    """`position` orders one store's verdicts; every server over a topic agrees on `partition` and `offset`.

    The embedded log has one partition.
    """

    position: int
    observed_at: float
    partition: int
    offset: int
    late_s: float
    change: VerdictChange


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self.id: str = connection.execute("SELECT id FROM store").fetchone()[0]

    def transaction(self) -> sqlite3.Connection:
        return self._db

    def close(self) -> None:
        self._db.close()

    def clock(self) -> float:
        """The latest time at which the server is known to have been up."""
        reading: float = self._db.execute("SELECT clock FROM store").fetchone()[0]
        return reading

    def set_clock(self, now: float) -> None:
        self._db.execute("UPDATE store SET clock = ?", (now,))

    def try_writing(self) -> None:
        """SQLite skips a write that changes nothing, so this one moves the clock by a millisecond."""
        self._db.execute("UPDATE store SET clock = clock + 0.001")

    def add_events(self, arrivals: Iterable[Arrival], offsets: Iterable[int | None] = repeat(None)) -> None:
        """`offsets` are those of the events topic."""
        self._db.executemany(
            "INSERT INTO events (observed_at, run_id, type, event_id, body, log_offset)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (
                (at, event.run_id, event.__struct_config__.tag, event.id, encode_event(event), offset)
                for (event, at), offset in zip(arrivals, offsets, strict=False)
            ),
        )

    def event_positions(self, run_id: str, after: int, limit: int) -> list[int]:
        """The latest `limit` of them, in log order."""
        query = "SELECT position FROM events WHERE run_id = ? AND position > ? ORDER BY 1 DESC LIMIT ?"
        return [position for (position,) in self._db.execute(query, (run_id, after, limit))][::-1]

    def arrivals_at(self, positions: list[int]) -> dict[int, Arrival]:
        query = f"SELECT position, body, observed_at FROM events WHERE position IN {_LISTED} ORDER BY 1"
        return {at: _arrival(*rest) for at, *rest in self._db.execute(query, (_listed(positions),))}

    def arrivals_past_offset(self, run_id: str, offset: int) -> Iterable[Arrival]:
        """It looks back from the run's end, as the rest of a long run costs much to pass over."""
        latest_first = "SELECT position FROM events WHERE run_id = ? ORDER BY 1 DESC"
        offset_of = "SELECT log_offset > ? FROM events WHERE position = ?"
        positions = (position for (position,) in self._db.execute(latest_first, (run_id,)).fetchall())
        later = takewhile(lambda at: self._db.execute(offset_of, (offset, at)).fetchone()[0], positions)
        return self.arrivals_at(list(later)).values()

    def event_span(self) -> range:
        query = "SELECT (SELECT min(position) FROM events), (SELECT max(position) FROM events)"
        first, last = self._db.execute(query).fetchone()
        return range(first, last + 1) if last else range(0)

    def starts_and_tools(self, span: range) -> tuple[list[Arrival], list[tuple[str, str]]]:
        """The `run_started` events at these positions, and each pair of a run and a tool that it called."""
        within, ends = "FROM events WHERE position >= ? AND position < ? AND +type =", (span.start, span.stop)
        starts = self._db.execute(f"SELECT body, observed_at {within} 'run_started'", ends)
        tools = f"SELECT DISTINCT run_id, json_extract(CAST(body AS TEXT), '$.tool') {within} 'action'"
        return [_arrival(*row) for row in starts], self._db.execute(tools, ends).fetchall()

    def last_arrival(self, run_id: str) -> Arrival | None:
        """The latest that is not a person's resolution."""
        row = self._db.execute(
            "SELECT body, observed_at FROM events"
            " WHERE position = (SELECT max(position) FROM events WHERE run_id = ? AND type != 'resolution')",
            (run_id,),
        ).fetchone()
        return _arrival(*row) if row else None

    def resolved_run_ids(self, limit: int) -> list[str]:
        """The runs that a resolution names, the latest first."""
        query = (
            "SELECT run_id FROM events WHERE type = 'resolution'"
            " GROUP BY 1 ORDER BY max(position) DESC LIMIT ?"
        )
        return [run_id for (run_id,) in self._db.execute(query, (limit,))]

    def last_starts(self) -> dict[str | None, float]:
        """When each agent last started a run."""
        query = (
            "SELECT json_extract(CAST(body AS TEXT), '$.agent'), max(observed_at) FROM events"
            " WHERE type = 'run_started' GROUP BY 1 ORDER BY 2 DESC"
        )
        return dict(self._db.execute(query))

    def add_verdict(
        self, judged: Judged, observed_at: float, partition: int, offset: int
    ) -> StoredVerdict | None:
        """Of a run or of a group. A repeat is dropped."""
        change, figures = judged.change, (observed_at, partition, offset, judged.late_s)
        group = change.group if isinstance(change, Incident) else None
        added = self._db.execute(
            "INSERT OR IGNORE INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*figures, change.id, change.run_id, encode_verdict(change), group),
        )
        if added.rowcount and added.lastrowid:
            return StoredVerdict(added.lastrowid, *figures, change)
        return None

    def last_position(self) -> int:
        """Of the last verdict ever stored, though retention may have taken it."""
        position: int = self._db.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence").fetchone()[0]
        return position

    def verdicts_after(self, position: int, limit: int) -> list[StoredVerdict]:
        return self._verdicts("WHERE position > ? ORDER BY position LIMIT ?", position, limit)

    def verdicts_at(self, positions: list[int]) -> list[StoredVerdict]:
        return self._verdicts(f"WHERE position IN {_LISTED}", _listed(positions))

    def latest_verdicts(self, run_id: str, limit: int, before: float = inf) -> list[StoredVerdict]:
        """In log order."""
        clauses = "WHERE run_id = ? AND +incident_group IS NULL AND position < ? ORDER BY 1 DESC LIMIT ?"
        return self._verdicts(clauses, run_id, before, limit)[::-1]

    def latest_incidents(self, check: str, group: str, limit: int) -> list[StoredVerdict]:
        """In log order."""
        of_check = "json_extract(CAST(body AS TEXT), '$.check') = ?"
        clauses = f"WHERE incident_group = ? AND {of_check} ORDER BY 1 DESC LIMIT ?"
        return self._verdicts(clauses, group, check, limit)[::-1]

    def position_before(self, offsets: Mapping[int, int]) -> int:
        """Where to read on from, to miss no verdict at or past its partition's offset."""
        (last_partition,) = self._db.execute("SELECT ifnull(max(log_partition), 0) FROM verdicts").fetchone()
        query = (
            "SELECT position - 1 FROM verdicts WHERE log_partition = ? AND log_offset >= ?"
            " ORDER BY log_offset LIMIT 1"
        )
        found: list[int] = [
            position
            for partition in range(last_partition + 1)
            for (position,) in self._db.execute(query, (partition, offsets.get(partition, 0)))
        ]
        return min(found, default=self.last_position())

    def _verdicts(self, clauses: str, *values: object) -> list[StoredVerdict]:
        columns = "position, observed_at, log_partition, log_offset, late_s, body"
        rows = self._db.execute(f"SELECT {columns} FROM verdicts {clauses}", values)
        return [StoredVerdict._make((*figures, decode_verdict(body))) for *figures, body in rows]

    def states(self) -> Iterable[tuple[str, bytes]]:
        return self._db.execute("SELECT run_id, body FROM states")

    def state(self, run_id: str) -> bytes | None:
        row = self._db.execute("SELECT body FROM states WHERE run_id = ?", (run_id,)).fetchone()
        return row[0] if row else None

    def set_state(self, run_id: str, state: bytes | None) -> None:
        if state is None:
            kept = "SELECT run_id, NULL, (SELECT clock FROM store), body FROM states WHERE run_id = ?"
            self._db.execute(f"INSERT OR REPLACE INTO last_states {kept}", (run_id,))
            self._db.execute("DELETE FROM states WHERE run_id = ?", (run_id,))
        else:
            self._db.execute("INSERT OR REPLACE INTO states VALUES (?, ?)", (run_id, state))

    def last_state(self, run_id: str) -> tuple[bytes | None, int | None]:
        """Even of a forgotten run. One that a worker saved comes with the offset of its last event."""
        if state := self.state(run_id):
            return state, None
        query = "SELECT body, log_offset FROM last_states WHERE run_id = ?"
        return self._db.execute(query, (run_id,)).fetchone() or (None, None)

    def copy_state(self, run_id: str, state: bytes | None, offset: int, observed_at: float) -> None:
        """From the changelog, where a worker that has lost its partition may write an older one last."""
        if state is None:
            forget = "UPDATE last_states SET forgotten_at = ? WHERE run_id = ? AND log_offset <= ?"
            self._db.execute(forget, (observed_at, run_id, offset))
            return
        self._db.execute(
            "INSERT INTO last_states VALUES (:run, :offset, NULL, :state) ON CONFLICT (run_id) DO UPDATE"
            " SET log_offset = :offset, forgotten_at = NULL, body = :state WHERE log_offset <= :offset",
            {"run": run_id, "offset": offset, "state": state},
        )

    def delete_states_forgotten_before(self, cutoff: float) -> None:
        self._db.execute("DELETE FROM last_states WHERE forgotten_at < ?", (cutoff,))

    def group_states(self) -> Iterable[tuple[str, bytes]]:
        return self._db.execute("SELECT key, body FROM group_states")

    def set_group_state(self, key: str, state: bytes | None) -> None:
        if state is None:
            self._db.execute("DELETE FROM group_states WHERE key = ?", (key,))
        else:
            self._db.execute("INSERT OR REPLACE INTO group_states VALUES (?, ?)", (key, state))

    def mutes(self) -> list[Mute]:
        return [decode_mute(body) for (body,) in self._db.execute("SELECT body FROM mutes")]

    def set_mutes(self, mutes: Iterable[Mute]) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO mutes VALUES (?, ?)", ((mute.key, encode_mute(mute)) for mute in mutes)
        )

    def delete_mutes_ended(self, now: float, resolved: Iterable[Mute]) -> None:
        encoded = set(map(encode_mute, resolved))
        ended = [(mute.key,) for mute in self.mutes() if mute.until <= now or encode_mute(mute) in encoded]
        self._db.executemany("DELETE FROM mutes WHERE key = ?", ended)

    def delete_events_before(self, cutoff: float, limit: int) -> int:
        old = "SELECT position FROM events WHERE observed_at < ? LIMIT ?"
        return self._db.execute(f"DELETE FROM events WHERE position IN ({old})", (cutoff, limit)).rowcount

    def keep_latest_events(self, count: int) -> None:
        self._db.execute(
            "DELETE FROM events WHERE position <= (SELECT max(position) FROM events) - ?", (count,)
        )

    def delete_verdicts_before(self, cutoff: float, keep: Container[int], limit: int) -> int:
        old = self._db.execute("SELECT position FROM verdicts WHERE observed_at < ?", (cutoff,))
        doomed = list(islice((row for row in old if row[0] not in keep), limit))
        old.close()
        self._db.executemany("DELETE FROM verdicts WHERE position = ?", doomed)
        return len(doomed)


def _listed(positions: list[int]) -> str:
    return orjson.dumps(positions).decode()


def _arrival(body: bytes, observed_at: float) -> Arrival:
    """With no limit on size: an event copied from the topic may have grown past it as it was written."""
    return Arrival(event_from_fields(orjson.loads(body)), observed_at)

"""Every query on a store. One thread at a time may use it, and writes belong in `transaction()`."""

import sqlite3
from collections.abc import Container, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import orjson

from runvitals.events import EVENT_TYPES
from runvitals.streams.records import Arrival
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import Mute, decode_mute, encode_mute
from runvitals.verdicts import Incident, VerdictChange, decode_verdict, encode_verdict
from runvitals.wire import encode_event, event_from_fields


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

    def add_events(self, arrivals: Iterable[Arrival]) -> None:
        self._db.executemany(
            "INSERT INTO events (observed_at, run_id, type, event_id, body) VALUES (?, ?, ?, ?, ?)",
            (
                (observed_at, event.run_id, event.__struct_config__.tag, event.id, encode_event(event))
                for event, observed_at in arrivals
            ),
        )

    def latest_arrivals(self, run_id: str, limit: int) -> list[Arrival]:
        """Up to `limit` events of each type, in log order."""
        query = (
            "SELECT position, body, observed_at FROM events WHERE run_id = ? AND type = ?"
            " ORDER BY position DESC LIMIT ?"
        )
        rows = [row for type_ in EVENT_TYPES for row in self._db.execute(query, (run_id, type_, limit))]
        return [_arrival(body, observed_at) for _, body, observed_at in sorted(rows)]

    def last_arrival(self, run_id: str) -> Arrival | None:
        row = self._db.execute(
            "SELECT body, observed_at FROM events"
            " WHERE position = (SELECT max(position) FROM events WHERE run_id = ?)",
            (run_id,),
        ).fetchone()
        return _arrival(*row) if row else None

    def count_actions(self, run_id: str) -> int:
        count: int = self._db.execute(
            "SELECT count(DISTINCT ifnull(event_id, position)) FROM events"
            " WHERE run_id = ? AND type = 'action'",
            (run_id,),
        ).fetchone()[0]
        return count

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

    def latest_verdicts(self, run_id: str, limit: int) -> list[StoredVerdict]:
        """In log order."""
        clauses = "WHERE run_id = ? AND incident_group IS NULL ORDER BY position DESC LIMIT ?"
        return self._verdicts(clauses, run_id, limit)[::-1]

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
            self._db.execute("DELETE FROM states WHERE run_id = ?", (run_id,))
        else:
            self._db.execute("INSERT OR REPLACE INTO states VALUES (?, ?)", (run_id, state))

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
            "INSERT OR REPLACE INTO mutes VALUES (?, ?)", ((mute.run_id, encode_mute(mute)) for mute in mutes)
        )

    def delete_mutes_ended(self, now: float) -> None:
        ended = [(mute.run_id,) for mute in self.mutes() if mute.until <= now]
        self._db.executemany("DELETE FROM mutes WHERE run_id = ?", ended)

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


def _arrival(body: bytes, observed_at: float) -> Arrival:
    """With no limit on size: an event copied from the topic may have grown past it as it was written."""
    return Arrival(event_from_fields(orjson.loads(body)), observed_at)

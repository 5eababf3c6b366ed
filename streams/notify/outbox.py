"""The notifier's durable state: what it has read, who was told what, and what is still to be sent."""

import asyncio
import hashlib
import sqlite3
from collections.abc import Callable, Collection, Mapping
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import orjson

from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify import log
from runvitals.streams.notify.deciding import Cause
from runvitals.streams.notify.notices import Alert, AlertKey, Message, Notice
from runvitals.streams.sqlite_files import naming_errors, open_database
from runvitals.verdicts import VerdictChange, decode_verdict, encode_verdict, verdict_from_fields

T = TypeVar("T")
Alerts = dict[tuple[AlertKey, str], Alert]
"""By key and receiver."""

WRITE_RETRY_S = 1
# By count and not by age: a repeat is close in the stream, however long the worker was down.
REMEMBERED_IDS = 1_000_000

# Each step makes the next format of the one before.
_MIGRATIONS = [
    """
CREATE TABLE origin (created_at REAL NOT NULL);
CREATE TABLE positions (source TEXT PRIMARY KEY, position INTEGER NOT NULL);
CREATE TABLE seen (n INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
CREATE TABLE standings (
    run_id TEXT, "check" TEXT, subject TEXT, receiver TEXT,
    standing BLOB NOT NULL, firing INTEGER NOT NULL, held INTEGER NOT NULL, changed_at REAL NOT NULL,
    PRIMARY KEY (run_id, "check", subject, receiver));
CREATE INDEX standings_held ON standings (run_id) WHERE held;
CREATE INDEX standings_firing ON standings (receiver) WHERE firing;
CREATE TABLE notices (
    n INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT NOT NULL, notice BLOB NOT NULL,
    queued_at REAL NOT NULL, message TEXT, not_before REAL NOT NULL DEFAULT 0);
CREATE INDEX notices_in_order ON notices (receiver, not_before, n, queued_at);
CREATE INDEX notices_by_message ON notices (receiver, message);
""",
    """
ALTER TABLE standings ADD COLUMN due_at REAL;
UPDATE standings SET due_at = 0 WHERE held;
DROP INDEX standings_held;
CREATE INDEX standings_due ON standings (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE outages (
    tool TEXT NOT NULL, receiver TEXT NOT NULL,
    began_at REAL NOT NULL, ended_at REAL NOT NULL, holds_until REAL NOT NULL);
CREATE INDEX outages_by_tool ON outages (tool, receiver);
CREATE TABLE ended_mutes (key TEXT PRIMARY KEY, until REAL NOT NULL);
""",
    """
CREATE TABLE causes (
    "check" TEXT NOT NULL, name TEXT NOT NULL, agent TEXT,
    began_at REAL NOT NULL, ended_at REAL NOT NULL, holds_until REAL NOT NULL, receiver TEXT NOT NULL);
INSERT INTO causes SELECT 'tool', tool, NULL, began_at, ended_at, holds_until, receiver FROM outages;
DROP TABLE outages;
CREATE INDEX causes_by_name ON causes (name, receiver);
CREATE TABLE open_outages (tool TEXT PRIMARY KEY, record BLOB NOT NULL);
""",
]
# No fsync is needed: a power cut takes the position back too, so it costs only repeats.
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
_OF_GROUP = '("check", name, receiver) = (?, ?, ?)'
_AT_KEY = '(run_id, "check", subject) = (?, ?, ?)'


class Outbox:
    """Each method that writes is called in a transaction: `write`, or `with db`."""

    def __init__(self, path: Path, now: float) -> None:
        # It stays locked, as two notifiers would each send everything.
        self.db = open_database(
            path, _MIGRATIONS, pragmas=_PRAGMAS, in_use=f"{path}: another notifier is using it"
        )
        with naming_errors(path), self.db:
            self.db.execute("INSERT INTO origin SELECT ? WHERE NOT EXISTS (SELECT * FROM origin)", (now,))
            self.db.execute("UPDATE notices SET not_before = 0 WHERE not_before > 0")
        self.created_at: float = self.db.execute("SELECT created_at FROM origin").fetchone()[0]
        self._errors: dict[object, str] = {}

    @property
    def error(self) -> str | None:
        """Why some write is waiting, if one is."""
        return next(iter(self._errors.values()), None)

    async def write(self, change: Callable[..., T], *arguments: Any) -> T:
        """One transaction. A full disk is waited out, so nothing is lost or sent twice."""
        writer = object()
        try:
            while True:
                try:
                    with self.db:
                        return change(*arguments)
                except sqlite3.OperationalError as error:
                    if not self._errors:
                        log.error("cannot write the outbox: %s. Notices wait until it can be", error)
                    self._errors[writer] = str(error)
                await asyncio.sleep(WRITE_RETRY_S)
        finally:
            self._errors.pop(writer, None)

    def positions(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT source, position FROM positions"))

    def save_positions(self, positions: Mapping[str, int]) -> None:
        self.db.executemany("REPLACE INTO positions VALUES (?, ?)", positions.items())
        self.db.execute("DELETE FROM seen WHERE n <= (SELECT max(n) FROM seen) - ?", (REMEMBERED_IDS,))

    def first_sight(self, change_id: str) -> bool:
        return self.db.execute("INSERT OR IGNORE INTO seen (id) VALUES (?)", (change_id,)).rowcount == 1

    def alert(self, key: AlertKey, receiver: str) -> Alert:
        return self.alerts_at(key).get((key, receiver), Alert())

    def alerts_at(self, key: AlertKey) -> Alerts:
        return self._alerts(f"WHERE {_AT_KEY}", *key)

    def alerts_of_run(self, run_id: str) -> Alerts:
        return self._alerts("WHERE run_id = ?", run_id)

    def alerts_firing(self) -> Alerts:
        return self._alerts("WHERE firing")

    def alerts_unchanged_since(self, moment: float) -> Alerts:
        return self._alerts("WHERE changed_at < ?", moment)

    def due(self, now: float, limit: int) -> Alerts:
        """Incidents come first, as they may explain the rest."""
        return self._alerts(
            "INDEXED BY standings_due WHERE due_at <= ? ORDER BY run_id != '' LIMIT ?", now, limit
        )

    def _alerts(self, clauses: str, *values: object) -> Alerts:
        query = f'SELECT run_id, "check", subject, receiver, standing FROM standings {clauses}'
        rows = self.db.execute(query, values)
        return {(AlertKey(*key), receiver): _decoded(Alert, data) for *key, receiver, data in rows}

    def save_alert(
        self, key: AlertKey, receiver: str, alert: Alert, now: float, due_at: float | None = None
    ) -> None:
        if alert.told or alert.held:
            state = (msgspec.json.encode(alert), bool(alert.firing), bool(alert.held))
            row = (*key, receiver, *state, now, due_at)
            self.db.execute("REPLACE INTO standings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        else:
            self.db.execute(f"DELETE FROM standings WHERE {_AT_KEY} AND receiver = ?", (*key, receiver))

    def hasten(self, moment: float, run_id: str | None = None) -> None:
        """What is held or muted, of one run or of all, falls due by then."""
        of_run = "?2 IS NULL" if run_id is None else "run_id = ?2"
        self.db.execute(f"UPDATE standings SET due_at = ?1 WHERE due_at > ?1 AND {of_run}", (moment, run_id))

    def firing(self, receiver: str, after: int, limit: int) -> dict[int, VerdictChange]:
        """A page of the alerts that are firing. Pass its last key as `after` to get the next."""
        query = "SELECT rowid, standing FROM standings WHERE firing AND receiver = ? AND rowid > ?"
        rows = self.db.execute(f"{query} ORDER BY rowid LIMIT ?", (receiver, after, limit))
        return {row: change for row, data in rows if (change := _decoded(Alert, data).told)}

    def causes(self, check: str, group: str, receiver: str) -> list[Cause]:
        rows = self.db.execute(f"SELECT * FROM causes WHERE {_OF_GROUP}", (check, group, receiver))
        return [Cause._make(row[:-1]) for row in rows]

    def begin_cause(self, cause: Cause, receiver: str) -> None:
        known = self.causes(cause.check, cause.group, receiver)
        if all(one.ended_at < inf or one.agent != cause.agent for one in known):
            self.db.execute("INSERT INTO causes VALUES (?, ?, ?, ?, ?, ?, ?)", (*cause, receiver))

    def end_cause(self, check: str, group: str, receiver: str, at: float, holds_until: float) -> None:
        query = f"UPDATE causes SET ended_at = ?, holds_until = ? WHERE {_OF_GROUP} AND ended_at = ?"
        self.db.execute(query, (at, holds_until, check, group, receiver, inf))

    def open_outage(self, tool: str) -> VerdictChange | None:
        row = self.db.execute("SELECT record FROM open_outages WHERE tool = ?", (tool,)).fetchone()
        return decode_verdict(row[0]) if row else None

    def set_open_outage(self, tool: str, record: VerdictChange | None) -> None:
        self.db.execute("DELETE FROM open_outages WHERE tool = ?", (tool,))
        if record:
            self.db.execute("INSERT INTO open_outages VALUES (?, ?)", (tool, encode_verdict(record)))

    def end_mute(self, mute: Mute) -> None:
        self.db.execute("REPLACE INTO ended_mutes VALUES (?, ?)", (mute.key, mute.until))

    def has_ended(self, mute: Mute) -> bool:
        query = "SELECT * FROM ended_mutes WHERE (key, until) = (?, ?)"
        return self.db.execute(query, (mute.key, mute.until)).fetchone() is not None

    def forget(self, *, causes_before: float, mutes_before: float) -> None:
        self.db.execute("DELETE FROM causes WHERE began_at < ?", (causes_before,))
        self.db.execute("DELETE FROM ended_mutes WHERE until <= ?", (mutes_before,))

    def enqueue(self, receiver: str, notice: Notice, now: float, *, ahead: bool = False) -> None:
        data = msgspec.json.encode(msgspec.structs.replace(notice, queued_at=now))
        query = "INSERT INTO notices (receiver, notice, queued_at, not_before) VALUES (?, ?, ?, ?)"
        self.db.execute(query, (receiver, data, now, -1 if ahead else 0))

    def next_message(self, receiver: str, limit: int, now: float, max_bytes: float = inf) -> Message | None:
        """The message that was being tried, or else a new one made of the oldest notices."""
        order = "ORDER BY not_before, n LIMIT ?"
        due = f"SELECT message FROM notices WHERE receiver = ? AND not_before <= ? {order}"
        first = self.db.execute(due, (receiver, now, 1)).fetchone()
        if first is None:
            return None
        query = f"SELECT n, notice FROM notices WHERE receiver = ? AND message IS ? {order}"
        rows = self.db.execute(query, (receiver, first[0], -1 if first[0] else limit + 1)).fetchall()
        if first[0]:
            return Message(first[0], [_decoded(Notice, data) for _, data in rows], is_full=len(rows) >= limit)
        sizes = accumulate(len(data) for _, data in rows[:limit])
        taken = rows[: max(1, sum(size <= max_bytes for size in sizes))]
        message_id = "msg_" + hashlib.sha256(b"".join(data for _, data in taken)).hexdigest()[:24]
        self.db.executemany("UPDATE notices SET message = ? WHERE n = ?", [(message_id, n) for n, _ in taken])
        return Message(message_id, [_decoded(Notice, data) for _, data in taken], len(taken) < len(rows))

    def unpack(self, receiver: str, message: Message) -> None:
        """Its notices keep their places, and go into new messages."""
        query = "UPDATE notices SET message = NULL WHERE receiver = ? AND message = ?"
        self.db.execute(query, (receiver, message.id))

    def recall(self, is_unwanted: Callable[[str, Notice], bool]) -> list[tuple[str, Notice]]:
        """Takes notices out of the queues, and returns them with their receivers, newest first."""
        rows = self.db.execute("SELECT n, receiver, notice FROM notices ORDER BY n DESC")
        queued = ((n, (receiver, _decoded(Notice, data))) for n, receiver, data in rows)
        recalled = {n: entry for n, entry in queued if is_unwanted(*entry)}
        self.db.executemany("DELETE FROM notices WHERE n = ?", [(n,) for n in recalled])
        return list(recalled.values())

    def remove(self, receiver: str, message: Message) -> None:
        self.db.execute("DELETE FROM notices WHERE receiver = ? AND message = ?", (receiver, message.id))

    def set_aside(self, receiver: str, message: Message, until: float) -> None:
        query = "UPDATE notices SET not_before = ? WHERE receiver = ? AND message = ?"
        self.db.execute(query, (until, receiver, message.id))

    def drop_older(self, receiver: str, moment: float) -> int:
        """Returns how many notices were dropped. A message goes whole or stays whole."""
        query = """DELETE FROM notices WHERE receiver = ?1 AND queued_at < ?2 AND (message IS NULL
            OR message NOT IN (SELECT message FROM notices
                               WHERE receiver = ?1 AND message IS NOT NULL AND queued_at >= ?2))"""
        return self.db.execute(query, (receiver, moment)).rowcount

    def backlog(self, receiver: str) -> tuple[int, float | None]:
        """How many notices wait, and when the oldest was queued."""
        query = "SELECT count(*), min(queued_at) FROM notices WHERE receiver = ?"
        count, oldest = self.db.execute(query, (receiver,)).fetchone()
        return count, oldest

    def keep_only(self, receivers: Collection[str]) -> dict[str, int]:
        """Forget every other receiver. Returns how many undelivered notices each of them had."""
        gone = "receiver NOT IN (SELECT value FROM json_each(?))"
        names = (msgspec.json.encode(list(receivers)).decode(),)
        lost = dict(self.db.execute(f"SELECT receiver, count(*) FROM notices WHERE {gone} GROUP BY 1", names))
        for table in ("notices", "standings", "causes"):
            self.db.execute(f"DELETE FROM {table} WHERE {gone}", names)
        return lost


def _decoded(kind: Callable[..., T], data: bytes) -> T:
    """Decoding to a declared type would lose an incident's group, and the fields of a newer release."""
    fields = orjson.loads(data).items()
    return kind(**{name: verdict_from_fields(one) if isinstance(one, dict) else one for name, one in fields})

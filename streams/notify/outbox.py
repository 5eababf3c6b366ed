"""The notifier's durable state: what it has read, who was told what, and what is still to be sent."""

import asyncio
import hashlib
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson

from runvitals.streams.notify import log
from runvitals.streams.notify.notices import AlertState, Message, Notice
from runvitals.streams.notify.outbox_file import open_outbox_file
from runvitals.verdicts import Incident, VerdictChange, verdict_from_fields

T = TypeVar("T")

WRITE_RETRY_S = 1
# By count and not by age: a repeat is close in the stream, however long the worker was down.
REMEMBERED_IDS = 1_000_000


class Key(NamedTuple):
    """What a verdict is about. An incident has no run, and its group is the subject."""

    run_id: str
    check: str
    subject: str

    @classmethod
    def of(cls, change: VerdictChange) -> "Key":
        if isinstance(change, Incident):
            return cls("", change.check, change.group)
        return cls(change.run_id, change.check, change.subject or "")


class Outbox:
    def __init__(self, path: Path, now: float) -> None:
        self.db = open_outbox_file(path, now)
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

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[object]:
        """Every method that writes is called inside one."""
        return self.db

    def positions(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT source, position FROM positions"))

    def save_positions(self, positions: Mapping[str, int]) -> None:
        self.db.executemany("REPLACE INTO positions VALUES (?, ?)", positions.items())
        self.db.execute("DELETE FROM seen WHERE n <= (SELECT max(n) FROM seen) - ?", (REMEMBERED_IDS,))

    def first_sight(self, change_id: str) -> bool:
        return self.db.execute("INSERT OR IGNORE INTO seen (id) VALUES (?)", (change_id,)).rowcount == 1

    def standings(self, key: Key) -> dict[str, AlertState]:
        """By receiver."""
        query = 'SELECT receiver, standing FROM standings WHERE (run_id, "check", subject) = (?, ?, ?)'
        return {receiver: _standing(data) for receiver, data in self.db.execute(query, key)}

    def save_standing(
        self, key: Key, receiver: str, standing: AlertState, now: float, due_at: float | None = None
    ) -> None:
        """`due_at` is when to look at it again. If infinite, that is left to `hasten`."""
        if standing.told or standing.held:
            data, firing, held = msgspec.json.encode(standing), bool(standing.firing), bool(standing.held)
            query = "REPLACE INTO standings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self.db.execute(query, (*key, receiver, data, firing, held, now, due_at))
        else:
            query = 'DELETE FROM standings WHERE (run_id, "check", subject, receiver) = (?, ?, ?, ?)'
            self.db.execute(query, (*key, receiver))

    def due(self, now: float, limit: int) -> list[tuple[Key, str, AlertState]]:
        """With their receivers. Incidents come first, as they may explain the rest."""
        query = 'SELECT run_id, "check", subject, receiver, standing FROM standings INDEXED BY standings_due'
        rows = self.db.execute(f"{query} WHERE due_at <= ? ORDER BY run_id != '' LIMIT ?", (now, limit))
        return [(Key(*key), receiver, _standing(data)) for *key, receiver, data in rows]

    def hasten(self, moment: float, run_id: str | None = None) -> None:
        """What is held or muted, of one run or of all, falls due by then."""
        query = "UPDATE standings SET due_at = ?1 WHERE due_at > ?1"
        if run_id is None:
            self.db.execute(query, (moment,))
        else:
            self.db.execute(f"{query} AND run_id = ?2", (moment, run_id))

    def keys_of(self, run_id: str) -> list[Key]:
        return self._keys("run_id = ?", run_id)

    def keys_firing(self) -> list[Key]:
        return self._keys("firing")

    def keys_unchanged_since(self, moment: float) -> list[Key]:
        return self._keys("changed_at < ?", moment)

    def _keys(self, condition: str, *values: object) -> list[Key]:
        query = f'SELECT DISTINCT run_id, "check", subject FROM standings WHERE {condition}'
        return [Key(*row) for row in self.db.execute(query, values)]

    def firing(self, receiver: str, after: int, limit: int) -> dict[int, VerdictChange]:
        """A page of the alerts that are firing. Pass its last key as `after` to get the next."""
        query = "SELECT rowid, standing FROM standings WHERE firing AND receiver = ? AND rowid > ?"
        rows = self.db.execute(f"{query} ORDER BY rowid LIMIT ?", (receiver, after, limit))
        return {row: change for row, data in rows if (change := _standing(data).told)}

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
            return Message(first[0], [_notice(data) for _, data in rows], is_full=len(rows) >= limit)
        sizes = accumulate(len(data) for _, data in rows[:limit])
        taken = rows[: max(1, sum(size <= max_bytes for size in sizes))]
        message_id = "msg_" + hashlib.sha256(b"".join(data for _, data in taken)).hexdigest()[:24]
        self.db.executemany("UPDATE notices SET message = ? WHERE n = ?", [(message_id, n) for n, _ in taken])
        return Message(message_id, [_notice(data) for _, data in taken], is_full=len(taken) < len(rows))

    def unpack(self, receiver: str, message: Message) -> None:
        """Its notices keep their places, and go into new messages."""
        query = "UPDATE notices SET message = NULL WHERE receiver = ? AND message = ?"
        self.db.execute(query, (receiver, message.id))

    def recall(self, is_unwanted: Callable[[str, Notice], bool]) -> list[tuple[str, Notice]]:
        """Takes notices out of the queues, and returns them with their receivers, newest first."""
        rows = self.db.execute("SELECT n, receiver, notice FROM notices ORDER BY n DESC")
        queued = ((n, (receiver, _notice(data))) for n, receiver, data in rows)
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
        for table in ("notices", "standings", "outages"):
            self.db.execute(f"DELETE FROM {table} WHERE {gone}", names)
        return lost


def _standing(data: bytes) -> AlertState:
    return AlertState(**_with_changes(data))


def _notice(data: bytes) -> Notice:
    return Notice(**_with_changes(data))


def _with_changes(data: bytes) -> dict[str, Any]:
    """Decoding to a declared type would lose an incident's group, and the fields of a newer release."""
    fields = orjson.loads(data).items()
    return {name: verdict_from_fields(value) if isinstance(value, dict) else value for name, value in fields}

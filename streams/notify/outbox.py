"""The notifier's durable state: what it has read, who was told what, and what is still to be sent."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import msgspec

from runvitals.streams.notify.notices import AlertState, Message, Notice
from runvitals.streams.notify.outbox_file import open_outbox_file
from runvitals.verdicts import VerdictChange

# By count and not by age: a repeat is close in the stream, however long the worker was down.
REMEMBERED_IDS = 1_000_000


class Key(NamedTuple):
    """What a verdict is about."""

    run_id: str
    check: str
    subject: str

    @classmethod
    def of(cls, change: VerdictChange) -> "Key":
        return cls(change.run_id, change.check, change.subject or "")


class Outbox:
    def __init__(self, path: Path, now: float) -> None:
        self._db = open_outbox_file(path)
        with self.transaction():
            self._db.execute("INSERT INTO origin SELECT ? WHERE NOT EXISTS (SELECT * FROM origin)", (now,))
            self._db.execute("UPDATE notices SET not_before = 0 WHERE not_before")
        self.created_at: float = self._db.execute("SELECT created_at FROM origin").fetchone()[0]

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[object]:
        """Every method that writes is called inside one."""
        return self._db

    def positions(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT source, position FROM positions"))

    def save_positions(self, positions: Mapping[str, int]) -> None:
        self._db.executemany("REPLACE INTO positions VALUES (?, ?)", positions.items())
        self._db.execute("DELETE FROM seen WHERE n <= (SELECT max(n) FROM seen) - ?", (REMEMBERED_IDS,))

    def first_sight(self, change_id: str) -> bool:
        return self._db.execute("INSERT OR IGNORE INTO seen (id) VALUES (?)", (change_id,)).rowcount == 1

    def standings(self, key: Key) -> dict[str, AlertState]:
        """By receiver."""
        query = 'SELECT receiver, standing FROM standings WHERE (run_id, "check", subject) = (?, ?, ?)'
        return {receiver: _standing(data) for receiver, data in self._db.execute(query, key)}

    def save_standing(self, key: Key, receiver: str, standing: AlertState, now: float) -> None:
        if standing.told or standing.held:
            data, firing, held = msgspec.json.encode(standing), bool(standing.firing), bool(standing.held)
            query = "REPLACE INTO standings VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            self._db.execute(query, (*key, receiver, data, firing, held, now))
        else:
            query = 'DELETE FROM standings WHERE (run_id, "check", subject, receiver) = (?, ?, ?, ?)'
            self._db.execute(query, (*key, receiver))

    def keys_of(self, run_id: str) -> list[Key]:
        return self._keys("run_id = ?", run_id)

    def keys_held(self) -> list[Key]:
        return self._keys("held")

    def keys_unchanged_since(self, moment: float) -> list[Key]:
        return self._keys("changed_at < ?", moment)

    def _keys(self, condition: str, *values: object) -> list[Key]:
        query = f'SELECT DISTINCT run_id, "check", subject FROM standings WHERE {condition}'
        return [Key(*row) for row in self._db.execute(query, values)]

    def firing(self, receiver: str, after: int, limit: int) -> dict[int, VerdictChange]:
        """A page of the alerts that are firing. Pass its last key as `after` to get the next."""
        query = "SELECT rowid, standing FROM standings WHERE firing AND receiver = ? AND rowid > ?"
        rows = self._db.execute(f"{query} ORDER BY rowid LIMIT ?", (receiver, after, limit))
        return {row: change for row, data in rows if (change := _standing(data).told)}

    def enqueue(self, receiver: str, notice: Notice, now: float) -> None:
        data = msgspec.json.encode(msgspec.structs.replace(notice, queued_at=now))
        query = "INSERT INTO notices (receiver, notice, queued_at) VALUES (?, ?, ?)"
        self._db.execute(query, (receiver, data, now))

    def next_message(self, receiver: str, limit: int, now: float) -> Message | None:
        """The message that was being tried, or else a new one made of the oldest notices."""
        due = "SELECT message FROM notices WHERE receiver = ? AND not_before <= ? ORDER BY not_before, n"
        first = self._db.execute(f"{due} LIMIT 1", (receiver, now)).fetchone()
        if first is None:
            return None
        query = "SELECT n, notice FROM notices WHERE receiver = ? AND message IS ? ORDER BY n LIMIT ?"
        rows = self._db.execute(query, (receiver, first[0], -1 if first[0] else limit)).fetchall()
        notices = [msgspec.json.decode(data, type=Notice) for _, data in rows]
        if first[0]:
            return Message(first[0], notices)
        message_id = "msg_" + hashlib.sha256(b"".join(data for _, data in rows)).hexdigest()[:24]
        self._db.executemany("UPDATE notices SET message = ? WHERE n = ?", [(message_id, n) for n, _ in rows])
        return Message(message_id, notices)

    def remove(self, receiver: str, message: Message) -> None:
        self._db.execute("DELETE FROM notices WHERE receiver = ? AND message = ?", (receiver, message.id))

    def set_aside(self, receiver: str, message: Message, until: float) -> None:
        query = "UPDATE notices SET not_before = ? WHERE receiver = ? AND message = ?"
        self._db.execute(query, (until, receiver, message.id))

    def drop_older(self, receiver: str, moment: float) -> int:
        """Returns how many notices were dropped. A message goes whole or stays whole."""
        query = """DELETE FROM notices WHERE receiver = ?1 AND queued_at < ?2 AND (message IS NULL
            OR message NOT IN (SELECT message FROM notices
                               WHERE receiver = ?1 AND message IS NOT NULL AND queued_at >= ?2))"""
        return self._db.execute(query, (receiver, moment)).rowcount

    def backlog(self, receiver: str) -> tuple[int, float | None]:
        """How many notices wait, and when the oldest was queued."""
        query = "SELECT count(*), min(queued_at) FROM notices WHERE receiver = ?"
        count, oldest = self._db.execute(query, (receiver,)).fetchone()
        return count, oldest

    def keep_only(self, receivers: Collection[str]) -> dict[str, int]:
        """Forget every other receiver. Returns how many undelivered notices each of them had."""
        gone = "receiver NOT IN (SELECT value FROM json_each(?))"
        names = (msgspec.json.encode(list(receivers)).decode(),)
        lost = dict(
            self._db.execute(f"SELECT receiver, count(*) FROM notices WHERE {gone} GROUP BY 1", names)
        )
        self._db.execute(f"DELETE FROM notices WHERE {gone}", names)
        self._db.execute(f"DELETE FROM standings WHERE {gone}", names)
        return lost


def _standing(data: bytes) -> AlertState:
    return msgspec.json.decode(data, type=AlertState)

"""Receipts in a SQLite file, which the threads and processes of one host may share."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, fields
from pathlib import Path

from runvitals.client.effects.receipt import Receipt
from runvitals.errors import RunvitalsError

VERSION = 1
APPLICATION_ID = int.from_bytes(b"rvRC")
LOCK_TIMEOUT_S = 30

_SCHEMA = """
CREATE TABLE receipts (
    operation_id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, key TEXT NOT NULL,
    request_hash TEXT NOT NULL, key_digest TEXT NOT NULL, attempted_at REAL NOT NULL, state TEXT NOT NULL,
    attempts INTEGER NOT NULL, key_expires_at REAL, matches INTEGER NOT NULL, run_id TEXT
)"""
_COLUMNS = [field.name for field in fields(Receipt)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM receipts WHERE operation_id = ?"
_REPLACE = f"REPLACE INTO receipts ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_UNSETTLED = "state IN ('indeterminate', 'false_success')"


class ReceiptStore:
    """Every change is on the disk before its call returns. It holds keys and digests, never requests."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():  # Closing any descriptor of the file drops this process's locks.
                self.path.touch(0o600)
        except OSError as error:
            raise RunvitalsError(f"cannot use the receipt store {self.path}: {error.strerror}") from None
        with self._transaction() as database:
            self._prepare(database)
        with suppress(PermissionError):  # Another user made it, and chose who may share it.
            self.path.chmod(0o600)  # SQLite gives its journal the same mode.

    def unsettled(self) -> list[str]:
        """The ids of the operations that may or may not have happened, or falsely succeeded; oldest first."""
        with self._transaction() as database:
            query = f"SELECT operation_id FROM receipts WHERE {_UNSETTLED} ORDER BY attempted_at"
            return [operation_id for (operation_id,) in database.execute(query)]

    def prune(self, older_than_s: float) -> int:
        """Forget old settled operations, whose ids then count as new. Returns how many."""
        with self._transaction() as database:
            query = f"DELETE FROM receipts WHERE attempted_at < ? AND NOT {_UNSETTLED}"
            return database.execute(query, [time.time() - older_than_s]).rowcount

    @contextmanager
    def _changing(self, known: Receipt) -> Iterator[Receipt]:
        """The stored receipt, else `known`, saved at the block's end. No one else can change it meanwhile."""
        with self._transaction() as database:
            row = database.execute(_SELECT, [known.operation_id]).fetchone()
            receipt = Receipt(*row) if row else known
            yield receipt
            if astuple(receipt) != row:
                database.execute(_REPLACE, astuple(receipt))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own each time, since one survives neither a fork nor a change of thread."""
        address = f"{self.path.as_uri()}?mode=rw"  # SQLite would make a lost file anew, for all to read.
        try:
            with closing(
                sqlite3.connect(address, uri=True, timeout=LOCK_TIMEOUT_S, isolation_level=None)
            ) as database:
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise RunvitalsError(f"cannot use the receipt store {self.path}: {error}") from None

    def _prepare(self, database: sqlite3.Connection) -> None:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.execute(_SCHEMA)
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {VERSION}")
        if database.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise RunvitalsError(f"{self.path} is some other database, not a receipt store")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version != VERSION:
            raise RunvitalsError(
                f"{self.path} has version {version}, and this release reads version {VERSION}"
            )

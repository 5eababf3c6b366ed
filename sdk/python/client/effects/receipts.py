"""What is known of each operation, the rules by which that changes, and the SQLite file that keeps it."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Literal

from runvitals.errors import RunvitalsError
from runvitals.times import LATEST_TIME

State = Literal[
    "new",
    "indeterminate",
    "accepted",
    "verified_applied",
    "verified_not_applied",
    "false_success",
    "duplicate_effect",
]
Status = Literal["ok", "rejected", "timeout", "error"]

HAPPENED: tuple[State, ...] = ("accepted", "verified_applied", "duplicate_effect")
IN_DOUBT: tuple[State, ...] = ("indeterminate", "accepted")

VERSION = 1
APPLICATION_ID = int.from_bytes(b"rvRC")
LOCK_TIMEOUT_S = 30

_SCHEMA = """
CREATE TABLE receipts (
    operation_id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, key TEXT NOT NULL,
    request_hash TEXT NOT NULL, key_digest TEXT NOT NULL, attempted_at REAL NOT NULL, state TEXT NOT NULL,
    attempts INTEGER NOT NULL, key_expires_at REAL, matches INTEGER NOT NULL, run_id TEXT
)"""


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A provider's contract. The defaults promise nothing."""

    key_ttl_s: float | None = None
    """How long it honours an idempotency key. None if it takes none."""
    repeat_safe: bool = False
    """The operation is a read or an upsert."""
    rejections: Sequence[type[Exception]] | type[Exception] = ()
    """The exceptions that are its definite word that nothing was done."""
    settle_s: float = 30
    """How long an unanswered request may still take effect."""
    delays_s: Sequence[float] = (1, 2, 4, 8, 16, 32)
    """The waits between probes, and between attempts."""
    max_attempts: int = 3
    """In one call of `perform`."""

    def __post_init__(self) -> None:
        if not all(seconds >= 0 for seconds in (self.key_ttl_s or 0, self.settle_s, *self.delays_s)):
            raise RunvitalsError("a provider's key_ttl_s, settle_s and delays_s cannot be negative")
        if self.max_attempts < 1:
            raise RunvitalsError("a provider's max_attempts must be at least 1")


@dataclass(frozen=True)
class Probe:
    """How many such effects a read found. An `authoritative` read uses no cache, index or replica."""

    matches: int
    authoritative: bool = False
    method: str | None = None


class UnsafeRetry(RunvitalsError):
    """Another attempt could make the effect happen twice, so none was made."""


@dataclass
class Receipt:
    """The fields are the columns of the store."""

    operation_id: str
    fingerprint: str
    """Of the request, and unkeyed, so that a new digest key does not make it look like another."""
    key: str
    request_hash: str
    key_digest: str
    """Like `request_hash`, it is kept as the monitor first saw it."""
    attempted_at: float
    """When the latest attempt began or, if it was heard of again, ended."""
    state: State = "new"
    attempts: int = 0
    key_expires_at: float | None = None
    matches: int = 0
    run_id: str | None = None

    def objection(self, provider: Provider, now: float) -> str | None:
        """Why no attempt may be made now."""
        if self.state == "new":
            return None
        if self.state in HAPPENED:
            return "it has already happened"
        if self.state == "false_success":
            return "the provider said ok, but a direct read found nothing"
        if self.key_expires_at is not None:
            # The request needs time to get there.
            return (
                None if now + provider.settle_s < self.key_expires_at else "its idempotency key has expired"
            )
        if provider.repeat_safe or self.state == "verified_not_applied":
            return None
        return "an earlier attempt may have taken effect, and the provider takes no idempotency key"

    def refuse_if_unsafe(self, provider: Provider, now: float, cause: Exception | None = None) -> None:
        if objection := self.objection(provider, now):
            raise UnsafeRetry(f"{self.operation_id} was not tried again: {objection}") from cause

    def begin(self, provider: Provider, now: float, run_id: str | None) -> bool:
        """It is in doubt from before the dispatch. Returns whether an earlier attempt already was."""
        self.refuse_if_unsafe(provider, now)
        was_in_doubt = self.state == "indeterminate"
        if self.state == "new" and provider.key_ttl_s:
            self.key_expires_at = min(now + provider.key_ttl_s, LATEST_TIME)
        self.state, self.attempted_at, self.run_id = "indeterminate", now, run_id
        self.attempts += 1
        return was_in_doubt

    def note_transport(self, status: Status, receipt_matches: bool | None, now: float) -> None:
        """`receipt_matches` is None where the provider gave no receipt."""
        self.attempted_at = max(self.attempted_at, now)
        if self.state in ("verified_applied", "duplicate_effect"):
            return
        if receipt_matches:
            self.state, self.matches = "verified_applied", 1
        elif status == "ok" and receipt_matches is None:
            self.state = "accepted"
        elif self.state != "accepted":
            self.state = "verified_not_applied" if status == "rejected" else "indeterminate"

    def read(self, probe: Probe, as_of: float, provider: Provider) -> bool:
        """Returns whether the probe proves anything."""
        if probe.matches > 0:
            self.state = "verified_applied" if probe.matches == 1 else "duplicate_effect"
            self.matches = probe.matches
            return True
        on_its_way_s = provider.settle_s if self.state == "indeterminate" else 0
        if not probe.authoritative or self.state not in IN_DOUBT or as_of < self.attempted_at + on_its_way_s:
            return False
        self.state = "false_success" if self.state == "accepted" else "verified_not_applied"
        return True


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

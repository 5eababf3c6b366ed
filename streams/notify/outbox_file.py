"""The SQLite file behind the outbox."""

import sqlite3
from pathlib import Path

from runvitals.errors import RunvitalsError

OUTBOX_FILE = "outbox.sqlite3"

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
]
FORMAT_VERSION = len(_MIGRATIONS)


def open_outbox_file(path: Path, now: float) -> sqlite3.Connection:
    """It stays locked while it is open, as two notifiers would each send everything."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return _opened(path, now)
    except sqlite3.DatabaseError as error:
        busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        raise RunvitalsError(f"{path}: {'another notifier is using it' if busy else error}") from None


def _opened(path: Path, now: float) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=1)
    try:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise RunvitalsError(f"{path}: format {version} is newer than this release reads; upgrade")
        db.execute("PRAGMA journal_mode = WAL")
        # No fsync is needed: a power cut takes the position back too, so it costs only repeats.
        db.execute("PRAGMA synchronous = NORMAL")
        for reached, step in enumerate(_MIGRATIONS[version:], version + 1):
            db.executescript(f"BEGIN; {step} PRAGMA user_version = {reached}; COMMIT;")
        with db:
            db.execute("INSERT INTO origin SELECT ? WHERE NOT EXISTS (SELECT * FROM origin)", (now,))
            db.execute("UPDATE notices SET not_before = 0 WHERE not_before > 0")
    except BaseException:
        db.close()
        raise
    return db

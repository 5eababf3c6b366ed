"""Opens the SQLite files of a data folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from runvitals.errors import RunvitalsError
from runvitals.streams.sqlite_files import (
    LOCK_FILE,
    STORE_FILE,
    migrate,
    naming_errors,
    open_database,
    version_of,
)

_VERSION_1 = """
CREATE TABLE store (id TEXT NOT NULL, clock REAL NOT NULL);
INSERT INTO store VALUES (lower(hex(randomblob(4))), 0);

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    observed_at REAL NOT NULL,
    run_id TEXT NOT NULL,
    type TEXT NOT NULL,
    event_id TEXT,
    body BLOB NOT NULL
);
CREATE INDEX events_by_time ON events (observed_at);
CREATE INDEX events_by_run ON events (run_id, type);
CREATE INDEX starts ON events (observed_at) WHERE type = 'run_started';

-- AUTOINCREMENT, because readers keep positions and retention must not free one for reuse.
CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    observed_at REAL NOT NULL,
    log_partition INTEGER NOT NULL,
    log_offset INTEGER NOT NULL,
    late_s REAL NOT NULL,
    id TEXT NOT NULL UNIQUE,
    run_id TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX verdicts_by_time ON verdicts (observed_at);
CREATE INDEX verdicts_by_offset ON verdicts (log_partition, log_offset);
CREATE INDEX verdicts_by_run ON verdicts (run_id);

CREATE TABLE states (run_id TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE mutes (run_id TEXT PRIMARY KEY, body BLOB NOT NULL);
"""
_VERSION_2 = """
ALTER TABLE verdicts ADD COLUMN incident_group TEXT;
CREATE INDEX verdicts_by_group ON verdicts (incident_group) WHERE incident_group IS NOT NULL;
CREATE TABLE group_states (key TEXT PRIMARY KEY, body BLOB NOT NULL);
ALTER TABLE mutes RENAME COLUMN run_id TO key;
ALTER TABLE events ADD COLUMN log_offset INTEGER;

-- For a run's view alone: the states of forgotten runs and, with a broker, the workers' latest.
CREATE TABLE last_states (run_id TEXT PRIMARY KEY, log_offset INTEGER, forgotten_at REAL, body BLOB NOT NULL);
CREATE INDEX forgotten_states ON last_states (forgotten_at) WHERE forgotten_at IS NOT NULL;
"""
# Each script brings the version before it up to its own. A new store runs them all. Edit no released one.
_MIGRATIONS = (_VERSION_1, _VERSION_2)
STORE_VERSION = len(_MIGRATIONS)


def claim_folder(data: Path) -> closing[sqlite3.Connection]:
    """Keep other servers out."""
    in_use = f"another server is using {data}; stop it, or give this one its own --data"
    return closing(open_database(data / LOCK_FILE, (), in_use=in_use))


def open_store(data: Path) -> sqlite3.Connection:
    """A commit on this connection returns once it is on disk."""
    pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    return open_database(data / STORE_FILE, _MIGRATIONS, pragmas=pragmas)


def open_scratch() -> sqlite3.Connection:
    """A store in a temporary file that the system removes when this process ends."""
    connection = sqlite3.connect("", check_same_thread=False)
    migrate(connection, _MIGRATIONS)
    return connection


@contextmanager
def reading_store(data: Path) -> Iterator[sqlite3.Connection]:
    """Read the store of a server that may be running."""
    path = data / STORE_FILE
    if not path.is_file():
        raise RunvitalsError(f"{data} holds no {STORE_FILE}; name the folder that `runvitals serve` uses")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with naming_errors(path), closing(sqlite3.connect(uri, uri=True)) as connection:
        version_of(connection, path, _MIGRATIONS)
        yield connection

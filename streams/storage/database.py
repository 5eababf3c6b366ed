"""The store's tables, and the ways to open them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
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
COMMON_VERDICTS = ("working", "uncertain", "ended")
"""Nearly every run has these, so they are quickly found without an index."""
IS_NOTABLE = f"verdict NOT IN {COMMON_VERDICTS}"
_VERSION_3 = f"""
ALTER TABLE store ADD COLUMN is_indexed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE states ADD COLUMN due_at REAL;

-- Made anew to lose its index of ids, which cost each verdict a page of the disk. Only a copy needs it.
ALTER TABLE verdicts RENAME TO old;
CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    observed_at REAL NOT NULL,
    log_partition INTEGER NOT NULL,
    log_offset INTEGER NOT NULL,
    late_s REAL NOT NULL,
    id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    body BLOB NOT NULL,
    incident_group TEXT,
    verdict TEXT NOT NULL
);
UPDATE sqlite_sequence SET name = 'verdicts';
INSERT INTO verdicts SELECT *, json_extract(CAST(body AS TEXT), '$.to') FROM old;
DROP TABLE old;
CREATE INDEX verdicts_by_time ON verdicts (observed_at);
CREATE INDEX verdicts_by_run ON verdicts (run_id);
CREATE INDEX verdicts_by_group ON verdicts (incident_group) WHERE incident_group IS NOT NULL;
CREATE INDEX verdicts_by_name ON verdicts (verdict) WHERE {IS_NOTABLE};
CREATE INDEX numbered_events ON events (run_id, event_id) WHERE event_id GLOB '#*';
DROP INDEX starts;

-- The rest is made from the tables above, in the same transaction. `indexer.py` fills it after a migration.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    rank INTEGER,  -- of its group in the list; null until its first verdict
    since REAL NOT NULL,
    parent TEXT,
    chain TEXT,
    marks INTEGER NOT NULL,  -- a bit for each of its terms
    terms TEXT NOT NULL,
    words TEXT NOT NULL,
    summary BLOB NOT NULL
);
-- It holds all that a search reads, in the order of the list.
CREATE INDEX runs_as_listed ON runs (rank, since, run_id DESC, marks, words, terms);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_chain ON runs (chain) WHERE chain IS NOT NULL;
CREATE TABLE term_counts (
    term TEXT, rank INTEGER, runs INTEGER NOT NULL, PRIMARY KEY (term, rank)) WITHOUT ROWID;
CREATE TABLE agents (name TEXT PRIMARY KEY, started_at REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE blind_agents (
    name TEXT PRIMARY KEY, unjudged_calls INTEGER NOT NULL,
    -- Of its latest run that was not judged, if it has had one.
    at REAL, run_id TEXT);

-- In these two, `terms` has the agent and the labels of the time, and `last_at` is infinite while it lasts.
CREATE TABLE stints (
    run INTEGER, place INTEGER, terms TEXT NOT NULL, first_at REAL NOT NULL, last_at REAL NOT NULL,
    PRIMARY KEY (run, place)) WITHOUT ROWID;
CREATE TABLE alarms (
    position INTEGER PRIMARY KEY,  -- of the verdict that raised it
    run INTEGER NOT NULL,
    terms TEXT NOT NULL,
    findings TEXT NOT NULL,  -- its verdict and the tools that it blames, as terms
    policy TEXT NOT NULL,
    first_at REAL NOT NULL,
    last_at REAL NOT NULL,
    begins_loop INTEGER NOT NULL,  -- if so, it holds the cost of the whole loop
    tokens REAL,
    usd REAL
);
CREATE INDEX alarms_by_run ON alarms (run);
CREATE INDEX alarms_by_end ON alarms (last_at);

-- An episode is one spell of a group's trouble. It goes by the id of the record that opened it.
CREATE TABLE incidents (
    episode TEXT PRIMARY KEY,
    "check" TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    position INTEGER NOT NULL,  -- of its latest record
    observed_at REAL NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX incidents_by_name ON incidents ("check", name, position);
CREATE INDEX incidents_by_state ON incidents (state, "check");
CREATE TABLE incident_updates (
    episode TEXT PRIMARY KEY, number INTEGER NOT NULL, at REAL NOT NULL, body BLOB NOT NULL, is_over INTEGER);
CREATE TABLE members (episode TEXT, run_id TEXT, PRIMARY KEY (episode, run_id)) WITHOUT ROWID;
CREATE INDEX members_by_run ON members (run_id);

CREATE TABLE actions (id TEXT PRIMARY KEY, at REAL NOT NULL, body TEXT NOT NULL);
CREATE INDEX actions_by_time ON actions (at);
"""
# Each script brings the version before it up to its own. A new store runs them all. Edit no released one.
_MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)
STORE_VERSION = len(_MIGRATIONS)

# A copy of the topics meets repeats, and its offsets do not follow from its positions.
_OF_A_COPY = """
CREATE INDEX verdicts_by_id ON verdicts (id);
CREATE INDEX verdicts_by_offset ON verdicts (log_partition, log_offset);
"""
_SHRINKING = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;"
_DURABLE = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 1000; PRAGMA journal_size_limit = 16000000; PRAGMA cache_size = -8000;
"""
_CACHE = "PRAGMA cache_size = -32000;"  # in KiB


def claim_folder(data: Path) -> closing[sqlite3.Connection]:
    """Keep other servers out."""
    in_use = f"another server is using {data}; stop it, or give this one its own --data"
    return closing(open_database(data / LOCK_FILE, (), in_use=in_use))


def open_store(data: Path) -> sqlite3.Connection:
    """A commit on this connection returns once it is on disk."""
    connection = open_database(data / STORE_FILE, _MIGRATIONS, pragmas=_SHRINKING + _DURABLE)
    if not connection.execute("PRAGMA auto_vacuum").fetchone()[0]:
        with suppress(sqlite3.OperationalError):  # it needs room for a copy, and the next start tries again
            connection.execute("VACUUM")  # an older store can shrink only once it has been rewritten
    connection.execute("PRAGMA temp_store = MEMORY")  # for the journal of each statement of many rows
    return connection


def open_scratch(copy_of: sqlite3.Connection | None = None) -> sqlite3.Connection:
    """A store in a temporary file that the system removes when this process ends."""
    connection = sqlite3.connect("", check_same_thread=False)
    if copy_of:
        copy_of.backup(connection)
    connection.executescript(_SHRINKING + _CACHE)
    migrate(connection, _MIGRATIONS)
    connection.executescript(_OF_A_COPY)
    return connection


@contextmanager
def reading_store(data: Path) -> Iterator[sqlite3.Connection]:
    """Read the store of a server that may be running."""
    path = data / STORE_FILE
    if not path.is_file():
        raise RunvitalsError(f"{data} holds no {STORE_FILE}; name the folder that `runvitals serve` uses")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with naming_errors(path), closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
        version_of(connection, path, _MIGRATIONS)
        connection.executescript(_CACHE)
        yield connection

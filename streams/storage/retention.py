"""Deletes old history, and gives its disk back. What still needs a person stays, with its verdicts."""

from collections.abc import Iterator
from functools import partial
from math import inf
from typing import Any

from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.runs import find_run
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import GROUPS

BATCH = 1000
"""Of rows or pages: the most that ingest may have to wait for."""
ACTIONS_KEPT_S = 90 * 86_400

_OLD_EPISODES = """
    SELECT episode FROM incidents WHERE state = 'closed' AND observed_at < :cutoff UNION
    SELECT episode FROM incident_updates WHERE at < :cutoff AND episode NOT IN (SELECT episode FROM incidents)
"""


def forget_before(indexer: Indexer, cutoff: float, now: float) -> Iterator[bool]:
    """Yields after each batch, where the caller should commit and let other work go on."""
    store, db = indexer.store, indexer.store.db
    for table, time in (("events", "observed_at"), ("alarms", "last_at"), ("last_states", "forgotten_at")):
        old = f"SELECT rowid FROM {table} WHERE {time} < ? LIMIT {BATCH}"
        while db.execute(f"DELETE FROM {table} WHERE rowid IN ({old})", (cutoff,)).rowcount:
            yield True
    untroubled = (f"rank = {GROUPS.index('running')}", f"rank = {GROUPS.index('ended')}", "rank IS NULL")
    for runs in (rows for group in untroubled for rows in _old_rows(store, "runs", "since", cutoff, group)):
        for run in filter(None, (find_run(store, run_id) for _, _, run_id in runs)):
            # An open verdict is closed by a last record, and a lease may outlast any retention.
            if all(one.verdict != "waiting" for one in run.standing) and not store.last_arrival(run.run_id):
                indexer.forget(run)
        yield True
    for episode in db.execute(_OLD_EPISODES, {"cutoff": cutoff}).fetchall():
        for table in ("members", "incident_updates", "incidents"):
            db.execute(f"DELETE FROM {table} WHERE episode = ?", episode)
        yield True
    db.execute("DELETE FROM term_counts WHERE runs = 0")
    db.execute("DELETE FROM agents WHERE started_at < ?", (cutoff,))
    db.execute("DELETE FROM blind_agents WHERE at < ?", (cutoff,))
    db.execute("DELETE FROM actions WHERE at < ?", (min(cutoff, now - ACTIONS_KEPT_S),))
    opened = {
        position for (position,) in db.execute("SELECT position FROM incidents WHERE state != 'closed'")
    }
    for verdicts in _old_rows(store, "verdicts", "observed_at", cutoff):
        listed = filter(None, map(partial(find_run, store), {run_id for _, _, run_id in verdicts}))
        kept = opened.union(one.position for run in listed for one in run.standing)
        gone = [(position,) for _, position, _ in verdicts if position not in kept]
        db.executemany("DELETE FROM verdicts WHERE position = ?", gone)
        yield True
    (free_pages,) = db.execute("PRAGMA freelist_count").fetchone()
    for _ in range(0, free_pages, BATCH):
        db.executescript(f"PRAGMA incremental_vacuum({BATCH}); PRAGMA wal_checkpoint(PASSIVE);")
        yield True


def _old_rows(store: Store, table: str, time: str, cutoff: float, among: str = "1") -> Iterator[list[Any]]:
    """In batches, each with its time, its number and its run's id. Rows that the caller keeps are passed."""
    after = -inf, 0
    while rows := store.db.execute(
        f"SELECT {time}, rowid, run_id FROM {table} WHERE {among} AND {time} < ? AND ({time}, rowid) > (?, ?)"
        f" ORDER BY 1, 2 LIMIT {BATCH}",
        (cutoff, *after),
    ).fetchall():
        after = rows[-1][:2]
        yield rows

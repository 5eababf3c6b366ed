"""Deletes old history. What still needs a person stays, with its verdicts."""

from collections.abc import Iterator

from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.runs import find_run, summaries
from runvitals.streams.storage.summary import GROUPS
from runvitals.streams.storage.terms import Where

_BATCH = 2000
_OLD_EPISODES = """
    SELECT episode FROM incidents WHERE state = 'closed' AND observed_at < :cutoff UNION
    SELECT episode FROM incident_updates WHERE at < :cutoff AND episode NOT IN (SELECT episode FROM incidents)
"""


def forget_before(indexer: Indexer, cutoff: float) -> Iterator[bool]:
    """Yields after each batch, where the caller should commit and let other work go on."""
    store, db, values = indexer.store, indexer.store.db, {"cutoff": cutoff, "batch": _BATCH}
    for table, time in (("events", "observed_at"), ("alarms", "last_at"), ("last_states", "forgotten_at")):
        old = f"SELECT rowid FROM {table} WHERE {time} < :cutoff LIMIT :batch"
        while db.execute(f"DELETE FROM {table} WHERE rowid IN ({old})", values).rowcount:
            yield True
    untroubled = "rank IN (?, ?) AND since < ? OR rank IS NULL AND since < ?"
    ranks = GROUPS.index("running"), GROUPS.index("ended")
    numbers = db.execute(f"SELECT number FROM runs WHERE {untroubled}", (*ranks, cutoff, cutoff)).fetchall()
    for done, (number,) in enumerate(numbers, 1):
        for run in summaries(store, Where("number = ?", number)):
            # An open verdict is closed by a last record, and a lease may outlast any retention.
            is_held = run.alarms or any(one.verdict == "waiting" for one in run.standing)
            if run.changed_at < cutoff and not is_held and not store.last_arrival(run.run_id):
                indexer.forget(run)
        if done % _BATCH == 0:
            yield True
    for episode in db.execute(_OLD_EPISODES, values).fetchall():
        for table in ("members", "incident_updates", "incidents"):
            db.execute(f"DELETE FROM {table} WHERE episode = ?", episode)
    yield True
    db.execute("DELETE FROM term_counts WHERE runs = 0")
    db.execute("DELETE FROM agents WHERE started_at < :cutoff", values)
    opened = {
        position for (position,) in db.execute("SELECT position FROM incidents WHERE state != 'closed'")
    }
    verdicts = db.execute(
        "SELECT position, run_id FROM verdicts WHERE observed_at < :cutoff", values
    ).fetchall()
    for done, (position, run_id) in enumerate(verdicts, 1):
        owner = find_run(store, run_id)
        if position not in opened and not (owner and any(one.position == position for one in owner.standing)):
            db.execute("DELETE FROM verdicts WHERE position = ?", (position,))
        if done % _BATCH == 0:
            yield True

"""A store's history for the commands, which need only the base install to read it."""

import heapq
import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path

from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Arrival, ClockReading, Item
from runvitals.streams.log.lateness import Judged
from runvitals.streams.log.policies import POLICIES_KEY, decode_policy
from runvitals.streams.storage.database import STORE_VERSION, open_scratch, reading_store
from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.store import PlacedVerdict, Store, stored_arrival
from runvitals.times import parse_time
from runvitals.verdicts import VerdictChange

_BATCH = 20_000


def read_log(
    data: Path, since: float | None = None, until: float | None = None
) -> Iterator[Arrival | ClockReading]:
    """The events and the policies from `since` to `until`, both included, in the order of observation."""
    since, until = since or 0, math.inf if until is None else until
    with reading_store(data) as db:
        has_policies = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'group_states'").fetchall()
        query = "SELECT body FROM group_states WHERE key = ?"
        rows = db.execute(query, (POLICIES_KEY,)).fetchall() if has_policies else []
        policies = [decode_policy(line) for (body,) in rows for line in body.splitlines()]
        readings = [ClockReading(max(each.observed_at or 0, since), each) for each in policies]
        events = db.execute(
            "SELECT body, observed_at FROM events WHERE observed_at BETWEEN ? AND ?"
            " ORDER BY observed_at, position",
            (since, until),
        )
        logs: list[Iterable[Arrival | ClockReading]] = [
            (each for each in readings if each.observed_at <= until),
            (stored_arrival(*row) for row in events),
        ]
        yield from heapq.merge(*logs, key=lambda item: item.observed_at)


@contextmanager
def tables_of_folder(data: Path) -> Iterator[Store]:
    """Of a server that may be running. An older store is left as it is, and a copy is migrated."""
    with reading_store(data) as db:
        db.execute("BEGIN")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version == STORE_VERSION and Store(db).is_indexed():
            yield Store(db)
        else:
            with closing(open_scratch(copy_of=db)) as copy:
                yield Indexer(Store(copy)).store


@contextmanager
def tables_of_replay(items: Iterable[Item], replay: Replay) -> Iterator[Store]:
    """A temporary store of the runs, verdicts and alarms, dated by the runs' own clocks. It has no events."""
    with closing(open_scratch()) as db:
        indexer, offsets, items = Indexer(Store(db)), count(), iter(items)

        def placed(change: VerdictChange) -> PlacedVerdict:
            return Judged(change, 0), parse_time(change.at), 0, next(offsets)

        while batch := list(islice(items, _BATCH)):
            with indexer.transaction():
                for item in batch:
                    changes = replay.feed(item)
                    run = replay.state_of(item.event.run_id) if isinstance(item, Arrival) else None
                    if isinstance(item, Arrival) and run and not run.resent:
                        indexer.add([Arrival(item.event, run.clock.now)])
                    indexer.add(list(map(placed, changes)))
                    indexer.note_state(run)
        with indexer.transaction():
            for change in replay.end():
                indexer.add([placed(change)])
        yield indexer.store

"""The embedded store's events, with the policies that were in force among them."""

import heapq
import math
from collections.abc import Iterator
from pathlib import Path

from runvitals.streams.records import Arrival, ClockReading
from runvitals.streams.records.policies import POLICIES_KEY, decode_policy
from runvitals.streams.server.storage.database import reading_store
from runvitals.wire import decode_event


def read_log(
    data: Path, since: float | None = None, until: float | None = None
) -> Iterator[Arrival | ClockReading]:
    """What was observed from `since` to `until`, both included, in the order of observation."""
    since, until = since or 0, math.inf if until is None else until
    with reading_store(data) as connection:
        is_migrated = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'group_states'").fetchall()
        query = "SELECT body FROM group_states WHERE key = ?"
        rows = connection.execute(query, (POLICIES_KEY,)).fetchall() if is_migrated else []
        policies = [decode_policy(line) for (body,) in rows for line in body.splitlines()]
        readings = [ClockReading(max(each.observed_at or 0, since), each) for each in policies]
        events = connection.execute(
            "SELECT body, observed_at FROM events WHERE observed_at BETWEEN ? AND ?"
            " ORDER BY observed_at, position",
            (since, until),
        )
        yield from heapq.merge(
            (each for each in readings if each.observed_at <= until),
            (Arrival(decode_event(body), observed_at) for body, observed_at in events),
            key=lambda item: item.observed_at,
        )

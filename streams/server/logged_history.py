"""The embedded store's events, with the policies that were in force among them."""

import heapq
import math
from collections.abc import Iterator
from pathlib import Path

from runvitals.streams.records import Arrival, ClockReading
from runvitals.streams.records.policies import POLICIES_KEY, decode_policy
from runvitals.streams.server.history import read_history
from runvitals.streams.server.storage.database import reading_store


def read_log(
    data: Path, since: float | None = None, until: float | None = None
) -> Iterator[Arrival | ClockReading]:
    with reading_store(data) as connection:
        is_migrated = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'group_states'").fetchall()
        query = "SELECT body FROM group_states WHERE key = ?"
        rows = connection.execute(query, (POLICIES_KEY,)).fetchall() if is_migrated else []
    policies = [decode_policy(line) for (body,) in rows for line in body.splitlines()]
    readings = [ClockReading(max(each.observed_at or 0, since or 0), each) for each in policies]
    in_time = [each for each in readings if each.observed_at <= (math.inf if until is None else until)]
    return heapq.merge(in_time, read_history(data, since, until), key=lambda item: item.observed_at)

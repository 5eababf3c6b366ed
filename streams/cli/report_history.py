"""Fills a ledger for `report`. It needs only the base install."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from runvitals.events import RunStarted
from runvitals.streams.records import Arrival, Item
from runvitals.streams.replay.engine import Replay
from runvitals.streams.server.storage.database import reading_store
from runvitals.streams.trends.ledger import Ledger
from runvitals.tables.codec import UnreadableState, decode_run
from runvitals.tables.run import Run
from runvitals.times import parse_time
from runvitals.verdicts import decode_verdict


class InspectedReplay(Replay):
    def state_of(self, run_id: str) -> Run | None:
        """Until `end`."""
        return self._table.unpacked(run_id, self._latest) if self._table.recall(run_id) else None


def from_store(data: Path) -> Ledger:
    """The verdicts as they were given, in the order in which the server itself loads them."""
    ledger = Ledger()
    with reading_store(data) as store:
        for body, observed_at in store.execute("SELECT body, observed_at FROM verdicts ORDER BY position"):
            ledger.add(decode_verdict(body), observed_at)
        for (body,) in store.execute("SELECT body FROM events WHERE type = 'run_started' ORDER BY position"):
            ledger.note_start(msgspec.json.decode(body, type=RunStarted))
        for run_id in ledger.still_looping():
            for (state,) in store.execute("SELECT body FROM states WHERE run_id = ?", (run_id,)):
                with suppress(UnreadableState):  # its last record's cost stands
                    ledger.note_state(decode_run(state))
    return ledger


def from_events(items: Iterable[Item], replay: InspectedReplay) -> Ledger:
    ledger = Ledger()
    for item in items:
        for change in replay.feed(item):
            ledger.add(change, parse_time(change.at))
        if isinstance(item, Arrival) and isinstance(item.event, RunStarted):
            ledger.note_start(item.event)
    for run_id in ledger.still_looping():
        ledger.note_state(replay.state_of(run_id))
    for change in replay.end():
        ledger.add(change, parse_time(change.at))
    return ledger

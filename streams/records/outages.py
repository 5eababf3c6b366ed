"""An outage in the log, which is no agent's silence.

`serve` and the workers put a header on what they write to the events topic: since when they have wanted to
write there. A record that is appended much later shows the outage itself, so no tick can get in before the
news. Older readers ignore the header.
"""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from aiokafka import ConsumerRecord
from aiokafka.structs import RecordMetadata

SINCE_HEADER = "runvitals.since"
OUTAGE_S = 3
MAX_HOLD_S = 15
"""Time for a writer to find the new leaders, and for its clients' next retry."""
MAX_LAG_S = 60
"""An event that is older than the outage by more than this did not wait for Kafka."""

_SINCE = re.compile(rb"1:(\d{1,15})")  # version, milliseconds
_QUICK_S = 1


class SinceStamp:
    """Writes the header in the time of each partition's leader, whatever this machine's clock says."""

    def __init__(self) -> None:
        self.outage_began_at = inf
        """By `time.monotonic`. While it is set, each record tells of that outage, however soon it lands."""
        self._ahead_s: dict[int, float] = {}
        self._last_ahead_s: float | None = None

    def headers(self, partition: int) -> list[tuple[str, bytes]]:
        now, ahead_s = time.monotonic(), self._ahead_s.get(partition, self._last_ahead_s)
        since = min(now, self.outage_began_at) + (time.time() - now if ahead_s is None else ahead_s)
        return [(SINCE_HEADER, b"1:%d" % (since * 1000))]

    def note(self, receipt: RecordMetadata, sent_at: float) -> None:
        if time.monotonic() - sent_at < _QUICK_S and receipt.timestamp > 0:
            self._ahead_s[receipt.partition] = self._last_ahead_s = receipt.timestamp / 1000 - sent_at


@dataclass(slots=True)
class PartitionClock:
    """Stands still after an outage, while clients deliver what they queued. Both times are milliseconds."""

    reached: int = 0
    """The append time of the last record that was not held. Timers before it may have fired."""
    held_until: int = 0

    def read(self, records: Iterable[ConsumerRecord]) -> dict[int, float]:
        """The offsets of the records that are held, each with the time at which the clock stands."""
        held = {}
        for record in records:
            at = record.timestamp
            for name, text in record.headers:
                if name == SINCE_HEADER and (since := _SINCE.fullmatch(text or b"")):
                    self._note_wait(int(since[1]), at)
            if at < self.held_until:
                held[record.offset] = self.reached / 1000
            else:
                self.reached = at
        return held

    def _note_wait(self, since: int, at: int) -> None:
        if at - since > OUTAGE_S * 1000:
            self.reached = self.reached or since
            self.held_until = max(self.held_until, at + min(at - since, MAX_HOLD_S * 1000))


def dated_back(ts: float, appended_at: float, clock_at: float) -> float:
    """A held event is observed when it was sent, but not before a time that timers may have reached."""
    return appended_at if ts < clock_at - MAX_LAG_S else min(appended_at, max(round(ts, 3), clock_at))

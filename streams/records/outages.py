"""An outage in the log, as writers tell of it with a `SinceStamp`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from aiokafka import ConsumerRecord

from runvitals.kafka.producer import MAX_HOLD_S, OUTAGE_S, SINCE_HEADER

MAX_LAG_S = 60
"""An event that is older than the outage by more than this did not wait for Kafka."""

_SINCE = re.compile(rb"1:(\d{1,15})")  # version, milliseconds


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

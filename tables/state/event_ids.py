"""The ids of a run's events, by which a redelivery is known."""

import re

from msgspec import Struct

from runvitals.tables.state.rings import REMEMBERED, WIDTH, fingerprint

RESEND_WINDOW_S = 600
RESENT_IDS = 1024
_BLOCK = 32
FULL_BYTES = WIDTH * (REMEMBERED + _BLOCK)
"""The length at which a run's latest ids give up their oldest."""
MAX_RANGES = 256

_NUMBERED = re.compile(r"(#.*)\.([1-9][0-9]{0,14})", re.DOTALL).fullmatch


class EarlierIds(Struct, array_like=True, gc=False):
    """Those before the latest. A resent event keeps its `ts`, so a live one is never looked for here."""

    blocks: tuple[tuple[float, bytes], ...] = ()
    """Each with the observed time at which it was put here."""
    newest_ts: float = 0.0
    """No event in the blocks was dated later."""
    ranges: list[tuple[bytes, int, int]] | None = None
    """Of numbered ids: a series, and the first and last of an unbroken stretch of its numbers."""

    def had_numbered(self, event_id: str) -> bool | None:
        """Remembers an id such as `#session.7`, and says whether it came before. None for any other id."""
        if (numbered := _NUMBERED(event_id)) is None:
            return None
        series, number = fingerprint(numbered[1]), int(numbered[2])
        ranges, first = self.ranges or [], number
        own = [one for one in ranges if one[0] == series]
        if any(low <= number <= high for _, low, high in own):
            return True
        if before := next((one for one in own if one[2] == number - 1), None):
            ranges.remove(before)
            first = before[1]
        self.ranges = [*ranges[1 - MAX_RANGES :], (series, first, number)]
        return False

    def has(self, event_id: bytes) -> bool:
        return any(event_id in block for _, block in self.blocks)

    def take_oldest(self, latest: bytes, now: float, observed_at: float) -> bytes:
        """Returns what is left of `latest`."""
        kept = [block for block in self.blocks if block[0] >= observed_at - RESEND_WINDOW_S]
        self.blocks = (*kept, (observed_at, latest[: WIDTH * _BLOCK]))[(REMEMBERED - RESENT_IDS) // _BLOCK :]
        self.newest_ts = max(self.newest_ts, now)
        return latest[WIDTH * _BLOCK :]

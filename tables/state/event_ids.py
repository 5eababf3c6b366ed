"""The ids of a run's events, by which a redelivery is known."""

from msgspec import Struct

from runvitals.tables.state.rings import REMEMBERED, WIDTH

RESEND_WINDOW_S = 600
RESENT_IDS = 1024
_BLOCK = 32
FULL_BYTES = WIDTH * (REMEMBERED + _BLOCK)
"""The length at which a run's latest ids give up their oldest."""


class EarlierIds(Struct, array_like=True, gc=False):
    """Those before the latest. A resent event keeps its `ts`, so a live one is never looked for here."""

    blocks: tuple[tuple[float, bytes], ...] = ()
    """Each with the observed time at which it was put here."""
    newest_ts: float = 0.0
    """No event in the blocks was dated later."""

    def has(self, event_id: bytes) -> bool:
        return any(event_id in block for _, block in self.blocks)

    def take_oldest(self, latest: bytes, now: float, observed_at: float) -> bytes:
        """Returns what is left of `latest`."""
        kept = [block for block in self.blocks if block[0] >= observed_at - RESEND_WINDOW_S]
        self.blocks = (*kept, (observed_at, latest[: WIDTH * _BLOCK]))[(REMEMBERED - RESENT_IDS) // _BLOCK :]
        self.newest_ts = max(self.newest_ts, now)
        return latest[WIDTH * _BLOCK :]

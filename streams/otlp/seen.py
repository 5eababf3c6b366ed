"""The spans of one trace that have already come, in bounded memory."""

from msgspec import Struct

from runvitals.tables.state.rings import WIDTH, fingerprint

GENERATION = 512


class Seen(Struct):
    """An exporter repeats a whole batch, which is more than the fold's own memory of ids covers."""

    newer: bytes = b""
    older: bytes = b""
    latest_end: float = 0
    older_until: float = 0
    forgotten_until: float = 0

    def has(self, span_id: str | None) -> bool:
        return span_id is not None and any(fingerprint(span_id) in ids for ids in (self.newer, self.older))

    def is_repeat(self, span_id: str, end: float) -> bool:
        return end <= self.forgotten_until or self.has(span_id)

    def add(self, span_id: str, end: float = 0) -> None:
        if len(self.newer) == GENERATION * WIDTH:
            self.older, self.newer = self.newer, b""
            self.forgotten_until, self.older_until = self.older_until, self.latest_end
        self.newer += fingerprint(span_id)
        self.latest_end = max(self.latest_end, end)

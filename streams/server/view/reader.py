"""Reads the verdict changes in log order, from any place."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Self

from runvitals.streams.server.view.view import READ_BATCH, View
from runvitals.streams.storage.store import Store, StoredVerdict
from runvitals.verdicts import VerdictChange

_CURSOR = re.compile(r"(?P<log_id>\w+)\.(?P<offsets>[0-9]{1,18}(\.[0-9]{1,18})*)")


class Reader:
    """Its place is each partition's next offset, so that any server over the same log can resume it."""

    def __init__(self, view: View, offsets: Mapping[int, int]) -> None:
        self.offsets = dict(offsets)
        self._view = view
        self._position: int | None = None

    @classmethod
    def at(cls, view: View, cursor: str) -> Self:
        """Raises `ValueError` unless it is `start`, `now` or a cursor. One into another log means `start`."""
        if cursor in ("start", "now"):
            return cls(view, view.next_offsets if cursor == "now" else {})
        parts = _CURSOR.fullmatch(cursor)
        if not parts:
            raise ValueError("not a cursor")
        offsets = parts["offsets"].split(".") if parts["log_id"] == view.log_id else []
        return cls(view, dict(enumerate(map(int, offsets))))

    @property
    def cursor(self) -> str:
        partitions = range(max(self.offsets, default=0) + 1)
        return ".".join([self._view.log_id, *(str(self.offsets.get(p, 0)) for p in partitions)])

    async def read(
        self, limit: int, wanted: Callable[[VerdictChange], bool] = lambda change: True
    ) -> list[tuple[StoredVerdict, str]]:
        """Up to `limit` changes, each with the cursor that follows it. Empty at the end of the log."""
        found: list[tuple[StoredVerdict, str]] = []
        size = limit
        # A batch at a time, so that a search of a long log does not hold up ingest.
        while len(found) < limit and (verdicts := await self._view.in_store(partial(self._next, size))):
            for stored in verdicts:
                self._position = stored.position
                if stored.offset >= self.offsets.get(stored.partition, 0):
                    self.offsets[stored.partition] = stored.offset + 1
                    if wanted(stored.change):
                        found.append((stored, self.cursor))
                        if len(found) == limit:
                            break
            size = min(2 * size, READ_BATCH)
        return found

    async def wait(self) -> None:
        """After an empty `read`, returns once there may be more."""
        await self._view.wait_past(self._position or 0)

    async def batches(self) -> AsyncIterator[list[StoredVerdict]]:
        """Never ends."""
        while True:
            if found := await self.read(READ_BATCH):
                yield [stored for stored, _ in found]
            else:
                await self.wait()

    def _next(self, size: int, store: Store) -> list[StoredVerdict]:
        if self._position is None:
            self._position = store.position_before(self.offsets)
        verdicts = store.verdicts_after(self._position, size)
        if not verdicts:
            self._position = store.last_position()  # retention may have taken the last ones
        return verdicts

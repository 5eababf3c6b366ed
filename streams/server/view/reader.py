"""Reads the verdict changes in log order, from any place."""

import re
from collections.abc import AsyncIterator, Collection, Mapping
from functools import partial
from typing import Self

from runvitals.streams.server.view.view import READ_BATCH, View
from runvitals.streams.storage.store import Store, StoredVerdict
from runvitals.verdicts import Incident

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
        self, limit: int, names: Collection[str] = (), *, incidents: bool = True
    ) -> list[tuple[StoredVerdict, str]]:
        """Up to `limit` changes, each with the cursor that follows it. Empty at the end of the log.

        Given `names`, only changes to those verdicts.
        """
        found: list[tuple[StoredVerdict, str]] = []
        while len(found) < limit:
            verdicts, ends = await self._view.in_store(partial(self._next, limit - len(found), names))
            for stored in verdicts:
                self._position = stored.position
                if stored.offset >= self.offsets.get(stored.partition, 0):
                    self.offsets[stored.partition] = stored.offset + 1
                    if incidents or not isinstance(stored.change, Incident):
                        found.append((stored, self.cursor))
            if not verdicts:
                self.offsets |= {at: max(end, self.offsets.get(at, 0)) for at, end in ends.items()}
                break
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

    def _next(
        self, limit: int, names: Collection[str], store: Store
    ) -> tuple[list[StoredVerdict], dict[int, int]]:
        """At the end of a search by name, also how far it has passed over the rest."""
        if self._position is None:
            self._position = store.position_before(self.offsets)
        if verdicts := store.verdicts_after(self._position, limit, names):
            return verdicts, {}
        self._position = store.last_position()  # retention may have taken the last ones
        return [], store.next_offsets() if names else {}

"""For the commands that copy events and judge none."""

import sys
from collections.abc import Iterable, Iterator

from runvitals.streams.records import Arrival, Item, Rejection, Truncation
from runvitals.streams.terminal import counted, warn


class Arrivals:
    """A source's events. What it had to reject is reported on the way."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.count = 0
        self._items = items
        self._rejections = 0

    def __iter__(self) -> Iterator[Arrival]:
        for item in self._items:
            if isinstance(item, Arrival):
                self.count += 1
                yield item
            elif isinstance(item, Rejection):
                self._rejections += 1
                warn(str(item))
            elif isinstance(item, Truncation):
                warn(f"{item.place} no longer holds its oldest events, so some runs may lack their start.")

    def exit_if_any_were_rejected(self) -> None:
        if self._rejections:
            warn(f"{counted(self._rejections, 'record')} rejected, as listed above.")
            sys.exit(1)

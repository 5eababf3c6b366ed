"""A run's effects, or its cancellations: one entry per subject, bounded in number."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct, field

from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect

MAX_SUBJECTS = 256
SETTLED = frozenset({"verified_applied", "verified_not_applied", "accepted", "acknowledged", "resolved"})

Entry = TypeVar("Entry", Effect, Cancel)


class Ledger(Struct, Generic[Entry], array_like=True, gc=False):
    entries: dict[str, Entry] = field(default_factory=dict)
    """Least recently touched first."""
    timers: dict[str, float] = field(default_factory=dict)
    """When each entry must be judged next, so that an event costs nothing for the other entries."""

    def touch(self, subject: str, make: Callable[[], Entry]) -> Entry:
        """The subject's entry, marked to be judged at once."""
        entry = self.entries.pop(subject) if subject in self.entries else make()
        self.entries[subject] = entry
        self.timers[subject] = -1.0
        return entry

    def drop_one(self, keep: list[str]) -> tuple[str, Entry]:
        """Make room: the oldest settled entry goes, or failing that the oldest."""
        settled = (name for name, entry in self.entries.items() if entry.status.verdict in SETTLED)
        subject = next((name for name in settled if name not in keep), next(iter(self.entries)))
        self.timers.pop(subject, None)
        return subject, self.entries.pop(subject)

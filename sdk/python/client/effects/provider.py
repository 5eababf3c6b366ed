"""What a provider promises, and what a read of it found."""

from collections.abc import Sequence
from dataclasses import dataclass

from runvitals.errors import RunvitalsError


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A provider's contract. The defaults promise nothing."""

    key_ttl_s: float | None = None
    """How long it honours an idempotency key. None if it takes none."""
    repeat_safe: bool = False
    """The operation is a read or an upsert."""
    rejections: Sequence[type[Exception]] | type[Exception] = ()
    """The exceptions that are its definite word that nothing was done."""
    settle_s: float = 30
    """How long an unanswered request may still take effect."""
    delays_s: Sequence[float] = (1, 2, 4, 8, 16, 32)
    """The waits between probes, and between attempts."""
    max_attempts: int = 3
    """In one call of `perform`."""

    def __post_init__(self) -> None:
        if not all(seconds >= 0 for seconds in (self.key_ttl_s or 0, self.settle_s, *self.delays_s)):
            raise RunvitalsError("a provider's key_ttl_s, settle_s and delays_s cannot be negative")
        if self.max_attempts < 1:
            raise RunvitalsError("a provider's max_attempts must be at least 1")


@dataclass(frozen=True)
class Probe:
    """How many such effects a read found. An `authoritative` read uses no cache, index or replica."""

    matches: int
    authoritative: bool = False
    method: str | None = None

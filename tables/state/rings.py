"""Bounded histories of digests packed in `bytes`: small, quick to search and quick to save.

Where every step searches one, it is with `rfind`, which takes half the time of `in`.
"""

from xxhash import xxh3_64_digest

WIDTH = 8
ABSENT = bytes(WIDTH)
REMEMBERED = 64
"""How many event ids, progress values and results a run remembers."""
KEPT = -WIDTH * REMEMBERED
"""Where the slice begins that keeps that many."""


def fingerprint(text: str) -> bytes:
    return xxh3_64_digest(text.encode())


def pushed(ring: bytes, value: bytes, length: int = REMEMBERED) -> bytes:
    return (ring + value)[-WIDTH * length :]


def refreshed(ring: bytes, value: bytes) -> bytes:
    """Move a known value to the newest place, so that repeats push nothing else out."""
    return ring if ring.endswith(value) else ring.replace(value, b"", 1) + value


def values_of(ring: bytes) -> list[bytes]:
    return [ring[place : place + WIDTH] for place in range(0, len(ring), WIDTH)]

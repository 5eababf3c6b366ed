"""What keeps a run's state small, and quick to change and to save.

Histories of digests are rings, packed in `bytes`. Where every step searches one, it is with
`rpartition(value)[1]`: `in` first fails to read the value as a number, and `rfind` parses its arguments.
"""

from functools import lru_cache
from typing import TypeVar

from msgspec import Struct
from xxhash import xxh3_64_digest

WIDTH = 8
ABSENT = bytes(WIDTH)
REMEMBERED = 64
"""How many event ids, progress values and results a run remembers."""
KEPT = slice(-WIDTH * REMEMBERED, None)

Kind = TypeVar("Kind", bound=Struct)
Value = TypeVar("Value")


def fingerprint(text: str) -> bytes:
    return xxh3_64_digest(text.encode())


def pushed(ring: bytes, value: bytes, length: int = REMEMBERED) -> bytes:
    return (ring + value)[-WIDTH * length :]


def refreshed(ring: bytes, value: bytes) -> bytes:
    """Move a known value to the newest place, so that repeats push nothing else out."""
    return ring if ring.endswith(value) else ring.replace(value, b"", 1) + value


def values_of(ring: bytes) -> list[bytes]:
    return [ring[place : place + WIDTH] for place in range(0, len(ring), WIDTH)]


def keep_latest(table: dict[str, Value], key: str, value: Value, limit: int) -> Value:
    """Make `key` the newest entry, and drop the oldest if there are too many."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]
    return value


@lru_cache(maxsize=1024)
def shared_name(name: str) -> str:
    return name


@lru_cache(maxsize=1024)
def shared_labels(pairs: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Never change the result."""
    return dict(pairs)


def plain_stores(kind: type[Kind]) -> type[Kind]:
    """msgspec hooks every store for the garbage collector's sake, which keeps Python from specialising it.

    The hook has nothing to do in a struct with `gc=False`, so only such a one may go without.
    """
    for name in ("__setattr__", "__delattr__"):
        setattr(kind, name, getattr(object, name))
    return kind

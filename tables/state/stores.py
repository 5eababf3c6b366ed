"""Quick stores to the fields that every event changes."""

from typing import TypeVar

from msgspec import Struct

Kind = TypeVar("Kind", bound=Struct)


def plain_stores(kind: type[Kind]) -> type[Kind]:
    """msgspec hooks every store for the garbage collector's sake, which keeps Python from specialising it.

    The hook has nothing to do in a struct with `gc=False`, so only such a one may go without.
    """
    for name in ("__setattr__", "__delattr__"):
        setattr(kind, name, getattr(object, name))
    return kind

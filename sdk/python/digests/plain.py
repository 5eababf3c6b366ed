"""What a Python object that JSON does not know stands for."""

import base64
import dataclasses
import math
import re
from array import array
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from types import MemberDescriptorType
from typing import Any

import msgspec

# pydantic, NumPy and pandas. Their repr leaves out the middle of long data.
_EXPORTERS = ("model_dump", "tolist", "to_dict")
_BYTES_PER_VALUE = 48
"""So that the most values allowed are, in base64, the most characters allowed."""
# As in `Page(response=<Response [200]>)` and `Page(rows=[...])`. An enum's `<Colour.RED: 1>` hides nothing.
_HIDES_A_PART = re.compile(r"(?:[=(\[]|[,:] )(?:<[A-Za-z_][^<>:]{0,200}>|\.\.\.)[,)\]}]")


class Opaque(str):
    """Text that stands for an object, and may be the same for objects that differ."""

    __slots__ = ()


def size_of(value: Any) -> int:
    """About how many values `to_plain` would make, found without making them."""
    if isinstance(value, Mapping | list | tuple | deque | set | frozenset | array):
        return len(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return len(value) // _BYTES_PER_VALUE
    shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
    return math.prod(shape) if isinstance(shape, tuple) else 0


def to_plain(value: Any, reads_slots: bool = True) -> Any:
    """One level of conversion to a scalar, dict, list or set. It never consumes an iterator."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(bytes(value)).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, set | frozenset):
        return set(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return _describe(value, reads_slots)


def _describe(value: Any, reads_slots: bool) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    for method in _EXPORTERS:
        if hasattr(kind, method):
            return getattr(value, method)()
    text = str(value)
    if not text.startswith("<"):
        return Opaque(text) if text.endswith(")") and _HIDES_A_PART.search(text) else text
    if " at 0x" in text:  # An address says nothing of the content.
        attributes = (_slots(value) if reads_slots else {}) | dict(getattr(value, "__dict__", ()))
        return attributes or Opaque(f"<{kind.__name__}>")
    is_markup = "</" in text or text.endswith("/>")
    return Opaque(text) if text.endswith(">") and not is_markup else text  # like `<Response [200]>`


def _slots(value: Any) -> dict[str, Any]:
    slots = (
        name
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType) and hasattr(value, name)
    )
    return {name: getattr(value, name) for name in slots}

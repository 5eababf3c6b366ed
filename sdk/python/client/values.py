"""Makes usable names and numbers of whatever a caller passes. Nothing here raises."""

import hashlib
import math
from collections import OrderedDict
from datetime import datetime, timedelta
from enum import Enum
from typing import Any, TypeVar

from runvitals.events import MAX_NAME_LENGTH
from runvitals.times import parse_time

Duration = float | timedelta
Moment = float | datetime

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """Forgets its oldest entry when it is full."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        if len(self) > self._capacity:
            self.popitem(last=False)


def as_name(value: object, limit: int = MAX_NAME_LENGTH) -> str:
    """A long name is cut and ends in a hash of the whole, so that different names stay different."""
    try:
        text = str(value.value if isinstance(value, Enum) else value)
    except Exception:
        text = type(value).__name__
    data = text.encode(errors="backslashreplace")
    text = data.decode()
    return text if len(text) <= limit else f"{text[: limit - 17]}~{hashlib.sha256(data).hexdigest()[:16]}"


def as_id(value: object) -> str | None:
    """None for an absent or empty one."""
    return None if value is None else as_name(value) or None


def as_number(value: Any) -> float | None:
    """A number, a duration in seconds or a moment in epoch seconds; None if it is none of those."""
    if value is None:
        return None
    try:
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, datetime):
            return value.timestamp()
        number = parse_time(value) if isinstance(value, str) else float(value)
    except Exception:
        return None
    return number if math.isfinite(number) else None

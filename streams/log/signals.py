"""The records of the signals topic, which only workers read."""

from functools import reduce
from operator import or_
from typing import Any

from runvitals.tables.across.signals import Signal
from runvitals.tables.codec import Codec

SIGNALS_VERSION = 2

_ANY_SIGNAL: Any = reduce(or_, Signal.__subclasses__())

Watermarks = dict[int, int]
"""For some partitions of the events topic, the second before which all their signals have been sent."""

SIGNALS = Codec[list[Signal]](list[_ANY_SIGNAL], SIGNALS_VERSION, "a list of signals")
SIGNAL_RECORD = Codec[tuple[list[Signal], Watermarks]](
    tuple[list[_ANY_SIGNAL], Watermarks], SIGNALS_VERSION, "a record of signals"
)

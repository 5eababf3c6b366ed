"""The tables' values, and their records on the changelog and groups topics.

A value is a version byte and a MessagePack array. A tombstone has no value, so a header holds its offset.
"""

import re
from typing import NamedTuple

import msgspec
from aiokafka import ConsumerRecord

from runvitals.errors import RunvitalsError
from runvitals.kafka.follower import place_of
from runvitals.tables.codec import STATE_VERSION
from runvitals.tables.keyed import Packed

ENVELOPE_VERSION = 1
OFFSET_HEADER = "runvitals.offset"

Outgoing = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]
"""A key, a value and headers."""

_PREFIX = bytes([ENVELOPE_VERSION])
_OFFSET = re.compile(rb"1:(\d{1,18})")  # version, offset


class UnreadableChangelog(RunvitalsError):
    def __init__(self, record: ConsumerRecord) -> None:
        super().__init__(
            f"{place_of(record)} is not a run's state that this release can read. A newer release wrote it, "
            "or another program writes to the topic: upgrade, or use a new --prefix"
        )


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The table's value for one run or group."""

    offset: int
    """Of the last record of the events topic that was applied to a run. For a group, a watermark."""
    state: Packed | None = None
    """None marks a forgotten key."""
    origins: dict[int, int] | None = None
    """For each other partition, the offset of the last event that was forwarded from it."""


class Tombstone(NamedTuple):
    offset: int


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


def entry_record(key: str, entry: Entry) -> Outgoing:
    return key.encode(), _PREFIX + _encode(entry), []


def tombstone_record(key: str, offset: int) -> Outgoing:
    return key.encode(), None, [(OFFSET_HEADER, b"1:%d" % offset)]


def read_record(record: ConsumerRecord, state_version: int = STATE_VERSION) -> tuple[str, Entry | Tombstone]:
    try:
        key = (record.key or b"").decode()
        saved = _read_tombstone(record) if record.value is None else _read_entry(record.value, state_version)
    except (msgspec.DecodeError, UnicodeDecodeError):
        saved = None
    if saved is None:
        raise UnreadableChangelog(record)
    return key, saved


def is_newer(data: bytes, version: int) -> bool:
    """A first byte that is far beyond any version is damage."""
    return bool(data) and version < data[0] < 32


def _read_tombstone(record: ConsumerRecord) -> Tombstone | None:
    stated = _OFFSET.fullmatch(dict(record.headers).get(OFFSET_HEADER) or b"")
    return stated and Tombstone(int(stated[1]))


def _read_entry(value: bytes, state_version: int) -> Entry | None:
    if not value.startswith(_PREFIX):
        return None
    entry = _decode(memoryview(value)[1:])
    # Found only on unpacking, a newer release's state would pass for damage, and its run be closed.
    return None if entry.state and is_newer(entry.state.state, state_version) else entry

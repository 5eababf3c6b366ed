"""A person's request to hear nothing about a run for a while."""

from typing import Literal

import msgspec

from runvitals.events import Key, Name


class Mute(msgspec.Struct, frozen=True):
    """A run's latest mute stands, so one whose `until` has passed unmutes it."""

    run_id: Key
    until: float
    by: Name | None = None
    v: Literal[1] = 1


def encode_mute(mute: Mute) -> bytes:
    return msgspec.json.encode(mute)


def decode_mute(data: bytes) -> Mute:
    """Raises `ValueError` if `data` is no mute, or one of a newer version."""
    return msgspec.json.decode(data, type=Mute)

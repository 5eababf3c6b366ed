"""A run's state as bytes: one version byte, then MessagePack arrays in the order of the fields."""

import zlib
from typing import Any

import msgspec

from runvitals.errors import RunvitalsError
from runvitals.tables.policy import Policy, unpack_policy
from runvitals.tables.run import Run

STATE_VERSION = 2
"""Raised by each release that adds a field, so that an older worker stops and does not drop it."""
_PREFIX = bytes([STATE_VERSION])


class UnreadableState(RunvitalsError):
    """Stored state is damaged, or a newer release wrote it."""


def _pack(policy: Policy) -> bytes:
    return policy.packed


def _unpack(kind: type, packed: Any) -> Policy:
    return unpack_policy(bytes(packed))


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack)
_decoder = msgspec.msgpack.Decoder(Run, dec_hook=_unpack)


def encode_run(run: Run) -> bytes:
    return _PREFIX + _encoder.encode(run)


def decode_run(data: bytes) -> Run:
    """Reads every older version: each has only added fields, which take their defaults."""
    if not data or not 1 <= data[0] <= STATE_VERSION:
        found = data[0] if data else "none"
        raise UnreadableState(
            f"a run's state has version {found}, and this release reads up to {STATE_VERSION}"
        )
    try:
        return _decoder.decode(data[1:])
    except (msgspec.DecodeError, zlib.error) as error:
        raise UnreadableState(f"a run's state is damaged: {error}") from None

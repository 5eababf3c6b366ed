"""State as bytes: one version byte, then MessagePack arrays in the order of the fields."""

import zlib
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from runvitals.errors import RunvitalsError
from runvitals.tables.loop.window import Cycle
from runvitals.tables.policy import Policy, unpack_policy
from runvitals.tables.run import Run
from runvitals.tables.task import Flight

STATE_VERSION = 3
"""Raised by each release that adds a field, so that an older worker stops and does not drop it."""

Stored = TypeVar("Stored")


class UnreadableState(RunvitalsError):
    """Stored state is damaged, or a newer release wrote it."""


def _pack(policy: Policy) -> bytes:
    return policy.packed


def _unpack(kind: type, packed: Any) -> Policy:
    return unpack_policy(bytes(packed))


class Codec(Generic[Stored]):
    def __init__(self, kind: Any, version: int, what: str) -> None:
        self.version, self._what = version, what
        self._prefix = bytes([version])
        self._encoder = msgspec.msgpack.Encoder(enc_hook=_pack)
        self._decoder = msgspec.msgpack.Decoder(kind, dec_hook=_unpack)

    def encode(self, state: Stored) -> bytes:
        return self._prefix + self._encoder.encode(state)

    def decode(self, data: bytes) -> Stored:
        """Reads every older version. So far each has only added fields, which take their defaults."""
        if not data or not 1 <= data[0] <= self.version:
            found = data[0] if data else "none"
            raise UnreadableState(
                f"{self._what} has version {found}, and this release reads up to {self.version}"
            )
        try:
            state: Stored = self._decoder.decode(data[1:])
        except (msgspec.DecodeError, zlib.error) as error:
            raise UnreadableState(f"{self._what} is damaged: {error}") from None
        return state


_RUNS = Codec[Run](Run, STATE_VERSION, "a run's state")


def encode_run(run: Run) -> bytes:
    part = run.policy.part(run.identity.task_class, run.identity.agent)
    return _RUNS.encode(run if part is run.policy else replace(run, policy=part))


def decode_run(data: bytes) -> Run:
    run = _RUNS.decode(data)
    if run.policy.is_a_part:
        run.policy = run.policy.whole() or run.policy
    if data[0] < 3:
        _bring_up_to_date(run)
    return run


def _bring_up_to_date(run: Run) -> None:
    run.untroubled = False
    run.identity.chain_id = run.links.chain_id if run.links else None
    run.task.calls = {
        call_id: Flight(until, since=run.heard_at) for call_id, until in (run.task.calls_until or {}).items()
    }
    run.task.calls_until, run.task.has_called_a_model = None, True  # it may have, so it is no stall
    loop, span = run.task.window.loop, run.task.span
    if isinstance(loop, Cycle):  # it did not count its steps
        steps = max(loop.laps * loop.period, span.last_step - span.first_step + 1 if span else 0)
        run.task.window.loop = replace(loop, steps=steps, laps=steps // loop.period)
        run.task.window.cycled_at = run.task.window.steps

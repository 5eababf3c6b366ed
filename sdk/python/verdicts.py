"""The records of the alerts and incidents topics."""

from functools import lru_cache
from typing import Any, Literal

import msgspec
import orjson

from runvitals.times import parse_time

Severity = Literal["ok", "info", "warning", "critical"]
SEVERITY_RANK: dict[Severity, int] = {"ok": 0, "info": 1, "warning": 2, "critical": 3}
RECOVERED_BY = ("progress", "results", "replies")
"""The values of `evidence.cleared_by` with which a loop is over. The others only cover it."""
GUARD_NOTE_PREFIX = "[runvitals]"
"""Begins whatever a guard says, so that it is never taken for a person's input."""


class VerdictChange(msgspec.Struct, kw_only=True, gc=False):
    """One check of one run changed its verdict or severity. A repeat has the same `id` and bytes."""

    v: Literal[1] = 1
    id: str
    run_id: str
    seq: int
    at: str
    check: str
    subject: str | None
    previous: str | None = msgspec.field(name="from")
    to: str
    severity: Severity
    run_severity: Severity
    agent: str | None
    task_class: str | None
    parent_run_id: str | None
    trace_id: str | None
    labels: dict[str, str]
    reason: str
    next_action: str
    evidence: dict[str, Any]
    policy: str


class Incident(VerdictChange, kw_only=True):
    """One check of a group of runs changed. `run_id` is the run to open first."""

    group: str


class Member(msgspec.Struct, gc=False):
    """What routes and links need to know of a run in an incident."""

    run_id: str
    agent: str | None
    task_class: str | None
    trace_id: str | None
    labels: dict[str, str]


class IncidentUpdate(msgspec.Struct, kw_only=True, gc=False):
    """An incident's present figures, and the runs that have joined it. It is no news for subscribers."""

    v: Literal[1] = 1
    incident: str
    """The id of the record that opened it. Empty if that came from a release with no updates."""
    check: str
    group: str
    number: int
    """Counts the group's updates."""
    at: str
    reason: str
    evidence: dict[str, Any]
    run_ids: list[str]
    root: str | None
    names: list[Member] = []
    """Of the runs that join an outage, so that it can reach each of their teams."""
    is_over: bool = False
    """The trouble of an incident that a person had resolved has ended. It brings no figures."""


def needs_a_person(severity: Severity) -> bool:
    return severity in ("warning", "critical")


_KNOWN_FIELDS = frozenset(Incident.__struct_encode_fields__)
_encode = msgspec.json.Encoder().encode


def encode_verdict(change: VerdictChange) -> bytes:
    return _encode(change)


def encode_update(update: IncidentUpdate) -> bytes:
    return _encode(update)


def decode_update(data: bytes) -> IncidentUpdate:
    """Raises `ValueError` if `data` is no update."""
    return msgspec.convert(orjson.loads(data), IncidentUpdate)


def decode_verdict(data: bytes) -> VerdictChange:
    """Raises `ValueError` if `data` is no verdict change. A record with a `group` is an `Incident`."""
    return verdict_from_fields(orjson.loads(data))


def verdict_from_fields(fields: Any) -> VerdictChange:
    """Fields that a newer release wrote are kept, and are encoded again."""
    if not isinstance(fields, dict):
        raise ValueError("a verdict change is a JSON object")
    kind = Incident if "group" in fields else VerdictChange
    if not fields.keys() <= _KNOWN_FIELDS:
        kind = _extended(kind, tuple(name for name in fields if name not in _KNOWN_FIELDS))
    change = msgspec.convert(fields, kind)
    try:
        parse_time(change.at)
    except ValueError as error:
        raise ValueError(f"at: {error}") from None
    return change


@lru_cache(maxsize=64)
def _extended(kind: type[VerdictChange], names: tuple[str, ...]) -> Any:
    added = [(f"unknown_{place}", Any, msgspec.field(name=name)) for place, name in enumerate(names)]
    return msgspec.defstruct(kind.__name__, added, bases=(kind,), kw_only=True)

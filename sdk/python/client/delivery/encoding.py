"""Encodes an event, and mends any field for which the server would refuse it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import inspect as schema

from runvitals.client.containment import contained, log
from runvitals.client.values import as_name, as_number
from runvitals.events import EVENT_TYPES, MAX_LABELS, MAX_LIST_LENGTH, Event, ModelCall
from runvitals.wire import MAX_EVENT_BYTES, encode_event

# Short enough that the most labels, with every character escaped, still fit in one event.
_LABEL_KEY_LENGTH = 64

# What a required field becomes when its value is unusable: the value that claims least.
_LEAST_CLAIM: dict[str, Any] = {
    "ts": 0,
    "errors": [],
    "max_attempts": 1,
    "interval_s": 0,
    "kind": "dependency",
    "status": "error",
    "matches": 0,
    "authoritative": False,
    "verified": False,
    "source": "model",
}

_ENCODER = msgspec.json.Encoder()
_DECODERS = {kind: msgspec.json.Decoder(kind) for kind in EVENT_TYPES.values()}


def encode_soundly(event: Event) -> bytes:
    _settle_price(event)
    try:
        line = _ENCODER.encode(event)
        # An encoder takes more than the contract does (bytes, NaN), so the event must read back equal.
        if len(line) <= MAX_EVENT_BYTES and _DECODERS[type(event)].decode(line) == event:
            return line
    except Exception:  # Encoding and comparing call into the user's objects.
        pass
    return encode_event(_mended(event))


def as_received(event: Event) -> Event:
    """What the monitor would read of it."""
    _settle_price(event)
    try:
        return _DECODERS[type(event)].decode(_ENCODER.encode(event))
    except Exception:
        return _mended(event)


def _settle_price(event: Event) -> None:
    """A model call comes with a function in place of its cost, so that the agent waits for no look-up."""
    if type(event) is ModelCall and isinstance(look_up := event.cost_usd, partial):
        event.cost_usd = contained(look_up)()


def _mended(event: Event) -> Event:
    fields = {}
    for field in _fields(type(event)):
        given = getattr(event, field.name)
        value = None
        with suppress(Exception):  # Comparing and iterating call into the user's objects.
            value = None if given is None else _conformed(given, field.type)
        if value is None and field.required:
            value = _LEAST_CLAIM.get(field.name, "unnamed")
        if value is None and given is not None:
            _report_left_out(type(event).__name__, field.name)
        fields[field.name] = value
    return msgspec.convert(fields, type(event))


@cache
def _fields(kind: type[Event]) -> tuple[schema.Field, ...]:
    described = schema.type_info(kind)
    assert isinstance(described, schema.StructType)
    return described.fields


@cache
def _report_left_out(kind: str, field: str) -> None:
    """Cached, so that it is said once."""
    log.warning("runvitals: %s events are sent without %s, which has an unusable value", kind, field)


def _conformed(value: Any, expected: schema.Type) -> Any:
    match expected:
        case schema.UnionType():
            return _conformed(value, expected.types[0])
        case schema.StrType():
            return as_name(value) or None
        case schema.IntType() | schema.FloatType():
            return _within_bounds(as_number(value), expected)
        case schema.BoolType() if value in (True, False):
            return bool(value)
        case schema.LiteralType() if value in expected.values:
            return expected.values[expected.values.index(value)]
        case schema.ListType() if isinstance(value, Iterable):
            items = [value] if isinstance(value, str) else islice(value, MAX_LIST_LENGTH)
            return [as_name(item, 128) for item in items]
        case schema.DictType() if isinstance(value, Mapping):
            labels = islice(value.items(), MAX_LABELS)
            return {as_name(key, _LABEL_KEY_LENGTH) or "unnamed": as_name(text) for key, text in labels}
    return None


def _within_bounds(number: float | None, bounds: schema.IntType | schema.FloatType) -> float | None:
    if number is None or (bounds.le is not None and number > bounds.le):
        return None
    if (bounds.ge is not None and number < bounds.ge) or (bounds.gt is not None and number <= bounds.gt):
        return None
    return round(number) if isinstance(bounds, schema.IntType) else number

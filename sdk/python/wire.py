"""Events to and from JSON."""

import re
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any, Literal, get_args, get_origin

import msgspec
import orjson

from runvitals.errors import InvalidEvent as InvalidEvent
from runvitals.events import EVENT_TYPES, Event
from runvitals.times import LATEST_TIME, parse_time

MAX_EVENT_BYTES = 65_536
TIME_FIELDS = ("ts", "deadline_at", "retry_at", "expires_at", "key_expires_at", "as_of", "raised_at")
ANY_EVENT: Any = reduce(or_, EVENT_TYPES.values())

_READERS = {
    name: (kind, tuple(field for field in TIME_FIELDS if field in kind.__struct_fields__))
    for name, kind in EVENT_TYPES.items()
}
_decode_in_one_pass: Callable[[bytes], Event] = msgspec.json.Decoder(ANY_EVENT).decode
_LOCATED = re.compile(r"(?P<problem>.*) - at (?:`key` in )?`\$\.(?P<field>.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(?P<field>.*)`")


def decode_event(data: bytes) -> Event:
    """Read one Kafka record or NDJSON line."""
    if len(data) > MAX_EVENT_BYTES:
        raise InvalidEvent(f"{len(data)} bytes is over the limit of {MAX_EVENT_BYTES} for an event")
    try:
        return _decode_in_one_pass(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass  # times written as text, and the cause of an error, take the longer way
    try:
        fields = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise InvalidEvent(f"not JSON: {error.msg} at character {error.pos + 1}") from None
    return event_from_fields(fields)


def event_from_fields(fields: Any) -> Event:
    """Validate parsed JSON. Times in `fields` are rewritten as epoch seconds."""
    try:
        kind, time_fields = _READERS[fields["type"]]
    except (KeyError, TypeError):
        raise _untyped(fields) from None
    for name in time_fields:
        if type(fields.get(name)) is str:
            try:
                fields[name] = parse_time(fields[name])
            except ValueError as error:
                raise InvalidEvent(str(error), name) from None
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        # JSON has one kind of number, and some writers spell a whole one 3.0.
        whole = {
            name: int(value) for name, value in fields.items() if type(value) is float and value.is_integer()
        }
        if whole:
            return event_from_fields(fields | whole)
        raise _located(str(error), fields) from None


def encode_event(event: Event, observed_at: float | None = None) -> bytes:
    """One line of JSON. `observed_at` belongs in files; on a topic the broker supplies it."""
    fields = msgspec.to_builtins(event)
    if observed_at is not None:
        fields["observed_at"] = observed_at
    return orjson.dumps(fields)


def _untyped(fields: Any) -> InvalidEvent:
    if not isinstance(fields, dict):
        return InvalidEvent("an event is a JSON object")
    if fields.get("type") is None:
        return InvalidEvent("missing", "type")
    return InvalidEvent(f"unknown; expected one of {', '.join(EVENT_TYPES)}", "type")


def _located(message: str, fields: dict[str, Any]) -> InvalidEvent:
    if missing := _MISSING.fullmatch(message):
        return InvalidEvent("missing", missing["field"])
    located = _LOCATED.fullmatch(message)
    if not located:
        return InvalidEvent(message)
    problem, field = located["problem"], located["field"]
    if problem.startswith("Invalid enum value"):
        choices = _choices(EVENT_TYPES[fields["type"]], field)
        problem = f"expected one of {', '.join(choices)}" if choices[1:] else f"expected {choices[0]}"
    elif field in TIME_FIELDS and isinstance(fields[field], int | float) and fields[field] > LATEST_TIME:
        problem = "too far ahead; epoch times are in seconds, not milliseconds"
    return InvalidEvent(problem[0].lower() + problem[1:], field)


def _choices(kind: type[Event], field: str) -> list[str]:
    (declared,) = (info.type for info in msgspec.structs.fields(kind) if info.name == field)
    literal = declared if get_origin(declared) is Literal else get_args(declared)[0]
    return [str(choice) for choice in get_args(literal)]

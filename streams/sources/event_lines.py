"""The product's own records in a file: events, and the policies that were in force among them."""

from typing import Any

from runvitals.events import EVENT_TYPES
from runvitals.streams.records import Arrival, ClockReading
from runvitals.streams.records.policies import decode_policy
from runvitals.times import LATEST_TIME, parse_time
from runvitals.wire import MAX_EVENT_BYTES, InvalidEvent, event_from_fields


def is_record(value: object) -> bool:
    return (type(value) is dict and "run_id" in value and "type" in value and "ts" in value) or _is_policy(
        value
    )


def resembles_event(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return "run_id" in value or "ts" in value or str(value.get("type")) in EVENT_TYPES


def read_record(fields: Any, length: int) -> Arrival | ClockReading:
    if _is_policy(fields):
        return _policy(fields)
    if length > MAX_EVENT_BYTES:
        raise InvalidEvent(f"over the limit of {MAX_EVENT_BYTES} bytes for an event")
    event = event_from_fields(fields)
    observed_at = _observed_at(fields)
    return Arrival(event, event.ts if observed_at is None else observed_at)


def _is_policy(value: object) -> bool:
    """As `export --policies` writes it."""
    return type(value) is dict and value.get("type") == "policy" and "document" in value


def _policy(fields: dict[str, Any]) -> ClockReading:
    observed_at = _observed_at(fields) or 0.0
    try:
        return ClockReading(observed_at, decode_policy(fields | {"observed_at": observed_at}))
    except ValueError as error:
        raise InvalidEvent(str(error), "policy") from None


def _observed_at(fields: dict[str, Any]) -> float | None:
    observed_at = fields.get("observed_at")
    if observed_at is None:
        return None
    try:
        if type(observed_at) is str:
            observed_at = parse_time(observed_at)
    except ValueError as error:
        raise InvalidEvent(str(error), "observed_at") from None
    if type(observed_at) not in (float, int) or not 0 <= observed_at <= LATEST_TIME:
        raise InvalidEvent("expected an RFC 3339 time or epoch seconds", "observed_at")
    return float(observed_at)

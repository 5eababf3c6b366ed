"""Reads OTLP JSON, and the near relatives that people have on disk: protobuf's own JSON, and Tempo's."""

import base64
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from runvitals.digests import Digester
from runvitals.streams.importing.otlp.conventions import naming, read_spans
from runvitals.streams.importing.otlp.spans import (
    EVENTS,
    MAX_VALUES,
    Export,
    InvalidExport,
    RawSpan,
    TooLarge,
)

_CHUNK = 1 << 18
_RESOURCE_LISTS = ("resourceSpans", "resource_spans", "batches")
_ENUMS = {"SPAN_KIND_SERVER": 2, "SPAN_KIND_CONSUMER": 5, "STATUS_CODE_ERROR": 2}
_EXPECTED = {list: "an array", dict: "an object", str: "a string"}
_Value = TypeVar("_Value", list[Any], dict[str, Any], str)


def is_export(document: Any) -> bool:
    return isinstance(document, dict) and any(name in document for name in _RESOURCE_LISTS)


def read_export(document: Any, digester: Digester | None = None, max_spans: int | None = None) -> Export:
    """Raises `InvalidExport` if the fault is outside any one span."""
    return read_spans(_raw_spans(document), digester, max_spans)


def read_json(body: bytes, digester: Digester, max_spans: int) -> Export:
    _check_size(body)
    try:
        # Not orjson, which refuses the half character that JavaScript leaves when it cuts a string.
        # The hook lets the event loop's thread run during a long parse.
        document = json.loads(body or b"{}", object_hook=lambda each: each)
    except json.JSONDecodeError as error:
        raise InvalidExport(f"not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InvalidExport("not JSON in UTF-8, or nested too deeply") from None
    return read_export(document, digester, max_spans)


def _check_size(body: bytes) -> None:
    """Every value follows a comma or a bracket that is outside any string."""
    if len(body) <= MAX_VALUES:
        return
    values, in_string, escape = 0, 0, b""
    for start in range(0, len(body), _CHUNK):
        chunk = (escape + body[start : start + _CHUNK]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        values += sum(map(b"".join(pieces[in_string::2]).count, b",{["))
        in_string = (in_string + len(pieces) - 1) % 2
        if values > MAX_VALUES:
            raise TooLarge(MAX_VALUES, "values")


def _raw_spans(document: Any) -> Iterator[RawSpan | InvalidExport]:
    if not isinstance(document, dict):
        raise InvalidExport("expected an object with resourceSpans")
    for group in _objects(document, "resourceSpans") or _objects(document, "batches"):
        if not group:
            continue
        resource = naming(_attributes(_typed(group, "resource", {})))
        for scope in _objects(group, "scopeSpans") or _objects(group, "instrumentationLibrarySpans"):
            for span in _typed(scope, "spans", []):
                try:
                    yield _raw_span(span, resource)
                except InvalidExport as error:
                    yield error


def _raw_span(span: Any, resource: dict[str, Any]) -> RawSpan:
    if not isinstance(span, dict):
        raise InvalidExport("expected an object")
    status = _typed(span, "status", {})
    events = {event["name"]: event for event in _objects(span, "events") if event.get("name") in EVENTS}
    return RawSpan(
        trace_id=_id(span, "traceId", 16),
        span_id=_id(span, "spanId", 8),
        parent_id=_id(span, "parentSpanId", 8),
        name=_typed(span, "name", ""),
        kind=_enum(span, "kind"),
        flags=_integer(span, "flags"),
        start_ns=_integer(span, "startTimeUnixNano"),
        end_ns=_integer(span, "endTimeUnixNano"),
        status_code=_enum(status, "code"),
        status_message=_typed(status, "message", ""),
        attributes=_attributes(span),
        events={name: _attributes(event) for name, event in events.items()},
        resource=resource,
    )


def _attributes(owner: dict[str, Any]) -> dict[str, Any]:
    try:
        return _pairs(owner, "attributes")
    except RecursionError:
        raise InvalidExport("attributes: nested too deeply") from None


def _pairs(owner: dict[str, Any], name: str) -> dict[str, Any]:
    return {_typed(pair, "key", ""): _value(_typed(pair, "value", {})) for pair in _objects(owner, name)}


def _value(any_value: dict[str, Any]) -> Any:
    for name in ("stringValue", "boolValue", "doubleValue", "bytesValue"):
        if (value := _field(any_value, name)) is not None:
            return value
    if _field(any_value, "intValue") is not None:
        return _integer(any_value, "intValue")
    if _field(any_value, "arrayValue") is not None:
        return [_value(item) for item in _objects(_typed(any_value, "arrayValue", {}), "values")]
    if _field(any_value, "kvlistValue") is not None:
        return _pairs(_typed(any_value, "kvlistValue", {}), "values")
    return None


def _id(span: dict[str, Any], name: str, size: int) -> bytes:
    """OTLP says hex, and protobuf's own JSON writes base64. The lengths tell them apart."""
    text = _typed(span, name, "")
    try:
        if text.endswith("="):
            return base64.b64decode(text, validate=True)
        return bytes.fromhex(text.zfill(2 * size))
    except ValueError:
        raise InvalidExport(f"{name}: expected {2 * size} hex digits") from None


def _enum(owner: dict[str, Any], name: str) -> int:
    value = _field(owner, name)
    return _ENUMS.get(value, 0) if isinstance(value, str) and not value.isdecimal() else _integer(owner, name)


def _integer(owner: dict[str, Any], name: str) -> int:
    try:
        return int(_field(owner, name) or 0)
    except (TypeError, ValueError, OverflowError):
        raise InvalidExport(f"{name}: expected an integer") from None


def _objects(owner: dict[str, Any], name: str) -> list[dict[str, Any]]:
    items: list[Any] = _typed(owner, name, [])
    if not all(isinstance(item, dict) for item in items):
        raise InvalidExport(f"{name}: expected an array of objects")
    return items


def _typed(owner: dict[str, Any], name: str, default: _Value) -> _Value:
    value = _field(owner, name)
    if value is None:
        return default
    if not isinstance(value, type(default)):
        raise InvalidExport(f"{name}: expected {_EXPECTED[type(default)]}")
    return value


def _field(owner: dict[str, Any], name: str) -> Any:
    return owner[name] if name in owner else owner.get(_snake_case(name))


@cache
def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()

"""Reads OTLP protobuf."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from runvitals.digests import Digester
from runvitals.streams.importing.otlp.conventions import naming, read_spans
from runvitals.streams.importing.otlp.spans import (
    EVENTS,
    MAX_SPANS,
    MAX_VALUES,
    Export,
    InvalidExport,
    RawSpan,
    TooLarge,
)

_LENGTH_DELIMITED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_MAX_DEPTH = 100  # as protobuf's parser has it
_DEPTH_OF_SPANS = 2
_AT_MOST_ONE_FOR_A_SPAN = ("ResourceSpans", "Resource", "ScopeSpans", "InstrumentationScope", "Span")


def read_protobuf(body: bytes, digester: Digester, max_spans: int) -> Export:
    _check_size(body, ExportTraceServiceRequest.DESCRIPTOR)
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InvalidExport("not an ExportTraceServiceRequest in protobuf") from None
    return read_spans(_raw_spans(request), digester, max_spans)


def _raw_spans(request: ExportTraceServiceRequest) -> Iterator[RawSpan]:
    for group in (group for group in request.resource_spans if group.scope_spans):
        resource = naming(_pairs(group.resource.attributes))
        for span in (span for scope in group.scope_spans for span in scope.spans):
            events = {event.name: event for event in span.events if event.name in EVENTS}
            yield RawSpan(
                trace_id=span.trace_id,
                span_id=span.span_id,
                parent_id=span.parent_span_id,
                name=span.name,
                kind=span.kind,
                flags=span.flags,
                start_ns=span.start_time_unix_nano,
                end_ns=span.end_time_unix_nano,
                status_code=span.status.code,
                status_message=span.status.message,
                attributes=_pairs(span.attributes),
                events={name: _pairs(event.attributes) for name, event in events.items()},
                resource=resource,
            )


def _pairs(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()  # as JSON has it, so that digests agree
    return getattr(value, kind) if kind else None


def _check_size(body: bytes, descriptor: Any) -> None:
    """Walks the fields, and leaves it to the parser to refuse what is malformed."""
    if len(body) <= MAX_VALUES:
        return
    at, size, counts = 0, len(body), Counter[str]()
    end, inners, outer = size, _messages_in(descriptor), list[tuple[int, dict[int, Any]]]()
    for _ in range(MAX_VALUES + 1):
        while at >= end and outer:
            end, inners = outer.pop()
        if at >= size - 1:
            return
        tag, length = body[at], body[at + 1]
        if tag < 0x80 > length:  # the usual case, spared two calls
            at += 2 if tag & 7 in (0, _LENGTH_DELIMITED) else 1
        else:
            tag, at = _varint(body, at)
            length, at = _varint(body, at) if tag & 7 in (0, _LENGTH_DELIMITED) else (0, at)
        if tag & 7 != _LENGTH_DELIMITED:
            at += _FIXED_WIDTHS.get(tag & 7, 0)
        elif (inner := inners.get(tag >> 3)) is None:
            at += length
        else:
            if len(outer) <= _DEPTH_OF_SPANS:
                counts[inner.name] += 1
                if counts[inner.name] > MAX_SPANS and inner.name in _AT_MOST_ONE_FOR_A_SPAN:
                    raise TooLarge(MAX_SPANS, "spans")
            if length:
                if len(outer) == _MAX_DEPTH:
                    raise TooLarge(_MAX_DEPTH, "levels of nesting")
                outer.append((end, inners))
                end, inners = at + length, _messages_in(inner)
    raise TooLarge(MAX_VALUES, "values")


@cache
def _messages_in(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields}


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in body[at : at + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            break
    return value, at + shift // 7

"""Reads OTLP protobuf."""

import base64
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from runvitals.digests import Digester
from runvitals.streams.importing.otlp.conventions import naming, read_spans
from runvitals.streams.importing.otlp.spans import (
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
_SPAN = "opentelemetry.proto.trace.v1.Span"


def read_protobuf(body: bytes, digester: Digester, max_spans: int) -> Export:
    _check_size(body, ExportTraceServiceRequest.DESCRIPTOR)
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InvalidExport("not an ExportTraceServiceRequest in protobuf") from None
    return read_spans(_raw_spans(request), digester, max_spans)


def _raw_spans(request: ExportTraceServiceRequest) -> Iterator[RawSpan]:
    for group in request.resource_spans:
        resource = naming(_pairs(group.resource.attributes))
        for span in (span for scope in group.scope_spans for span in scope.spans):
            exceptions = [event for event in span.events if event.name == "exception"]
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
                exception=_pairs(exceptions[-1].attributes) if exceptions else {},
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
    values = spans = at = 0
    open_messages = [(len(body), descriptor)]
    while 0 < len(open_messages) <= _MAX_DEPTH:
        end, message = open_messages[-1]
        if at >= min(end, len(body)):
            open_messages.pop()
            continue
        tag, at = _varint(body, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _LENGTH_DELIMITED:
            length, at = _varint(body, at)
            if inner := _messages_in(message).get(number):
                open_messages.append((at + length, inner))
                spans += inner.full_name == _SPAN
            else:
                at += length
        elif wire_type == 0:
            _, at = _varint(body, at)
        else:
            at += _FIXED_WIDTHS.get(wire_type, 0)
        values += 1
        if spans > MAX_SPANS:
            raise TooLarge(MAX_SPANS, "spans")
        if values > MAX_VALUES:
            raise TooLarge(MAX_VALUES, "values")
    if open_messages:
        raise TooLarge(_MAX_DEPTH, "levels of nesting")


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

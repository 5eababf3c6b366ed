"""Reads OTLP protobuf."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from runvitals.digests import Digester
from runvitals.streams.otlp.conventions import naming, read_spans
from runvitals.streams.otlp.sizes import check_protobuf
from runvitals.streams.otlp.spans import Export, InvalidExport, RawSpan


def read_protobuf(body: bytes, digester: Digester, max_spans: int) -> Export:
    check_protobuf(body, ExportTraceServiceRequest.DESCRIPTOR)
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

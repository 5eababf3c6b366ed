"""JSON as it is really written, and protobuf."""

import base64
import json

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from runvitals.digests import Digester
from runvitals.streams.importing.otlp import protobuf_export
from runvitals.streams.importing.otlp.json_export import is_export, read_export
from runvitals.streams.importing.otlp.protobuf_export import read_protobuf
from runvitals.streams.importing.otlp.spans import InvalidExport, TooLarge
from tests.support.spans import agent, export, pairs, tool

ROOT = agent(0, 5, kind=2, parentSpanId="cd" * 8)
EXCEPTION = {"name": "exception", "attributes": pairs({"exception.type": "KeyError"})}
SPANS = [tool(1, ROOT, {"q": ["a", 2]}, error="boom", events=[EXCEPTION]), ROOT]
EXPECTED = read_export(export(*SPANS, resource={"service.name": "desk"}))


def with_ids(spell):
    ids = ("traceId", "spanId", "parentSpanId")
    return export(
        *(each | {name: spell(each[name]) for name in ids} for each in SPANS),
        resource={"service.name": "desk"},
    )


MESSAGE = json_format.ParseDict(
    with_ids(lambda text: base64.b64encode(bytes.fromhex(text)).decode()), ExportTraceServiceRequest()
)


def test_protobuf_gives_the_same_spans_as_json():
    assert [(span.role, span.is_entry) for span in EXPECTED.spans] == [("tool", False), ("agent", True)]
    assert EXPECTED.spans[0].step.error_class == "KeyError"
    assert read_protobuf(MESSAGE.SerializeToString(), Digester(), 10) == EXPECTED


@pytest.mark.parametrize(
    "document",
    [
        with_ids(str.upper),
        with_ids(lambda text: text.lstrip("0")),
        json_format.MessageToDict(MESSAGE),
        json_format.MessageToDict(MESSAGE, preserving_proto_field_name=True),
        json.loads(
            json.dumps(with_ids(str))
            .replace("resourceSpans", "batches")
            .replace("scopeSpans", "instrumentationLibrarySpans")
        ),
    ],
    ids=["upper case", "no leading zeros", "base64 and named enums", "snake case", "Tempo"],
)
def test_other_spellings_of_json_give_the_same_spans(document):
    assert is_export(document)
    assert read_export(document) == EXPECTED


@pytest.mark.parametrize(
    ("flaw", "problem"),
    [
        ({"traceId": "PLANTED"}, "traceId: expected 32 hex digits"),
        ({"traceId": "00" * 16}, "traceId: expected 16 bytes, not all zero"),
        ({"spanId": None}, "spanId: expected 8 bytes, not all zero"),
        ({"startTimeUnixNano": "PLANTED"}, "startTimeUnixNano: expected an integer"),
        ({"endTimeUnixNano": 10**400}, "endTimeUnixNano: expected nanoseconds since 1970"),
        ({"attributes": {"PLANTED": 1}}, "attributes: expected an array"),
        ({"status": "PLANTED"}, "status: expected an object"),
    ],
)
def test_an_unsound_span_is_reported_and_costs_no_other(flaw, problem):
    read = read_export(export(ROOT, ROOT | flaw, ROOT))
    assert (len(read.spans), read.problems) == (2, [f"span 2: {problem}"])


@pytest.mark.parametrize("document", [[], {"resourceSpans": "x"}, {"resourceSpans": [{"scopeSpans": [1]}]}])
def test_a_fault_outside_any_span_refuses_the_export(document):
    with pytest.raises(InvalidExport, match="expected"):
        read_export(document)


def test_a_flood_of_empty_groups_is_refused_once_there_are_more_than_there_could_be_spans(monkeypatch):
    monkeypatch.setattr(protobuf_export, "ExportTraceServiceRequest", Unparsed)

    with pytest.raises(TooLarge, match="50,000 spans"):
        read_protobuf(b"\n\0" * 30_000_000, Digester(), 50_000)


class Unparsed:
    DESCRIPTOR = ExportTraceServiceRequest.DESCRIPTOR

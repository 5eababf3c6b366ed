"""Status codes, limits and repeats of `POST /v1/traces`."""

import asyncio
import gzip
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from google.rpc.status_pb2 import Status

from runvitals.errors import RunvitalsError
from runvitals.events import Action, RunStopped
from runvitals.streams.importing.otlp import handler, json_export, protobuf_export, traces
from runvitals.streams.importing.otlp.trace import GENERATION
from runvitals.streams.server.api.answers import errors_as_json
from runvitals.streams.server.api.bodies import Bodies
from tests.support.spans import agent, export, of_type, span, tool

ROOT = agent(0, 9999)
JSON, PROTOBUF = "application/json", "application/x-protobuf"


@pytest.fixture
async def door():
    door = SimpleNamespace(events=[], is_down=False)

    async def store(events):
        await asyncio.sleep(0.01)
        if door.is_down:
            raise RunvitalsError("Kafka is away")
        door.events += events

    async def post(body, content_type=JSON, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return await client.post("/v1/traces", data=body, headers={"Content-Type": content_type} | headers)

    application = web.Application(
        middlewares=[errors_as_json, Bodies({"/v1/traces": handler.MAX_BODY_BYTES}).read]
    )
    application.add_routes([web.post("/v1/traces", handler.traces_handler(store))])
    door.post = post
    server = TestServer(application)
    await server.start_server(auto_decompress=False)
    async with TestClient(server) as client:
        yield door


@pytest.mark.parametrize(("body", "kind", "answer"), [(b"{}", JSON, b"{}"), (b"", PROTOBUF, b"")])
async def test_an_empty_request_succeeds_in_its_own_encoding(door, body, kind, answer):
    response = await door.post(body, kind)
    assert (response.status, response.content_type, await response.read()) == (200, kind, answer)


async def test_sound_spans_are_kept_and_the_rest_are_counted(door):
    response = await door.post(export(tool(1, ROOT), ROOT | {"spanId": "nonsense"}))
    partial = {"rejectedSpans": "1", "errorMessage": "span 2: spanId: expected 16 hex digits"}
    assert (response.status, await response.json()) == (200, {"partialSuccess": partial})
    assert len(of_type(door.events, Action)) == 1


@pytest.mark.parametrize(
    ("body", "options", "status", "problem"),
    [
        (b'{"resourceSpans": [', {}, 400, "not JSON: Expecting value at line 1, column 20"),
        (b"\xff\xff\xff", {}, 400, "not JSON in UTF-8"),
        (b"[" * 100_000, {}, 400, "nested too deeply"),
        (b"[]", {}, 400, "expected an object with resourceSpans"),
        (b"not gzip", {"Content_Encoding": "gzip"}, 400, "check its Content-Encoding"),
        (b"{}", {"content_type": "text/plain"}, 415, "Content-Type must be"),
    ],
    ids=range(6),
)
async def test_a_bad_request_is_told_why(door, body, options, status, problem):
    response = await door.post(body, **options)
    assert response.status == status
    assert problem in (await response.json())["message"]


async def test_bad_protobuf_is_answered_with_a_status_in_protobuf(door):
    response = await door.post(b"\xff\xff\xff", PROTOBUF)
    assert response.status == 400
    assert "protobuf" in Status.FromString(await response.read()).message


async def test_the_limit_of_size_counts_after_decompression(door):
    packed = gzip.compress(b" " * handler.MAX_BODY_BYTES + b"{}", 1)
    assert (await door.post(packed, Content_Encoding="gzip")).status == 413
    assert (await door.post(gzip.compress(b" " * 2**20 + b"{}"), Content_Encoding="gzip")).status == 200


async def test_too_many_spans_are_refused_whole(door):
    assert (await door.post(export(ROOT, *[{}] * handler.MAX_SPANS))).status == 413
    assert door.events == []


def field(number, payload):
    size = len(payload)
    return (
        bytes([number << 3 | 2, *(size >> shift & 0x7F | 0x80 for shift in (0, 7, 14)), size >> 21]) + payload
    )


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (JSON, lambda n: b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"{}," * n + b"{}]}]}]}"),
        (JSON, lambda n: b'{"ignored \\" \\\\":[' + b"[]," * n + b"0]}"),
        (PROTOBUF, lambda n: field(1, field(2, b"\x12\x00" * n))),
        (PROTOBUF, lambda n: field(1, field(2, field(2, b"\x4a\x00" * n)))),
    ],
    ids=["JSON spans", "JSON arrays", "protobuf spans", "protobuf attributes"],
)
async def test_millions_of_empty_values_are_refused_unparsed(door, monkeypatch, kind, make):
    for reader in (json_export, protobuf_export):
        monkeypatch.setattr(reader, "MAX_VALUES", 200_000)
    monkeypatch.setattr(json_export, "json", None)
    monkeypatch.delattr(protobuf_export, "_raw_spans")
    response = await door.post(gzip.compress(make(3_000_000), 1), kind, Content_Encoding="gzip")
    assert (response.status, response.content_type) == (413, kind)


async def test_brackets_in_text_are_no_values(door):
    conversation = '{"a\\": [1, "\\\\", {}]}' * json_export.MAX_VALUES
    assert (await door.post(export(span(0, 1, None, {"text": conversation[: 2**23]})))).status == 200


async def test_a_batch_that_could_not_be_stored_counts_when_it_is_retried(door):
    batch = export(tool(1, ROOT), ROOT)
    door.is_down = True
    response = await door.post(batch)
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    door.is_down = False
    assert (await door.post(batch)).status == 200
    assert [type(event).__name__ for event in door.events] == ["RunStarted", "Action", "RunStopped"]


async def test_a_repeated_batch_counts_once_however_long_and_even_while_the_first_is_in_hand(door):
    count = 3 * GENERATION
    batch = export(*(tool(t, ROOT) for t in range(count)))
    responses = await asyncio.gather(door.post(batch), door.post(batch))
    assert [response.status for response in responses] == [200, 200]
    assert len(of_type(door.events, Action)) == count


@pytest.mark.parametrize(("other", "stops"), [(span, 1), (agent, 0)])
async def test_only_other_agents_traces_push_one_out_of_memory(door, monkeypatch, other, stops):
    monkeypatch.setattr(traces, "MAX_TRACES", 2)
    request = span(0, 9)
    await door.post(export(tool(1, request)))
    await door.post(export(*(other(2, 3, traceId=f"{n:032x}") for n in (1, 2))))
    door.events.clear()
    await door.post(export(request))
    assert len(of_type(door.events, RunStopped)) == stops

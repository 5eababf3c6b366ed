"""`POST /v1/traces`, as OTLP/HTTP specifies it."""

import asyncio
import json

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.streams.otlp.answers import JSON, PROTOBUF, answer, refusal
from runvitals.streams.otlp.json_export import read_export
from runvitals.streams.otlp.protobuf_export import read_protobuf
from runvitals.streams.otlp.sizes import MAX_SPANS, check_json
from runvitals.streams.otlp.spans import Export, InvalidExport, TooLarge
from runvitals.streams.otlp.traces import LiveTraces, Recall, Store

# A model's span may hold the whole conversation, so a batch of spans is far larger than one of events.
MAX_BODY_BYTES = 64 * 1024 * 1024
_CHUNK_BYTES = 256 * 1024


def traces_handler(store: Store, recall: Recall | None = None) -> Handler:
    """`store` returns once the events are durable, or raises `RunvitalsError`.

    Where other servers share the log, `recall` gives the latest stored events of some runs.
    """
    digester, traces = Digester(), LiveTraces(store, recall)
    parsing = asyncio.Lock()  # one at a time is no slower, and bounds the memory

    async def post_traces(request: web.Request) -> web.Response:
        read = {PROTOBUF: read_protobuf, JSON: _read_json}.get(request.content_type)
        if read is None:
            return refusal(request, 415, f"Content-Type must be {PROTOBUF} or {JSON}")
        try:
            body = await _body(request)
            async with parsing:
                export = await asyncio.to_thread(read, body, digester, MAX_SPANS)
            del body
            await traces.take(export.spans)
        except web.RequestPayloadError:
            return refusal(request, 400, "the body could not be read; check its Content-Encoding")
        except InvalidExport as error:
            return refusal(request, 413 if isinstance(error, TooLarge) else 400, str(error))
        except RunvitalsError as error:
            # Python's exporter drops the batch if told to wait for longer than its own timeout.
            return refusal(request, 503, str(error), {hdrs.RETRY_AFTER: "1"})
        return answer(request, 200, _receipt(export))

    return post_traces


async def _body(request: web.Request) -> bytes:
    """aiohttp inflates as it reads, so the limit applies to what comes out."""
    chunks, size = [], 0
    if (request.content_length or 0) <= MAX_BODY_BYTES:
        async for chunk in request.content.iter_chunked(_CHUNK_BYTES):
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                break
            await asyncio.sleep(0)  # A small gzip is all here already, so reading it would never yield.
        else:
            return b"".join(chunks)
    raise TooLarge(MAX_BODY_BYTES >> 20, "MiB")


def _read_json(body: bytes, digester: Digester, max_spans: int) -> Export:
    check_json(body)
    try:
        # Not orjson, which refuses the half character that JavaScript leaves when it cuts a string.
        # The hook lets the event loop's thread run during a long parse.
        document = json.loads(body or b"{}", object_hook=lambda each: each)
    except json.JSONDecodeError as error:
        raise InvalidExport(f"not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InvalidExport("not JSON in UTF-8, or nested too deeply") from None
    return read_export(document, digester, max_spans)


def _receipt(export: Export) -> ExportTraceServiceResponse:
    receipt = ExportTraceServiceResponse()
    if export.problems:
        receipt.partial_success.rejected_spans = len(export.problems)
        receipt.partial_success.error_message = "; ".join(export.problems[:5])
    return receipt

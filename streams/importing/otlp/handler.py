"""`POST /v1/traces`, as OTLP/HTTP specifies it."""

import asyncio
from collections.abc import Mapping

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.streams.importing.otlp.blindness import IgnoredSpans
from runvitals.streams.importing.otlp.json_export import read_json
from runvitals.streams.importing.otlp.protobuf_export import read_protobuf
from runvitals.streams.importing.otlp.spans import MAX_SPANS, Export, InvalidExport, TooLarge
from runvitals.streams.importing.otlp.traces import LiveTraces, Recall, Store
from runvitals.streams.listening import REQUEST_BODY

# A model's span may hold the whole conversation, so a batch of spans is far larger than one of events.
MAX_BODY_BYTES = 64 * 1024 * 1024
_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
_RPC_CODES = {401: 16, 403: 7, 405: 12, 413: 8, 503: 14}
_RPC_INVALID_ARGUMENT = 3


def traces_handler(
    store: Store, recall: Recall | None = None, ignored: IgnoredSpans | None = None
) -> Handler:
    """`store` returns once the events are durable, or raises `RunvitalsError`.

    Where other servers share the log, `recall` gives the latest stored events of some runs. The server
    puts the unpacked body in `request[REQUEST_BODY]`.
    """
    digester, traces = Digester(), LiveTraces(store, recall, ignored)
    parsing = asyncio.Lock()  # one at a time is no slower, and bounds the memory

    async def post_traces(request: web.Request) -> web.Response:
        read = {_PROTOBUF: read_protobuf, _JSON: read_json}.get(request.content_type)
        if read is None:
            return refusal(request, 415, f"Content-Type must be {_PROTOBUF} or {_JSON}")
        try:
            async with parsing:
                export = await asyncio.to_thread(read, request[REQUEST_BODY], digester, MAX_SPANS)
            await traces.take(export.spans)
        except InvalidExport as error:
            return refusal(request, 413 if isinstance(error, TooLarge) else 400, str(error))
        except RunvitalsError as error:
            # Python's exporter drops the batch if told to wait for longer than its own timeout.
            return refusal(request, 503, str(error), {hdrs.RETRY_AFTER: "1"})
        return _answer(request, 200, _response(export))

    return post_traces


def refusal(
    request: web.Request, status: int, problem: str, headers: Mapping[str, str] | None = None
) -> web.Response:
    code = _RPC_CODES.get(status, _RPC_INVALID_ARGUMENT)
    return _answer(request, status, Status(code=code, message=problem), headers)


def _answer(
    request: web.Request, status: int, message: Message, headers: Mapping[str, str] | None = None
) -> web.Response:
    """In the request's own encoding, as OTLP/HTTP asks."""
    if request.content_type == _PROTOBUF:
        body, content_type = message.SerializeToString(), _PROTOBUF
    else:
        body, content_type = json_format.MessageToJson(message, indent=None).encode(), _JSON
    return web.Response(status=status, body=body, content_type=content_type, headers=headers)


def _response(export: Export) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if export.problems:
        response.partial_success.rejected_spans = len(export.problems)
        response.partial_success.error_message = "; ".join(export.problems[:5])
    return response

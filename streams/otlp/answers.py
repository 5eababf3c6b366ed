"""Answers in the request's own encoding, as OTLP/HTTP asks."""

from collections.abc import Mapping

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_RPC_CODES = {401: 16, 403: 7, 405: 12, 413: 8, 503: 14}
_RPC_INVALID_ARGUMENT = 3


def refusal(
    request: web.Request, status: int, problem: str, headers: Mapping[str, str] | None = None
) -> web.Response:
    code = _RPC_CODES.get(status, _RPC_INVALID_ARGUMENT)
    return answer(request, status, Status(code=code, message=problem), headers)


def answer(
    request: web.Request, status: int, message: Message, headers: Mapping[str, str] | None = None
) -> web.Response:
    if request.content_type == PROTOBUF:
        body, content_type = message.SerializeToString(), PROTOBUF
    else:
        body, content_type = json_format.MessageToJson(message, indent=None).encode(), JSON
    return web.Response(status=status, body=body, content_type=content_type, headers=headers)

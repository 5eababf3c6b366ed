"""JSON answers, and errors as JSON."""

import logging
from functools import partial
from typing import Any

import msgspec
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from runvitals.errors import RunvitalsError
from runvitals.streams.importing.otlp.handler import refusal as otlp_refusal
from runvitals.streams.server.backends.backend import Unavailable


class Refusal(Exception):
    """Ends a request with this status and `{"error": message}`."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


def json_answer(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, headers=headers, content_type="application/json")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    error = partial(_error, request)
    try:
        return await handler(request)
    except Refusal as refusal:
        return error(refusal.status, str(refusal), refusal.headers)
    except Unavailable as cause:
        return error(503, str(cause), {hdrs.RETRY_AFTER: "1"})
    except RunvitalsError as cause:
        return error(400, str(cause))
    except ConnectionError:
        return error(400, "the body was cut short")
    except web.RequestPayloadError:
        return error(400, "the body could not be read")
    except web.HTTPMethodNotAllowed as cause:
        allowed = cause.headers[hdrs.ALLOW]
        return error(405, f"this route takes {allowed}", {hdrs.ALLOW: allowed})
    except web.HTTPClientError as cause:
        return error(cause.status, cause.reason.lower())


def _error(
    request: web.Request, status: int, message: str, headers: dict[str, str] | None = None
) -> web.Response:
    if request.path == "/v1/traces":
        return otlp_refusal(request, status, message, headers)
    return json_answer({"error": message}, status, headers)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A request that is not HTTP gets its 400, and is no reason for a traceback on the terminal."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


http_log = logging.getLogger(__name__)
http_log.addFilter(_is_our_fault)

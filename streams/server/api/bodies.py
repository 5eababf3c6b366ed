"""Reads the body of each request, under a deadline and a budget that all of them share.

A body is unpacked only once all of it is here, so one that never ends costs no more than was sent.
"""

import asyncio
import gzip
import io
import zlib
from collections.abc import Mapping
from contextlib import AsyncExitStack

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from runvitals.streams.listening import REQUEST_BODY
from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.server.backends.backend import Unavailable

MAX_BODY_BYTES = 8 * 2**20
DEADLINE_S = 30
BUDGET_BYTES = 96 * 2**20
FREE_BYTES = 64 * 2**10
"""A body this small is taken whatever the others hold."""
LARGE_BYTES = 2**20
LARGE_AT_ONCE = 2


class Bodies:
    """Serve with `auto_decompress=False`."""

    def __init__(self, limits: Mapping[str, int]) -> None:
        """`limits` has the paths that take more than the usual."""
        self._limits = limits
        self._held = 0
        self._large = asyncio.Semaphore(LARGE_AT_ONCE)

    @web.middleware
    async def read(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method != hdrs.METH_POST:
            return await handler(request)
        limit = self._limits.get(request.path, MAX_BODY_BYTES)
        encoding = request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise Refusal(415, "Content-Encoding must be gzip or deflate")
        async with AsyncExitStack() as answered:
            body = await self._receive(request, limit, answered)
            if encoding != "identity":
                body = await self._unpack(body, limit, answered)
            request[REQUEST_BODY] = body
            answered.callback(request.pop, REQUEST_BODY)  # a connection keeps its last request
            return await handler(request)

    async def _receive(self, request: web.Request, limit: int, answered: AsyncExitStack) -> bytes:
        _check_size(request.content_length or 0, limit)
        body = bytearray()
        answered.callback(lambda: self._release(len(body)))
        try:
            async with asyncio.timeout(DEADLINE_S):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._hold(len(chunk), len(body))
                    _check_size(len(body), limit)
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive in {DEADLINE_S} s") from None
        return bytes(body)

    async def _unpack(self, packed: bytes, limit: int, answered: AsyncExitStack) -> bytes:
        if len(body := _unpacked(packed, LARGE_BYTES)) <= LARGE_BYTES:
            answered.callback(self._release, len(body))
            self._hold(len(body), len(body))
            return body
        del body
        await answered.enter_async_context(self._large)
        body = await asyncio.to_thread(_unpacked, packed, limit)
        _check_size(len(body), limit)
        return body

    def _hold(self, more: int, of_this_body: int) -> None:
        self._held += more
        if of_this_body > FREE_BYTES and self._held > BUDGET_BYTES:
            raise Unavailable("too many large bodies are being received; try again")

    def _release(self, size: int) -> None:
        self._held -= size


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(413, f"the body is over the limit of {limit >> 20} MiB; send it in parts")


def _unpacked(packed: bytes, limit: int) -> bytes:
    """No more than one byte past the limit."""
    try:
        if packed.startswith(b"\x1f\x8b"):
            return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(limit + 1)
        return zlib.decompressobj().decompress(packed, limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, "the body could not be read; check its Content-Encoding") from None

"""Verdict changes in log order: in pages, or as a stream that resumes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from aiohttp import hdrs, web

from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.view.reader import Reader
from runvitals.streams.server.view.view import READ_BATCH, View
from runvitals.streams.storage.store import StoredVerdict
from runvitals.verdicts import encode_verdict

KEEP_ALIVE_S = 15

Read = Callable[[int], Awaitable[list[tuple[StoredVerdict, str]]]]


class VerdictsApi:
    def __init__(self, view: View) -> None:
        self._view = view
        self._streams: set[asyncio.Task[None]] = set()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/verdicts", self._page),
            web.get("/v1/verdicts/stream", self._stream, allow_head=False),
        ]

    async def end_streams(self, app: web.Application) -> None:
        for stream in self._streams:
            stream.cancel()

    def _reader(self, cursor: str) -> Reader:
        try:
            return Reader.at(self._view, cursor)
        except ValueError:
            raise Refusal(400, "after: expected start, now, or a cursor from an earlier answer") from None

    async def _page(self, request: web.Request) -> web.Response:
        reader = self._reader(request.query.get("after", "start"))
        found = await _filtered(reader, request)(queries.page_size(request, default=100))
        return json_answer({"verdicts": [stored.change for stored, _ in found], "next": reader.cursor})

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        reader = self._reader(request.headers.get(hdrs.LAST_EVENT_ID) or request.query.get("after", "now"))
        read = _filtered(reader, request)
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        await response.prepare(request)
        self._streams.add(request.task)
        try:
            with suppress(ConnectionError):
                await _send(reader, read, response)
        finally:
            self._streams.discard(request.task)
        return response


def _filtered(reader: Reader, request: web.Request) -> Read:
    incidents = "incidents" not in request.query or queries.is_asked(request, "incidents")
    verdicts = {name.strip() for names in request.query.getall("to", ()) for name in names.split(",")} - {""}
    if len(verdicts) > queries.MAX_CONDITIONS:
        raise Refusal(400, f"to: over the limit of {queries.MAX_CONDITIONS} verdicts")
    return partial(reader.read, names=verdicts, incidents=incidents)


async def _send(reader: Reader, read: Read, response: web.StreamResponse) -> None:
    # An id at once, so that a client cut off before the first change still misses none.
    await response.write(f"retry: 1000\nid: {reader.cursor}\n\n".encode())
    wrote_at = time.monotonic()
    while True:
        if found := await read(READ_BATCH):
            messages = ((cursor.encode(), encode_verdict(stored.change)) for stored, cursor in found)
            await response.write(b"".join(b"id: %b\ndata: %b\n\n" % message for message in messages))
        elif (quiet_s := time.monotonic() - wrote_at) < KEEP_ALIVE_S:
            with suppress(TimeoutError):
                await asyncio.wait_for(reader.wait(), KEEP_ALIVE_S - quiet_s)
            continue
        else:
            await response.write(b": still here\n\n")
        wrote_at = time.monotonic()

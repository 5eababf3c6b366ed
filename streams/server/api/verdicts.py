"""Verdict changes in log order: in pages, or as a stream that resumes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from aiohttp import hdrs, web

from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Unavailable
from runvitals.streams.server.view.reader import Reader
from runvitals.streams.server.view.view import READ_BATCH, View
from runvitals.verdicts import encode_verdict

KEEP_ALIVE_S = 15
MAX_STREAMS = 2000

PAUSE_PER_STREAM_S = 0.001
"""Waking a stream and writing to it have a cost, so with many they are served less often."""
_LOOK_EVERY_S = 5

T = TypeVar("T")


class Wanted(NamedTuple):
    names: frozenset[str]
    incidents: bool


class VerdictsApi:
    def __init__(self, view: View) -> None:
        self._view = view
        self._streams: set[asyncio.Task[None]] = set()
        self._shared: dict[object, asyncio.Task[Any]] = {}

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
        names, incidents = _wanted(request)
        found = await reader.read(queries.page_size(request, default=100), names, incidents=incidents)
        return json_answer({"verdicts": [stored.change for stored, _ in found], "next": reader.cursor})

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        reader = self._reader(request.headers.get(hdrs.LAST_EVENT_ID) or request.query.get("after", "now"))
        wanted = _wanted(request)
        if len(self._streams) >= MAX_STREAMS:
            raise Unavailable(f"over the limit of {MAX_STREAMS:,} streams")
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        await response.prepare(request)
        self._streams.add(request.task)
        try:
            with suppress(ConnectionError):
                await self._send(reader.cursor, wanted, response)
        finally:
            self._streams.discard(request.task)
        return response

    async def _send(self, cursor: str, wanted: Wanted, response: web.StreamResponse) -> None:
        # An id at once, so that a client cut off before the first change still misses none.
        await response.write(f"retry: 1000\nid: {cursor}\n\n".encode())
        wrote_at = time.monotonic()
        while True:
            messages, cursor, read_up_to = await self._once_for_all(self._read, cursor, wanted)
            if messages or time.monotonic() - wrote_at > KEEP_ALIVE_S - _LOOK_EVERY_S:
                await response.write(messages or b": still here\n\n")
                wrote_at = time.monotonic()
            if read_up_to is not None:
                await self._once_for_all(self._wait_past, read_up_to)

    def _once_for_all(self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> Awaitable[T]:
        """Streams that have caught up all stand at one cursor, so each verdict is read once for them."""
        if (key := (work, arguments)) not in self._shared:
            self._shared[key] = asyncio.create_task(work(*arguments))
            self._shared[key].add_done_callback(lambda _: self._shared.pop(key))
        return asyncio.shield(self._shared[key])

    async def _read(self, cursor: str, wanted: Wanted) -> tuple[bytes, str, int | None]:
        """Returns the messages, the next cursor and, at the end of the log, where that was."""
        reader, position = self._reader(cursor), self._view.position
        found = await reader.read(READ_BATCH, wanted.names, incidents=wanted.incidents)
        messages = (b"id: %b\ndata: %b\n\n" % (at.encode(), encode_verdict(one.change)) for one, at in found)
        return b"".join(messages), reader.cursor, position if len(found) < READ_BATCH else None

    async def _wait_past(self, position: int) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._view.wait_past(position), _LOOK_EVERY_S)
        pause_s = max(1, len(self._streams)) * PAUSE_PER_STREAM_S
        await asyncio.sleep(-time.monotonic() % pause_s)  # by the clock, so that all wake together


def _wanted(request: web.Request) -> Wanted:
    incidents = "incidents" not in request.query or queries.is_asked(request, "incidents")
    verdicts = {name.strip() for names in request.query.getall("to", ()) for name in names.split(",")} - {""}
    if len(verdicts) > queries.MAX_CONDITIONS:
        raise Refusal(400, f"to: over the limit of {queries.MAX_CONDITIONS} verdicts")
    return Wanted(frozenset(verdicts), incidents)

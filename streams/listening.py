"""What the commands that answer HTTP share: the socket, the server, and health and metrics."""

import asyncio
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler

from runvitals.errors import RunvitalsError

MAX_CONNECTIONS = 4000
FIRST_REQUEST_S = 10
NEXT_REQUEST_S = 75
"""Longer than load balancers usually keep an idle connection."""
_SPARE_FILES = 200

REQUEST_BODY = web.RequestKey("body", bytes)
"""Where the server leaves the body of a request, read and unpacked."""
Body = str | dict[str, Any]
"""A line of text, or JSON."""


def bind(host: str, port: int) -> socket.socket:
    """Call it before the slow parts of a start, so that a taken port is told at once."""
    host = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "unknown host"
        raise RunvitalsError(f"cannot listen on {host}:{port}: {cause}; see --host and --port") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Connections:
    """Closes those that send no request. At the cap, the one that has been idle longest makes room."""

    def __init__(self) -> None:
        self._idle: dict[Any, float] = {}
        """Transports, oldest first, each with when to close it."""
        self._busy = 0
        self._cap = MAX_CONNECTIONS
        if sys.platform != "win32":
            import resource

            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            wanted = MAX_CONNECTIONS + _SPARE_FILES
            files = max(soft, wanted if hard == resource.RLIM_INFINITY else min(hard, wanted))
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
            self._cap = min(self._cap, max(files - _SPARE_FILES, files // 2))

    async def accept(self, listener: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
                if len(self._idle) + self._busy >= self._cap:
                    self._close_idle()
                if self._busy >= self._cap:
                    accepted.close()
                    continue
                if len(self._idle) + self._busy >= self._cap:
                    self._close(next(iter(self._idle)))
                transport, _ = await loop.connect_accepted_socket(server, accepted)
                self._idle[transport] = time.monotonic() + FIRST_REQUEST_S
            except OSError:
                await asyncio.sleep(0.1)

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._close_idle()

    @web.middleware
    async def note(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._idle.pop(transport := request.transport, None)
        self._busy += 1
        try:
            return await handler(request)
        finally:
            self._busy -= 1
            if transport:
                self._idle[transport] = time.monotonic() + NEXT_REQUEST_S

    def _close_idle(self) -> None:
        now = time.monotonic()
        for transport, close_at in list(self._idle.items()):
            if close_at < now or (transport.is_closing() and not transport.get_write_buffer_size()):
                self._close(transport)

    def _close(self, transport: asyncio.Transport) -> None:
        del self._idle[transport]
        if not transport.is_closing() or transport.get_write_buffer_size():
            transport.abort()


@asynccontextmanager
async def serving(
    listener: socket.socket, application: web.Application, **options: Any
) -> AsyncIterator[None]:
    connections = _Connections()
    application.middlewares.insert(0, connections.note)
    runner = web.AppRunner(application, access_log=None, **options)
    await runner.setup()
    assert runner.server
    work = asyncio.gather(connections.accept(listener, runner.server), connections.sweep())
    try:
        yield
    finally:
        work.cancel()
        with suppress(asyncio.CancelledError):
            await work
        listener.close()
        await runner.cleanup()


def health_routes(
    registry: CollectorRegistry, alive: Callable[[], Body], ready: Callable[[], tuple[bool, Body]]
) -> list[web.RouteDef]:
    """/healthz, /readyz and /metrics, which gains the usual metrics of a process."""
    ProcessCollector(registry=registry)

    async def healthz(request: web.Request) -> web.Response:
        return _answer(True, alive())

    async def readyz(request: web.Request) -> web.Response:
        return _answer(*ready())

    metrics = make_aiohttp_handler(registry)
    return [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)]


def _answer(is_well: bool, body: Body) -> web.Response:
    status = 200 if is_well else 503
    if isinstance(body, str):
        return web.Response(text=f"{body}\n", status=status)
    return web.json_response(body, status=status)

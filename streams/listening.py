"""What the commands that answer HTTP share: the socket, the server, and health and metrics."""

import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler

from runvitals.errors import RunvitalsError

Body = str | dict[str, Any]
"""A line of text, or JSON."""


def bind(host: str, port: int) -> socket.socket:
    """Call it before the slow parts of a start, so that a taken port is told at once."""
    host = host.strip("[]")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "unknown host"
        raise RunvitalsError(f"cannot listen on {host}:{port}: {cause}; see --host and --port") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(
    listener: socket.socket, application: web.Application, **options: Any
) -> AsyncIterator[None]:
    runner = web.AppRunner(application, access_log=None, **options)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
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

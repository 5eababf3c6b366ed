"""/healthz, /readyz and /metrics. They share the worker's event loop, so a blocked worker looks blocked."""

import socket
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.streams.worker.metrics import families
from runvitals.streams.worker.status import StatusServer


class _Metrics(Collector):
    def __init__(self, status: StatusServer) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        return families(self._status.counts, self._status.standing())


async def serve_health(listener: socket.socket, status: StatusServer) -> None:
    registry = CollectorRegistry()
    registry.register(_Metrics(status))
    ProcessCollector(registry=registry)

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        reason = status.standing().not_ready
        return web.Response(text=f"{reason or 'ready'}\n", status=503 if reason else 200)

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()

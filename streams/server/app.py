"""Starts and stops a server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing

from aiohttp import web
from prometheus_client import CollectorRegistry

from runvitals.streams.listening import bind, url_of
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.notify.outbox_file import OUTBOX_FILE
from runvitals.streams.server.api.answers import http_log
from runvitals.streams.server.api.application import build_application
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.backends.embedded import open_embedded
from runvitals.streams.server.relay import relay
from runvitals.streams.server.settings import ServerSettings
from runvitals.streams.server.view.reader import Reader
from runvitals.verdicts import Incident, VerdictChange

__all__ = ["Server", "ServerSettings", "open_server"]

SHUTDOWN_TIMEOUT_S = 10


class Server:
    def __init__(self, url: str, backend: Backend, background_tasks: list[asyncio.Task[None]]) -> None:
        self.url = url
        self.policy_in_force = backend.policy_in_force
        self._view = backend.view
        self._duties = background_tasks

    def changes(self, *, incidents: bool = False) -> AsyncIterator[VerdictChange]:
        """Every verdict change from the moment of this call."""
        batches = Reader.at(self._view, "now").batches()
        changes = (stored.change async for batch in batches for stored in batch)
        return (change async for change in changes if incidents or not isinstance(change, Incident))

    async def run_forever(self) -> None:
        """Raises if any part fails, so that a broken server does not go on looking alive."""
        done, _ = await asyncio.wait(self._duties, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()


@asynccontextmanager
async def open_server(settings: ServerSettings) -> AsyncIterator[Server]:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(bind(settings.host, settings.port))
        backend = await stack.enter_async_context(_open_backend(settings))
        registry = CollectorRegistry()
        notifier = (
            Notifier(settings.routes, settings.data / OUTBOX_FILE, registry) if settings.routes else None
        )
        background_tasks = [*backend.background_tasks(), backend.view.keep_house(settings.retention_s)]
        if notifier:
            stack.enter_context(closing(notifier))
            background_tasks += [relay(backend.view, notifier), notifier.run()]
        tasks = [asyncio.create_task(task) for task in background_tasks]
        stack.push_async_callback(_cancel, tasks)
        application = build_application(settings, backend, notifier, registry)
        runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=SHUTDOWN_TIMEOUT_S, logger=http_log
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        yield Server(url_of(listener), backend, tasks)


def _open_backend(settings: ServerSettings) -> AbstractAsyncContextManager[Backend]:
    if settings.kafka is None:
        return open_embedded(settings.data, settings.policy)
    from runvitals.streams.server.backends.broker import open_broker  # needs the `kafka` extra

    return open_broker(settings.kafka, settings.retention_s, settings.view_events)


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

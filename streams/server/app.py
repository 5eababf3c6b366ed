"""Puts a server together, starts it and stops it."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from runvitals.digests.sealing import SECRET_VARIABLE
from runvitals.streams.analysis.document import STYLE_SHEET
from runvitals.streams.importing.otlp.handler import MAX_BODY_BYTES as MAX_TRACES_BYTES
from runvitals.streams.listening import bind, serving, url_of
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.server.api import access, answers
from runvitals.streams.server.api.actions import ActionsApi
from runvitals.streams.server.api.bodies import Bodies
from runvitals.streams.server.api.ingest import Ingest
from runvitals.streams.server.api.muting import MutingApi
from runvitals.streams.server.api.ordering import OrderingApi
from runvitals.streams.server.api.policy import PolicyApi
from runvitals.streams.server.api.reading import ReadApi
from runvitals.streams.server.api.resolving import ResolvingApi
from runvitals.streams.server.api.status import StatusApi
from runvitals.streams.server.api.verdicts import VerdictsApi
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.backends.embedded import open_embedded
from runvitals.streams.server.orders import WaitingOrders, recent_orders
from runvitals.streams.server.relay import relay
from runvitals.streams.server.settings import ServerSettings, stored_secret
from runvitals.streams.server.view.reader import Reader
from runvitals.streams.server.view.view import View
from runvitals.streams.sqlite_files import OUTBOX_FILE
from runvitals.streams.terminal import printable
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.verdicts import VerdictChange

__all__ = ["Server", "ServerSettings", "open_server"]

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_S = 10
LOOK_FOR_BLIND_S = 3
MAX_BLIND_NAMED = 200
# Stated here, because a machine's own table of types may call a script text, which no browser then runs.
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Server:
    def __init__(self, url: str, backend: Backend, tasks: list[asyncio.Task[None]]) -> None:
        self.url = url
        self.policy_in_force = backend.policy_in_force
        self._view = backend.view
        self._tasks = tasks

    def changes(self) -> AsyncIterator[VerdictChange]:
        """Every verdict change and incident from the moment of this call."""
        batches = Reader.at(self._view, "now").batches()
        return (stored.change async for batch in batches for stored in batch)

    async def run_forever(self) -> None:
        """Raises if any part fails, so that a broken server does not go on looking alive."""
        # Not `gather`, which at a stop would cancel the work that unfinished requests still wait for.
        done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()


@asynccontextmanager
async def open_server(settings: ServerSettings) -> AsyncIterator[Server]:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(bind(settings.host, settings.port))
        backend, secret = await _open_backend(settings, stack)
        registry, notifier = CollectorRegistry(), None
        work = [*backend.background_tasks(), backend.writer.keep_house(settings.retention_s)]
        work.append(_name_blind_agents(backend.view))
        if settings.routes:
            notifier = Notifier(
                replace(settings.routes, links=settings.links), settings.data / OUTBOX_FILE, registry
            )
            stack.enter_context(closing(notifier))
            work += [relay(backend.view, notifier), notifier.run()]
        orders = WaitingOrders()
        orders.add(await backend.view.in_store(recent_orders))
        backend.view.event_listeners.append(orders.add)
        application = _application(
            settings, backend, Ingest(backend, orders, secret, registry), notifier, registry
        )
        tasks = [asyncio.create_task(each) for each in work]
        stack.push_async_callback(_cancel, tasks)
        async with serving(
            listener,
            application,
            shutdown_timeout=SHUTDOWN_TIMEOUT_S,
            logger=answers.http_log,
            auto_decompress=False,
        ):
            yield Server(url_of(listener), backend, tasks)


async def _open_backend(settings: ServerSettings, stack: AsyncExitStack) -> tuple[Backend, str]:
    """With the secret that seals its digests."""
    if settings.kafka is None:
        embedded = await stack.enter_async_context(open_embedded(settings.data, settings.policy))
        return embedded, stored_secret(settings.data)
    from runvitals.streams.server.backends.broker import open_broker  # needs the `kafka` extra

    given = os.environ.get(SECRET_VARIABLE) or None
    broker = await stack.enter_async_context(
        open_broker(settings.kafka, settings.retention_s, settings.view_events, given)
    )
    return broker, broker.secret


def _application(
    settings: ServerSettings,
    backend: Backend,
    ingest: Ingest,
    notifier: Notifier | None,
    registry: CollectorRegistry,
) -> web.Application:
    bodies = Bodies({"/v1/traces": MAX_TRACES_BYTES})
    app = web.Application(middlewares=[answers.errors_as_json, access.guard(settings), bodies.read])
    view, policy = backend.view, settings.policy or DEFAULT_POLICY
    verdicts = VerdictsApi(view)
    for api in (
        ingest,
        verdicts,
        ReadApi(view, policy, settings.links),
        PolicyApi(backend, policy),
        ResolvingApi(backend),
        MutingApi(backend),
        OrderingApi(backend),
        ActionsApi(backend),
        StatusApi(backend, notifier, registry),
    ):
        app.add_routes(api.routes())
    app.add_routes(_page_routes())
    app.on_response_prepare.extend([access.add_security_headers, ingest.count_answer])
    app.on_shutdown.append(verdicts.end_streams)
    return app


def _page_routes() -> list[web.RouteDef]:
    folder = files("runvitals.streams.server") / "page"
    contents = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    contents["report.css"] = STYLE_SHEET.read_bytes()  # Trends is a report

    async def send(request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        content_type = _PAGE_TYPES.get(PurePath(name).suffix)
        if name not in contents or content_type is None:
            raise web.HTTPNotFound
        return web.Response(body=contents[name], content_type=content_type, charset="utf-8")

    return [web.get("/", send), web.get("/page/{name}", send)]


async def _name_blind_agents(view: View) -> None:
    """Each once, as a run that cannot be judged prints no alarm, and would pass for healthy."""
    named: set[str | None] = set()
    while len(named) < MAX_BLIND_NAMED:
        await asyncio.sleep(LOOK_FOR_BLIND_S)
        for blind in await view.blind_agents():
            if blind["agent"] not in named:
                named.add(blind["agent"])
                agent = printable(blind["agent"] or "an agent with no name")
                log.warning("the runs of %s cannot be judged. %s", agent, blind["advice"])


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

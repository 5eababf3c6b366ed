"""`POST /v1/events`, and the limit on ingest as a whole."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter

from runvitals.events import Event
from runvitals.streams.otlp.handler import traces_handler
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.access import INGEST_ROUTES
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.api.bodies import MAX_BODY_BYTES, TooManyLines, read_batch
from runvitals.streams.server.backends.backend import Backend, Unavailable
from runvitals.streams.server.storage.store import Store
from runvitals.verdicts import VerdictChange

MAX_EVENTS_IN_HAND = 100_000
RECALLED_EVENTS = 200
# A body above this takes long enough to parse that other requests would notice.
_LARGE_BODY_BYTES = 256 * 1024


class Ingest:
    def __init__(self, backend: Backend, registry: CollectorRegistry) -> None:
        self._backend = backend
        self._in_hand = 0
        self._events = Counter("runvitals_ingested_events", "Events stored", registry=registry)
        self._rejects = Counter("runvitals_ingest_rejects", "Lines that were no event", registry=registry)
        self._requests = Counter(
            "runvitals_ingest_requests", "Ingest requests, by HTTP status", ["status"], registry=registry
        )
        for status in (200, 400, 401, 403, 413, 503):  # a rate misses the step from no series to 1
            self._requests.labels(status)

    def routes(self) -> list[web.RouteDef]:
        is_shared = self._backend.health().mode == "broker"
        return [
            web.post("/v1/events", self._post_events),
            web.post("/v1/traces", traces_handler(self._store, self._recall if is_shared else None)),
        ]

    async def count_answer(self, request: web.Request, response: web.StreamResponse) -> None:
        if request.path in INGEST_ROUTES:
            self._requests.labels(response.status).inc()

    async def _store(self, events: Sequence[Event]) -> None:
        if self._in_hand >= MAX_EVENTS_IN_HAND:
            raise Unavailable("too many events are waiting to be stored; try again")
        self._in_hand += len(events)
        try:
            await self._backend.ingest(events)
        finally:
            self._in_hand -= len(events)
        self._events.inc(len(events))

    async def _post_events(self, request: web.Request) -> web.Response:
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
        wants_verdicts = queries.is_asked(request, "verdicts")
        body = await request.read()
        try:
            large = len(body) > _LARGE_BODY_BYTES
            batch = await asyncio.to_thread(read_batch, body) if large else read_batch(body)
        except TooManyLines as error:
            raise Refusal(413, str(error)) from None
        position = self._backend.view.position
        if batch.events:
            await self._store(batch.events)
        self._rejects.inc(batch.rejected)
        answer: dict[str, object] = {
            "accepted": len(batch.events),
            "rejected": batch.rejected,
            "errors": batch.errors,
        }
        if batch.rejected and not batch.events:
            return json_answer(answer | {"error": _why_nothing_was_valid(request, body)}, 400)
        if wants_verdicts:
            answer["verdicts"] = await self._present_verdicts(
                {each.run_id for each in batch.events}, position
            )
        return json_answer(answer)

    async def _present_verdicts(self, run_ids: set[str], known_position: int) -> list[VerdictChange]:
        """Workers say nothing of an event that changes no verdict, so the wait for them has a bound."""
        view = self._backend.view

        def positions() -> list[int]:
            runs = filter(None, map(view.index.runs.get, run_ids))
            return [one.position for run in runs for one in run.standing if one.subject is None]

        with suppress(TimeoutError):
            async with asyncio.timeout(self._backend.judging_wait_s):
                while run_ids and max(positions(), default=0) <= known_position:
                    await view.wait_past(view.position)
        wanted = positions()
        return [stored.change for stored in await view.in_store(lambda store: store.verdicts_at(wanted))]

    async def _recall(self, run_ids: Collection[str]) -> dict[str, list[Event]]:
        """A trace's earlier spans may have gone to another server."""

        def latest(store: Store, run_id: str) -> list[Event]:
            arrivals = store.arrivals_at(store.event_positions(run_id, 0, RECALLED_EVENTS))
            return [arrival.event for arrival in arrivals.values()]

        await self._backend.catch_up()
        return await self._backend.view.in_store(
            lambda store: {run_id: events for run_id in run_ids if (events := latest(store, run_id))}
        )


def _why_nothing_was_valid(request: web.Request, body: bytes) -> str:
    if request.content_type == "application/x-www-form-urlencoded" and b"}{" in body:
        return "the events are not on lines of their own; curl's -d drops line ends, so use --data-binary"
    return "no line was a valid event"

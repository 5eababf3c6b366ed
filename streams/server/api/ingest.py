"""Takes events and spans in, and seals their digests."""

import asyncio
import codecs
import io
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec
import orjson
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter

from runvitals.digests.sealing import Sealer
from runvitals.events import Event
from runvitals.streams.importing.otlp.handler import traces_handler
from runvitals.streams.listening import REQUEST_BODY
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.access import INGEST_ROUTES, caller_of, vouch_for
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend, Unavailable
from runvitals.streams.server.orders import WaitingOrders
from runvitals.streams.storage.runs import listed_runs
from runvitals.streams.storage.store import Store, StoredVerdict
from runvitals.times import LATEST_TIME
from runvitals.verdicts import VerdictChange
from runvitals.wire import MAX_EVENT_BYTES, InvalidEvent, decode_event, encode_event

MAX_LINES = 50_000
MAX_REPORTED_ERRORS = 100
MAX_EVENTS_IN_HAND = 100_000
RECALLED_EVENTS = 200
# A body above this takes long enough to parse that other requests would notice.
_LARGE_BODY_BYTES = 256 * 1024
_INDENTED_ARRAY = re.compile(rb"\s*\[\r?\n")


class BadLine(msgspec.Struct):
    line: int
    field: str | None
    problem: str


class Batch(msgspec.Struct):
    events: list[Event] = []
    rejected: int = 0
    errors: list[BadLine] = []


class Ingest:
    def __init__(
        self, backend: Backend, orders: WaitingOrders, secret: str, registry: CollectorRegistry
    ) -> None:
        self._backend, self._orders = backend, orders
        self._seal = Sealer(secret).seal
        self._in_hand = 0
        self._events = Counter("runvitals_ingested_events", "Events stored", registry=registry)
        self._rejects = Counter("runvitals_ingest_rejects", "Lines that were no event", registry=registry)
        self._requests = Counter(
            "runvitals_ingest_requests", "Ingest requests, by HTTP status", ["status"], registry=registry
        )
        for status in (200, 400, 401, 403, 413, 503):  # a rate misses the step from no series to 1
            self._requests.labels(status)

    def routes(self) -> list[web.RouteDef]:
        recall = self._recall if self._backend.health().mode == "broker" else None
        return [
            web.post("/v1/events", self._post_events),
            web.post(
                "/v1/traces", traces_handler(self._store_spans, recall, self._backend.view.ignored_spans)
            ),
        ]

    async def count_answer(self, request: web.Request, response: web.StreamResponse) -> None:
        if request.path in INGEST_ROUTES:
            self._requests.labels(response.status).inc()

    async def _store_spans(self, events: Sequence[Event]) -> None:
        await self._store([self._seal(event) for event in events])

    async def _store(self, events: Sequence[Event]) -> None:
        if self._in_hand >= MAX_EVENTS_IN_HAND:
            raise Unavailable("too many events are waiting to be stored; try again")
        self._in_hand += len(events)
        try:
            await self._backend.ingest(await self._backend.view.unknown(events))
        finally:
            self._in_hand -= len(events)
        self._events.inc(len(events))

    async def _post_events(self, request: web.Request) -> web.Response:
        wants_verdicts = queries.is_asked(request, "verdicts")
        body = request[REQUEST_BODY]
        caller = caller_of(request)
        read = partial(read_batch, body, lambda event: self._seal(vouch_for(event, caller)))
        batch = await asyncio.to_thread(read) if len(body) > _LARGE_BODY_BYTES else read()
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
        if orders := self._orders.for_runs_of(batch.events):
            answer["orders"] = orders
        return json_answer(answer)

    async def _present_verdicts(self, run_ids: set[str], known_position: int) -> list[VerdictChange]:
        """Workers say nothing of an event that changes no verdict, so the wait for them has a bound."""
        view = self._backend.view

        def present(store: Store) -> list[StoredVerdict]:
            runs = listed_runs(store, run_ids)
            return store.verdicts_at(
                [one.position for run in runs for one in run.standing if not one.subject]
            )

        seen, found = view.position, await view.in_store(present)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._backend.judging_wait_s):
                while run_ids and all(stored.position <= known_position for stored in found):
                    await view.wait_past(seen)
                    seen, found = view.position, await view.in_store(present)
        return [stored.change for stored in found]

    async def _recall(self, run_ids: Collection[str]) -> dict[str, list[Event]]:
        """A trace's earlier spans may have gone to another server."""

        def latest(store: Store, run_id: str) -> list[Event]:
            arrivals = store.arrivals_at(store.event_positions(run_id, 0, RECALLED_EVENTS))
            return [arrival.event for arrival in arrivals.values()]

        await self._backend.catch_up()
        return await self._backend.view.in_store(
            lambda store: {run_id: events for run_id in run_ids if (events := latest(store, run_id))}
        )


def read_batch(body: bytes, admit: Callable[[Event], Event]) -> Batch:
    """NDJSON, or one JSON array or indented object, whose members then count as its lines."""
    body = body.removeprefix(codecs.BOM_UTF8)
    members = _document_members(body)
    if members is None and _INDENTED_ARRAY.match(body):
        return Batch(rejected=1, errors=[_syntax_error(body)])
    lines = list(islice(io.BytesIO(body) if members is None else members, MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise Refusal(413, f"the body is over the limit of {MAX_LINES:,} lines; send it in parts")
    batch = Batch()
    for number, line in enumerate(lines, start=1):
        if line.isspace():
            continue
        try:
            batch.events.append(_read_line(line.rstrip(b"\r\n"), admit))
        except InvalidEvent as error:
            batch.rejected += 1
            if batch.rejected <= MAX_REPORTED_ERRORS:
                batch.errors.append(BadLine(number, error.field, error.problem))
    return batch


def _read_line(line: bytes, admit: Callable[[Event], Event]) -> Event:
    event = admit(decode_event(line))
    if len(line) > MAX_EVENT_BYTES // 2:
        # It may grow as we write it, and what we acknowledge must be fit for the workers and for replay.
        decode_event(encode_event(event, observed_at=LATEST_TIME - 0.001))
    return event


def _syntax_error(document: bytes) -> BadLine:
    """Read line by line, a broken array would give a misleading error for each member."""
    try:
        orjson.loads(document)
    except orjson.JSONDecodeError as error:
        return BadLine(error.lineno, None, f"the array is not JSON: {error.msg}")
    return BadLine(1, None, "the array is nested too deeply")


def _document_members(body: bytes) -> list[bytes] | None:
    try:
        if body.lstrip().startswith(b"["):
            members = msgspec.json.decode(body, type=list[msgspec.Raw])
        else:
            members = [msgspec.json.decode(body, type=msgspec.Raw)]
    except (msgspec.DecodeError, RecursionError):
        return None
    return [bytes(member) for member in members[: MAX_LINES + 1]]


def _why_nothing_was_valid(request: web.Request, body: bytes) -> str:
    if request.content_type == "application/x-www-form-urlencoded" and b"}{" in body:
        return "the events are not on lines of their own; curl's -d drops line ends, so use --data-binary"
    return "no line was a valid event"

"""Trends, as figures and as the page shows them, and the counters behind a dashboard."""

import asyncio
import time
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from runvitals.errors import RunvitalsError
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.view.state import saved_run
from runvitals.streams.server.view.view import View
from runvitals.streams.trends.figures import Trends
from runvitals.streams.trends.layout import as_lists, lay_out
from runvitals.streams.trends.question import Question, span_of
from runvitals.streams.trends.summing import sum_up
from runvitals.times import parse_time

MAX_PARAMETERS = 32
MAX_OPEN_LOOPS = 500
_SINGLE, _REPEATED = ("last", "since", "until", "agent"), ("label", "compare")


class TrendsApi(Collector):
    def __init__(self, view: View, registry: CollectorRegistry) -> None:
        self._view = view
        self._trends = view.trends
        self._one_at_a_time = asyncio.Lock()
        registry.register(self)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/trends", self._figures), web.get("/v1/trends/page", self._page)]

    async def _figures(self, request: web.Request) -> web.Response:
        return json_answer(await self._sum_up(request))

    async def _page(self, request: web.Request) -> web.Response:
        trends = await self._sum_up(request)
        body = as_lists(lay_out(trends, lambda figure: f"?{figure.query}"))
        return json_answer(
            {"since": trends.since, "until": trends.until, "comparable": trends.comparable, "body": body}
        )

    async def _sum_up(self, request: web.Request) -> Trends:
        """On a thread, so that ingest goes on meanwhile."""
        try:
            question = _question(request)
        except RunvitalsError as error:
            raise Refusal(400, str(error)) from None
        ledger = self._trends.ledger
        async with self._one_at_a_time:
            if looping := ledger.still_looping()[:MAX_OPEN_LOOPS]:
                states = await self._view.in_store(lambda store: [saved_run(store, one) for one in looping])
                for state in states:
                    ledger.note_state(state)
            return await asyncio.to_thread(sum_up, list(ledger.runs.values()), question, ledger.whole_since)

    def collect(self) -> Iterator[Metric]:
        verdicts = CounterMetricFamily(
            "runvitals_verdicts", "Verdict changes", labels=["check", "verdict", "severity"]
        )
        for key, count in self._trends.verdicts.items():
            verdicts.add_metric(key, count)
        yield verdicts
        tokens = CounterMetricFamily("runvitals_tokens", "Tokens that events report", labels=["agent"])
        for agent, count in self._trends.tokens.items():
            tokens.add_metric([agent], count)
        yield tokens


def _question(request: web.Request) -> Question:
    query = request.query
    if len(query) > MAX_PARAMETERS:
        raise RunvitalsError(f"over the limit of {MAX_PARAMETERS} parameters")
    for name in query:
        if name not in (*_SINGLE, *_REPEATED):
            raise RunvitalsError(f"{name}: unknown; expected one of {', '.join((*_SINGLE, *_REPEATED))}")
        if name in _SINGLE and len(query.getall(name)) > 1:
            raise RunvitalsError(f"{name}: given more than once")
    now = round(time.time(), 3)
    since, until = span_of(query.get("last"), _time(request, "since"), _time(request, "until"), now)
    labels, compare = (tuple(query.getall(name, ())) for name in _REPEATED)
    return Question(
        since, max(now, since or 0) if until is None else until, query.get("agent"), labels, compare
    )


def _time(request: web.Request, name: str) -> float | None:
    try:
        return parse_time(request.query[name]) if name in request.query else None
    except ValueError as error:
        raise RunvitalsError(f"{name}: {error}") from None

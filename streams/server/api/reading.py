"""The routes that read the store's tables: runs, incidents and trends."""

import time
from collections.abc import Callable
from typing import Any

from aiohttp import web
from msgspec import Raw

from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.document import as_lists
from runvitals.streams.analysis.trends.figures import Trends
from runvitals.streams.analysis.trends.layout import lay_out
from runvitals.streams.analysis.trends.question import Question, span_of
from runvitals.streams.analysis.trends.summing import sum_up
from runvitals.streams.links import Templates
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.view.detail import Before, RunDetails
from runvitals.streams.server.view.view import View
from runvitals.streams.storage import incidents, runs
from runvitals.streams.storage.runs import RunFilter
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import GROUPS, RunSummary
from runvitals.tables.policy import Policy

FILTER_VALUES = 200
INCIDENTS_ABOVE_THE_LIST = 20
RUNS_OF_A_LISTED_INCIDENT = 5
RUNS_OF_AN_INCIDENT = 500
CHANGES_OF_AN_INCIDENT = 100

_OF_TRENDS_SINGLE, _OF_TRENDS_REPEATED = ("last", "since", "until", "agent"), ("label", "compare")

Described = dict[str, Any]


class ReadApi:
    def __init__(self, view: View, policy: Policy, links: Templates) -> None:
        self._view, self._links = view, links
        self._details = RunDetails(view, policy, links)
        self._rows: dict[bytes, Raw] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/runs", self._runs),
            web.get("/v1/run-ids", self._run_ids),
            web.get("/v1/filters", self._filters),
            # In the query, as a run id may be any text, `..` included.
            web.get("/v1/run", self._run),
            web.get("/v1/blind", self._blind),
            web.get("/v1/incidents", self._incidents),
            web.get("/v1/incident", self._incident),
            web.get("/v1/trends", self._trends),
            web.get("/v1/trends/page", self._trends_page),
        ]

    async def _answer(self, read: Callable[[Store], Described]) -> web.Response:
        return json_answer(await self._view.query(lambda store: read(store) | {"as_of": store.as_of()}))

    async def _runs(self, request: web.Request) -> web.Response:
        wanted, with_incidents = _filter(request), queries.is_asked(request, "incidents")
        after = queries.decode_place(request.query["after"]) if "after" in request.query else None
        limit = queries.page_size(request, default=50)

        def read(store: Store) -> Described:
            above, folded = _incidents_above(store, wanted, self._links) if with_incidents else ({}, {})
            page = runs.page_of_runs(store, wanted, limit, after, folded.keys())
            return above | {
                "runs": runs.rows_of(store, page, self._rows),
                "total": sum(page.counts[group] for group in wanted.groups) - len(folded),
                "counts": page.counts,
                "next": page.next_after and queries.encode_place(page.next_after),
            }

        return await self._answer(read)

    async def _run_ids(self, request: web.Request) -> web.Response:
        """So that an action on all that match applies to what the person chose, and to no later run."""
        wanted, with_incidents = _filter(request), queries.is_asked(request, "incidents")
        alarmed = wanted._replace(groups=tuple(set(wanted.groups) - {"running", "ended"}))

        def read(store: Store) -> Described:
            folded = _incidents_above(store, wanted, self._links)[1] if with_incidents else {}
            return {
                "runs": [run.run_id for run in runs.select_runs(store, alarmed) if run.run_id not in folded]
            }

        return await self._answer(read)

    async def _filters(self, request: web.Request) -> web.Response:
        limit, text = queries.page_size(request, FILTER_VALUES), request.query.get("q", "").strip().casefold()
        return json_answer(await self._view.query(lambda store: runs.commonest_values(store, limit, text)))

    async def _run(self, request: web.Request) -> web.Response:
        before = Before(*(queries.position(request, name) for name in ("steps_before", "changes_before")))
        detail = await self._details.describe(_id(request), before)
        if detail is None:
            raise Refusal(404, "no run has this id, or its history is past retention")
        return json_answer(detail)

    async def _blind(self, request: web.Request) -> web.Response:
        return json_answer({"agents": await self._view.blind_agents()})

    async def _incidents(self, request: web.Request) -> web.Response:
        state = queries.choice(request, "state", ("open", "closed", "all")) or "open"
        limit = queries.page_size(request, default=100)

        def read(store: Store) -> Described:
            found = [] if state == "closed" else incidents.open_episodes(store)
            total = len(found)
            if state != "open":
                found += incidents.closed_episodes(store, limit)
                total += incidents.count_episodes(store, ("closed",)).total()
            shown = [
                incidents.describe_episode(store, one, RUNS_OF_A_LISTED_INCIDENT, self._links)
                for one in found[:limit]
            ]
            return {"incidents": shown, "total": total, "off": self._view.incidents_off}

        return await self._answer(read)

    async def _incident(self, request: web.Request) -> web.Response:
        key = queries.incident_key(_id(request))

        def read(store: Store) -> Described:
            episode = incidents.find_episode(store, key, request.query.get("episode"))
            if episode is None:
                raise Refusal(
                    404, self._view.incidents_off or "no incident has this id, or it is past retention"
                )
            history = store.latest_incidents(*key, episode.position, CHANGES_OF_AN_INCIDENT)
            first = next((stored.position for stored in history if stored.change.id == episode.id), 0)
            changes = [stored.change for stored in history if stored.position >= first]
            return incidents.describe_episode(store, episode, RUNS_OF_AN_INCIDENT, self._links) | {
                "changes": changes
            }

        return await self._answer(read)

    async def _trends(self, request: web.Request) -> web.Response:
        return json_answer(await self._sum_up(request))

    async def _trends_page(self, request: web.Request) -> web.Response:
        trends = await self._sum_up(request)
        body = as_lists(lay_out(trends, lambda figure: f"?{figure.query}"))
        return json_answer(
            {"since": trends.since, "until": trends.until, "comparable": trends.comparable, "body": body}
        )

    async def _sum_up(self, request: web.Request) -> Trends:
        try:
            question = _question(request)
        except RunvitalsError as error:
            raise Refusal(400, str(error)) from None
        return await self._view.query(lambda store: sum_up(store, question, self._view.whole_since))


def _id(request: web.Request) -> str:
    if "id" not in request.query:
        raise Refusal(400, "id: missing")
    return request.query["id"]


def _filter(request: web.Request) -> RunFilter:
    pairs = request.query.items()
    return queries.run_filter(pair for pair in pairs if pair[0] not in ("limit", "after", "incidents"))


def _incidents_above(
    store: Store, wanted: RunFilter, links: Templates
) -> tuple[Described, dict[str, RunSummary]]:
    """With the runs that need no row, as one of them explains all their alarms. A search folds none away."""
    found = incidents.matching_episodes(store, wanted)
    shown = found[:INCIDENTS_ABOVE_THE_LIST]
    folded = {
        run.run_id: run
        for episode in ([] if wanted.narrows else shown)
        for run in incidents.members(store, episode)
        if all(map(episode.explains, run.alarms))
    }
    return {
        "incidents": [
            incidents.describe_episode(store, one, RUNS_OF_A_LISTED_INCIDENT, links) for one in shown
        ],
        "incident_counts": {
            state: sum(one.state == state for one in found) for state in incidents.OPEN_STATES
        },
        "folded": {group: sum(run.group == group for run in folded.values()) for group in GROUPS},
    }, folded


def _question(request: web.Request) -> Question:
    query, known = request.query, (*_OF_TRENDS_SINGLE, *_OF_TRENDS_REPEATED)
    if len(query) > queries.MAX_CONDITIONS:
        raise Refusal(400, f"over the limit of {queries.MAX_CONDITIONS} parameters")
    for name in query:
        if name not in known:
            raise Refusal(400, f"{name}: unknown; expected one of {', '.join(known)}")
        if name in _OF_TRENDS_SINGLE and len(query.getall(name)) > 1:
            raise Refusal(400, f"{name}: given more than once")
    now = round(time.time(), 3)
    given = (queries.read_time(name, query[name]) if name in query else None for name in ("since", "until"))
    since, until = span_of(query.get("last"), next(given), next(given), now)
    labels, compare = (tuple(query.getall(name, ())) for name in _OF_TRENDS_REPEATED)
    return Question(
        since, max(now, since or 0) if until is None else until, query.get("agent"), labels, compare
    )

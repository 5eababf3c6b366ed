"""Reading runs: the list, the filters' values, and one run."""

from typing import Any

from aiohttp import web

from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.api.incidents import LISTED_RUNS
from runvitals.streams.server.view.detail import Before, RunDetails
from runvitals.streams.server.view.index import FILTERS, RunFilter
from runvitals.streams.server.view.summary import GROUPS
from runvitals.streams.server.view.view import View
from runvitals.tables.policy import Policy

FILTER_VALUES = 200
MAX_INCIDENTS = 20


class RunsApi:
    def __init__(self, view: View, policy: Policy) -> None:
        self._view = view
        self._details = RunDetails(view, policy)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/runs", self._list),
            web.get("/v1/run-ids", self._ids),
            web.get("/v1/filters", self._filters),
            # In the query, as a run id may be any text, `..` included.
            web.get("/v1/run", self._one),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        index = self._view.index
        wanted = self._filter(request)
        after = queries.decode_place(request.query["after"]) if "after" in request.query else None
        incidents, folded = self._incidents(request, wanted)
        page = index.page(wanted, queries.page_size(request, default=50), after, folded)
        return json_answer(
            {
                "runs": [index.describe(run) for run in page.runs],
                "total": sum(page.counts[group] for group in wanted.groups) - len(folded),
                "counts": page.counts,
                "next": page.next_after and queries.encode_place(page.next_after),
                "as_of": index.as_of,
                **incidents,
            }
        )

    async def _ids(self, request: web.Request) -> web.Response:
        """So that an action on all that match applies to what the person chose, and to no later run."""
        index, wanted = self._view.index, self._filter(request)
        _, folded = self._incidents(request, wanted)
        run_ids = [run.run_id for run in index.select(wanted) if run.needs_attention]
        return json_answer({"runs": [one for one in run_ids if one not in folded], "as_of": index.as_of})

    def _filter(self, request: web.Request) -> RunFilter:
        pairs = (pair for pair in request.query.items() if pair[0] not in ("limit", "after", "incidents"))
        return queries.run_filter(pairs, self._view)

    def _incidents(self, request: web.Request, wanted: RunFilter) -> tuple[dict[str, Any], set[str]]:
        """With the runs that are folded under them. A search leaves each run that it finds in sight."""
        if not queries.is_asked(request, "incidents"):
            return {}, set()
        incidents = self._view.incidents
        found = incidents.matching(wanted)
        shown = found[:MAX_INCIDENTS]
        folded = {} if wanted.narrows else {run.run_id: run for one in shown for run in incidents.folded(one)}
        return {
            "incidents": [incidents.describe(incident, LISTED_RUNS) for incident in shown],
            "incident_counts": incidents.counts(found),
            "folded": {group: sum(run.group == group for run in folded.values()) for group in GROUPS},
        }, set(folded)

    async def _filters(self, request: web.Request) -> web.Response:
        limit, text = queries.page_size(request, FILTER_VALUES), request.query.get("q", "").strip().casefold()
        return json_answer(
            {
                name: [
                    {"value": value, "runs": runs}
                    for value, runs in self._view.index.commonest(name, limit, text)
                ]
                for name in FILTERS
                if name not in ("parent", "chain", "blamed")
            }
        )

    async def _one(self, request: web.Request) -> web.Response:
        if "id" not in request.query:
            raise Refusal(400, "id: missing")
        before = Before(
            queries.position(request, "steps_before"), queries.position(request, "changes_before")
        )
        detail = await self._details.describe(request.query["id"], before)
        if detail is None:
            raise Refusal(404, "no run has this id, or its history is past retention")
        return json_answer(detail)

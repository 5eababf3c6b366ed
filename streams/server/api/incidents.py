"""Reading incidents: the list, and one incident."""

from aiohttp import web

from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.view.view import View

LISTED_RUNS = 5
MAX_RUNS = 200
MAX_CHANGES = 100


class IncidentsApi:
    def __init__(self, view: View) -> None:
        self._view = view

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/incidents", self._list), web.get("/v1/incident", self._one)]

    async def _list(self, request: web.Request) -> web.Response:
        incidents = self._view.incidents
        state = queries.choice(request, "state", ("open", "closed", "all")) or "open"
        found = [] if state == "closed" else incidents.worst_first()
        if state != "open":
            found += reversed(incidents.closed.values())
        shown = found[: queries.page_size(request, default=100)]
        return json_answer(
            {
                "incidents": [incidents.describe(incident, LISTED_RUNS) for incident in shown],
                "total": len(found),
                "off": incidents.are_off,
                "as_of": self._view.index.as_of,
            }
        )

    async def _one(self, request: web.Request) -> web.Response:
        if "id" not in request.query:
            raise Refusal(400, "id: missing")
        view, key = self._view, queries.incident_key(request.query["id"])
        history = await view.in_store(lambda store: store.latest_incidents(*key, MAX_CHANGES))
        incident = view.incidents.get(key)
        if incident is None:
            raise Refusal(404, view.incidents.are_off or "no incident has this id, or it is past retention")
        changes = [stored.change for stored in history]
        return json_answer(
            view.incidents.describe(incident, MAX_RUNS) | {"changes": changes, "as_of": view.index.as_of}
        )

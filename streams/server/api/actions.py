"""What a person's actions share: whose they are, what they apply to, and the record that each leaves."""

import math
import time
import uuid
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web

from runvitals.events import Key
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.access import caller_of
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.view.view import View
from runvitals.streams.storage.actions import RECORDED, Kind, PersonsAction, page_of_actions
from runvitals.streams.storage.incidents import Episode, IncidentKey, find_episode
from runvitals.streams.storage.runs import listed_runs, select_runs
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import RunSummary

NAMES_IN_A_RECORD = 100


class Selection(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What an action applies to."""

    by: Key | None = None
    runs: list[str] | None = None
    filter: dict[str, str | Annotated[list[str], msgspec.Meta(min_length=1)]] | None = None
    incidents: list[str] | None = None

    def refuse_beside(self, name: str) -> None:
        if (self.runs, self.filter, self.incidents) != (None, None, None):
            raise Refusal(400, f"`{name}` goes with no `runs`, `filter` or `incidents`")

    def incident_keys(self) -> list[IncidentKey]:
        if self.runs is not None or self.filter is not None:
            raise Refusal(400, "`incidents` goes with no `runs` or `filter`")
        return [queries.incident_key(name) for name in dict.fromkeys(self.incidents or ())]

    async def episodes(self, view: View) -> list[Episode]:
        keys = self.incident_keys()
        return await view.query(lambda store: [one for key in keys if (one := find_episode(store, key))])

    async def listed_runs(self, view: View) -> list[RunSummary]:
        if self.runs is not None and self.filter is None:
            return await view.query(partial(listed_runs, run_ids=self.runs))
        if self.filter is not None and self.runs is None:
            pairs = (
                (name, value)
                for name, values in self.filter.items()
                for value in ([values] if isinstance(values, str) else values)
            )
            return await view.query(partial(select_runs, wanted=queries.run_filter(pairs)))
        raise Refusal(400, "give either `runs` or `filter`, or else `incidents`")


class Acting:
    """The routes of one kind of action."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._view = backend.view

    async def _record(
        self, by: str, kind: Kind, runs: Iterable[str] = (), incidents: Iterable[str] = (), **details: Any
    ) -> None:
        """Before the action itself, so that none can go unrecorded."""
        runs, incidents = list(dict.fromkeys(runs)), list(dict.fromkeys(incidents))
        details, now = {name: value for name, value in details.items() if value}, time.time()
        parts = range(0, max(len(runs), len(incidents), 1), NAMES_IN_A_RECORD)
        await self._backend.record(
            [
                PersonsAction(
                    id=uuid.uuid4().hex,
                    at=now,
                    by=by,
                    kind=kind,
                    runs=runs[first : first + NAMES_IN_A_RECORD],
                    incidents=incidents[first : first + NAMES_IN_A_RECORD],
                    details=details,
                )
                for first in parts
            ]
        )


class ActionsApi(Acting):
    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/actions", self._list_actions), web.get("/v1/me", self._show_caller)]

    async def _list_actions(self, request: web.Request) -> web.Response:
        limit, before = queries.page_size(request, default=100), queries.position(request, "before")
        skip, of = 0 if before == math.inf else int(before), map(request.query.get, ("run", "incident"))
        found = await self._view.query(lambda store: page_of_actions(store, limit + 1, skip, *of))
        return json_answer({"actions": found[:limit], "next": skip + limit if found[limit:] else None})

    async def _show_caller(self, request: web.Request) -> web.Response:
        return json_answer(caller_of(request)._asdict())


def author_of(request: web.Request, claimed: str | None) -> str:
    """Only a caller whom the server does not know by name may say who they are."""
    if by := caller_of(request).name or claimed:
        return by
    raise Refusal(400, "`by` is needed, as this token has no name")


def new_id() -> str:
    return RECORDED + uuid.uuid4().hex


def clock_of(store: Store, run_id: str) -> float:
    """What the run's own clock reads now. Dated by ours, an event would set off an old run's timers."""
    now, last = time.time(), store.last_arrival(run_id)
    if last is None:
        return now
    return last.event.ts and now - max(0, last.observed_at - last.event.ts)

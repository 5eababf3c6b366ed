"""Muting runs, incidents and whatever matches, and the list of mutes."""

import time
from typing import Annotated

import msgspec
from aiohttp import web

from runvitals.events import Key, Name
from runvitals.streams.records.mutes import Mute
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.api.selection import Selection
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.view.mutes import describe_mute

MAX_MUTE_S = 30 * 86400
MAX_STANDING_MUTES = 1000


class Conditions(msgspec.Struct, forbid_unknown_fields=True):
    agent: Key | None = None
    tool: Key | None = None
    verdict: Key | None = None
    labels: Annotated[dict[Key, Name], msgspec.Meta(max_length=32)] = {}


class MuteRequest(Selection, kw_only=True):
    for_s: Annotated[float, msgspec.Meta(ge=0, le=MAX_MUTE_S)]
    matching: Conditions | None = None


class MutesApi:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._view = backend.view

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/mutes", self._mute), web.get("/v1/mutes", self._list)]

    async def _list(self, request: web.Request) -> web.Response:
        mutes = self._view.index.mutes
        shown = list(mutes)[: queries.page_size(request, default=queries.MAX_PAGE)]
        described = [describe_mute(one) | ({"run_id": one.run_id} if one.run_id else {}) for one in shown]
        return json_answer({"mutes": described, "total": len(mutes)})

    async def _mute(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, MuteRequest)
        now, in_force = time.time(), self._view.index.mutes
        until = now + asked.for_s if asked.for_s else 0
        if asked.matching is not None:
            if (asked.runs, asked.filter, asked.incidents) != (None, None, None):
                raise Refusal(400, "`matching` goes with no `runs`, `filter` or `incidents`")
            kind, covered = "standing", [msgspec.structs.asdict(asked.matching)]
        elif asked.incidents is not None:
            keys = [key for key in asked.incident_keys() if not until or key in self._view.incidents.open]
            kind, covered = "incidents", [{"check": check, "group": group} for check, group in keys]
        else:
            run_ids = [run.run_id for run in asked.listed_runs(self._view)]
            if not until:  # a mute may outlast its run's place in the list
                run_ids = list({*run_ids, *(one for one in asked.runs or () if one in in_force.of_runs)})
            await self._backend.mute(
                [Mute(run_id=one, until=until, since=now, by=asked.by) for one in run_ids]
            )
            return json_answer({"runs": len(run_ids)})
        try:
            mutes = [Mute(until=until, since=now, by=asked.by, **one) for one in covered]
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        if until and len({*in_force.standing, *(mute.key for mute in mutes)}) > MAX_STANDING_MUTES:
            raise Refusal(400, f"over the limit of {MAX_STANDING_MUTES:,} standing mutes; end some first")
        await self._backend.mute(mutes)
        return json_answer({kind: len(mutes)})

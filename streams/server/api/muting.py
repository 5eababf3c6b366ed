"""Lists, begins and ends mutes."""

import time
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web

from runvitals.events import Key, Name
from runvitals.streams.log.mutes import Mute
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.actions import Acting, Selection, author_of
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.storage.actions import Kind
from runvitals.streams.storage.incidents import mutes_reach
from runvitals.streams.storage.runs import describe_mute
from runvitals.streams.storage.store import Store
from runvitals.times import format_time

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
    ids: list[str] | None = None


class MutingApi(Acting):
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/mutes", self._mute), web.get("/v1/mutes", self._list_mutes)]

    async def _list_mutes(self, request: web.Request) -> web.Response:
        mutes = await self._view.query(Store.mutes)
        shown = mutes[: queries.page_size(request, default=queries.MAX_PAGE)]
        described = [describe_mute(one) | ({"run_id": one.run_id} if one.run_id else {}) for one in shown]
        return json_answer({"mutes": described, "total": len(mutes)})

    async def _mute(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, MuteRequest)
        by, in_force = author_of(request, asked.by), await self._view.query(Store.mutes)
        if asked.ids is not None:
            asked.refuse_beside("ids")
            if asked.for_s or asked.matching:
                raise Refusal(400, "`ids` goes with a `for_s` of 0, and no `matching`")
            ids = set(asked.ids)
            return json_answer({"ended": await self._unmute(by, [one for one in in_force if one.key in ids])})
        kind, mutes = await self._mutes_of(asked, by, in_force)
        if not asked.for_s:
            targets = {mute.target for mute in mutes}
            ended = await self._unmute(by, [one for one in in_force if one.target in targets])
            return json_answer({kind: len(mutes), "ended": ended})
        if len({mute.key for mute in (*in_force, *mutes) if not mute.run_id}) > MAX_STANDING_MUTES:
            raise Refusal(400, f"over the limit of {MAX_STANDING_MUTES:,} standing mutes; end some first")
        answer: dict[str, object] = {kind: len(mutes)}
        if asked.matching:
            runs, incidents = await self._view.query(partial(mutes_reach, mute=mutes[0]))
            answer["covers"] = {"runs": runs, "incidents": incidents}
        if mutes:
            await self._record_mutes(by, "mute", mutes, until=format_time(round(mutes[0].until, 3)))
            await self._backend.mute(mutes)
        return json_answer(answer)

    async def _mutes_of(self, asked: MuteRequest, by: str, in_force: list[Mute]) -> tuple[str, list[Mute]]:
        """With the name under which the answer counts them."""
        if asked.matching is not None:
            asked.refuse_beside("matching")
            kind, covered = "standing", [msgspec.structs.asdict(asked.matching)]
        elif asked.incidents is not None:
            keys = asked.incident_keys()
            if asked.for_s:
                keys = [one.key for one in await asked.episodes(self._view) if one.state != "closed"]
            kind, covered = "incidents", [{"check": check, "group": group} for check, group in keys]
        else:
            run_ids = {run.run_id for run in await asked.listed_runs(self._view)}
            if not asked.for_s:  # a mute may outlast its run's place in the list
                run_ids |= {mute.run_id for mute in in_force if mute.run_id} & {*(asked.runs or ())}
            kind, covered = "runs", [{"run_id": run_id} for run_id in sorted(run_ids)]
        now = time.time()
        try:
            return kind, [Mute(until=now + asked.for_s, since=now, by=by, **one) for one in covered]
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    async def _unmute(self, by: str, mutes: list[Mute]) -> int:
        if mutes:
            await self._record_mutes(
                by, "unmute", mutes, whose=sorted({mute.by or "" for mute in mutes})[:100]
            )
            await self._backend.mute([msgspec.structs.replace(mute, until=0) for mute in mutes])
        return len(mutes)

    async def _record_mutes(self, by: str, kind: Kind, mutes: list[Mute], **details: Any) -> None:
        runs = [mute.run_id for mute in mutes if mute.run_id]
        incidents = [f"{mute.check}:{mute.group}" for mute in mutes if mute.group]
        if runs or incidents:
            await self._record(by, kind, runs, incidents, **details)
        for mute in {mute.target: mute for mute in mutes if not (mute.run_id or mute.group)}.values():
            await self._record(by, kind, covers=mute.conditions, **details)

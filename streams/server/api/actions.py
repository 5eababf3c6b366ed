"""What a person does from the page: resolve verdicts and mute runs, one or many at a time."""

import math
import time
import uuid
from typing import Annotated

import msgspec
from aiohttp import web

from runvitals.events import Check, Key, Resolution
from runvitals.streams.records import Arrival
from runvitals.streams.records.mutes import Mute
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.view.summary import RunSummary

MAX_MUTE_S = 30 * 86400


class Selection(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    by: Key
    runs: list[str] | None = None
    filter: dict[str, str | Annotated[list[str], msgspec.Meta(min_length=1)]] | None = None


class ResolveRequest(Selection, kw_only=True):
    check: Check | None = None
    subject: str | None = None
    as_of: float = math.inf
    """From the answer that the person was looking at. Verdicts that came later stay open."""


class MuteRequest(Selection, kw_only=True):
    for_s: Annotated[float, msgspec.Meta(ge=0, le=MAX_MUTE_S)]


class ActionsApi:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/resolutions", self._resolve), web.post("/v1/mutes", self._mute)]

    async def _resolve(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, ResolveRequest)
        targets = [
            (run.run_id, standing)
            for run in self._selected(asked)
            for standing in run.standing
            if standing.needs_attention
            and standing.observed_at <= asked.as_of
            and asked.check in (None, standing.check)
            and asked.subject in (None, standing.subject)
        ]
        run_ids = {run_id for run_id, _ in targets}
        clocks = await self._backend.view.in_store(
            lambda store: {run_id: _clock_of(store.last_arrival(run_id)) for run_id in run_ids}
        )
        await self._backend.ingest(
            [
                Resolution(
                    run_id=run_id,
                    ts=clocks[run_id],
                    id=uuid.uuid4().hex,
                    check=standing.check,
                    subject=standing.subject,
                    by=asked.by,
                )
                for run_id, standing in targets
            ]
        )
        return json_answer({"runs": len(run_ids), "verdicts": len(targets)})

    async def _mute(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, MuteRequest)
        until = time.time() + asked.for_s if asked.for_s else 0
        mutes = [Mute(run_id=run.run_id, until=until, by=asked.by) for run in self._selected(asked)]
        await self._backend.mute(mutes)
        return json_answer({"runs": len(mutes)})

    def _selected(self, asked: Selection) -> list[RunSummary]:
        index = self._backend.view.index
        if asked.runs is not None and asked.filter is None:
            return [index.runs[run_id] for run_id in dict.fromkeys(asked.runs) if run_id in index.runs]
        if asked.filter is not None and asked.runs is None:
            pairs = (
                (name, value)
                for name, values in asked.filter.items()
                for value in ([values] if isinstance(values, str) else values)
            )
            return index.select(queries.run_filter(pairs))
        raise Refusal(400, "give either `runs` or `filter`")


def _clock_of(last: Arrival | None) -> float:
    """What the run's own clock reads now. Dated by ours, a resolution would set off an old run's timers."""
    now = time.time()
    if last is None:
        return now
    if last.event.ts == 0:
        return 0
    return now - max(0, last.observed_at - last.event.ts)

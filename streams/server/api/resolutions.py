"""Resolving verdicts and incidents, one or many at a time."""

import math
import time
import uuid
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from runvitals.events import Check, Resolution
from runvitals.streams.records import Arrival
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.api.selection import Selection
from runvitals.streams.server.backends.backend import Backend
from runvitals.tables.checks import RUN_CHECKS


class ResolveRequest(Selection, kw_only=True):
    check: Check | None = None
    subject: str | None = None
    as_of: float = math.inf
    """From the answer that the person was looking at. Verdicts that came later stay open."""
    note: Annotated[str, msgspec.Meta(max_length=1000)] | None = None
    feedback: Literal["real", "false_alarm"] | None = None

    def event(self, run_id: str, ts: float, check: str, subject: str | None) -> Resolution:
        return Resolution(
            run_id=run_id,
            ts=ts,
            id=uuid.uuid4().hex,
            check=check,
            subject=subject,
            by=self.by,
            note=self.note or None,
            feedback=self.feedback,
        )


class ResolutionsApi:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._view = backend.view

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/resolutions", self._resolve)]

    async def _resolve(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, ResolveRequest)
        resolve = self._resolve_runs if asked.incidents is None else self._resolve_incidents
        return json_answer(await resolve(asked))

    async def _resolve_incidents(self, asked: ResolveRequest) -> dict[str, int]:
        found = filter(None, map(self._view.incidents.open.get, asked.incident_keys()))
        seen = [incident.latest for incident in found if incident.observed_at <= asked.as_of]
        await self._backend.ingest(
            [asked.event(one.run_id, time.time(), one.check, one.group) for one in seen]
        )
        return {"incidents": len(seen)}

    async def _resolve_runs(self, asked: ResolveRequest) -> dict[str, int]:
        targets = [
            standing.alarm
            for run in asked.listed_runs(self._view)
            for standing in run.standing
            if standing.alarm
            and standing.observed_at <= asked.as_of
            and asked.check in (None, standing.check)
            and asked.subject in (None, standing.subject)
        ]
        if not targets and asked.check not in (None, *RUN_CHECKS):
            raise Refusal(400, f"check: expected one of {', '.join(RUN_CHECKS)}")
        run_ids = {alarm.run_id for alarm in targets}
        clocks = await self._view.in_store(
            lambda store: {run_id: _clock_of(store.last_arrival(run_id)) for run_id in run_ids}
        )
        await self._backend.ingest(
            [asked.event(one.run_id, clocks[one.run_id], one.check, one.subject) for one in targets]
        )
        return {"runs": len(run_ids), "verdicts": len(targets)}


def _clock_of(last: Arrival | None) -> float:
    """What the run's own clock reads now. Dated by ours, a resolution would set off an old run's timers."""
    now = time.time()
    if last is None:
        return now
    if last.event.ts == 0:
        return 0
    return now - max(0, last.observed_at - last.event.ts)

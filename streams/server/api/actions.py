"""What a person may do: resolve, mute, and change the policy."""

import math
import time
import uuid
from functools import partial
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from runvitals.events import Check, Key, Name, Resolution
from runvitals.streams.log import Arrival
from runvitals.streams.log.mutes import Mute
from runvitals.streams.log.policies import LoggedPolicy, order_of
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.view.view import View
from runvitals.streams.storage.incidents import Episode, IncidentKey, find_episode
from runvitals.streams.storage.runs import describe_mute, listed_runs, select_runs
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import RunSummary
from runvitals.tables.checks import RUN_CHECKS
from runvitals.tables.policy import DEFAULT_POLICY, MAX_POLICY_CHARACTERS, build_policy

MAX_MUTE_S = 30 * 86400
MAX_STANDING_MUTES = 1000
MAX_POLICY_BYTES = 1024 * 1024


class Selection(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What a resolution or a mute applies to."""

    by: Key
    runs: list[str] | None = None
    filter: dict[str, str | Annotated[list[str], msgspec.Meta(min_length=1)]] | None = None
    incidents: list[str] | None = None

    def incident_keys(self) -> list[IncidentKey]:
        if self.runs is not None or self.filter is not None:
            raise Refusal(400, "`incidents` goes with no `runs` or `filter`")
        return [queries.incident_key(name) for name in dict.fromkeys(self.incidents or ())]

    async def open_incidents(self, view: View) -> list[Episode]:
        keys = self.incident_keys()
        found = await view.query(lambda store: [find_episode(store, key) for key in keys])
        return [episode for episode in found if episode and episode.state != "closed"]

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


class Conditions(msgspec.Struct, forbid_unknown_fields=True):
    agent: Key | None = None
    tool: Key | None = None
    verdict: Key | None = None
    labels: Annotated[dict[Key, Name], msgspec.Meta(max_length=32)] = {}


class MuteRequest(Selection, kw_only=True):
    for_s: Annotated[float, msgspec.Meta(ge=0, le=MAX_MUTE_S)]
    matching: Conditions | None = None


class ActionsApi:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._view = backend.view

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/resolutions", self._resolve),
            web.post("/v1/mutes", self._mute),
            web.get("/v1/mutes", self._list_mutes),
            web.get("/v1/policy", self._show_policy),
            web.post("/v1/policy", self._apply_policy),
        ]

    async def _resolve(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, ResolveRequest)
        resolve = self._resolve_runs if asked.incidents is None else self._resolve_incidents
        return json_answer(await resolve(asked))

    async def _resolve_incidents(self, asked: ResolveRequest) -> dict[str, int]:
        found = await asked.open_incidents(self._view)
        seen = [incident.records.latest for incident in found if incident.observed_at <= asked.as_of]
        await self._backend.ingest(
            [asked.event(one.run_id, time.time(), one.check, one.group) for one in seen]
        )
        return {"incidents": len(seen)}

    async def _resolve_runs(self, asked: ResolveRequest) -> dict[str, int]:
        targets = [
            (run.run_id, alarm)
            for run in await asked.listed_runs(self._view)
            for alarm in run.alarms
            if alarm.observed_at <= asked.as_of
            and asked.check in (None, alarm.check)
            and asked.subject in (None, alarm.subject)
        ]
        if not targets and asked.check not in (None, *RUN_CHECKS):
            raise Refusal(400, f"check: expected one of {', '.join(RUN_CHECKS)}")
        run_ids = {run_id for run_id, _ in targets}
        clocks = await self._view.in_store(
            lambda store: {run_id: _clock_of(store.last_arrival(run_id)) for run_id in run_ids}
        )
        await self._backend.ingest(
            [asked.event(run_id, clocks[run_id], alarm.check, alarm.subject) for run_id, alarm in targets]
        )
        return {"runs": len(run_ids), "verdicts": len(targets)}

    async def _list_mutes(self, request: web.Request) -> web.Response:
        mutes = await self._view.query(Store.mutes)
        shown = mutes[: queries.page_size(request, default=queries.MAX_PAGE)]
        described = [describe_mute(one) | ({"run_id": one.run_id} if one.run_id else {}) for one in shown]
        return json_answer({"mutes": described, "total": len(mutes)})

    async def _mute(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, MuteRequest)
        now, in_force = time.time(), await self._view.query(Store.mutes)
        until = now + asked.for_s if asked.for_s else 0
        if asked.matching is not None:
            if (asked.runs, asked.filter, asked.incidents) != (None, None, None):
                raise Refusal(400, "`matching` goes with no `runs`, `filter` or `incidents`")
            kind, covered = "standing", [msgspec.structs.asdict(asked.matching)]
        elif asked.incidents is not None:
            keys = (
                [one.key for one in await asked.open_incidents(self._view)]
                if until
                else asked.incident_keys()
            )
            kind, covered = "incidents", [{"check": check, "group": group} for check, group in keys]
        else:
            run_ids = {run.run_id for run in await asked.listed_runs(self._view)}
            if not until:  # a mute may outlast its run's place in the list
                run_ids |= {mute.key for mute in in_force if mute.run_id} & {*(asked.runs or ())}
            kind, covered = "runs", [{"run_id": run_id} for run_id in sorted(run_ids)]
        try:
            mutes = [Mute(until=until, since=now, by=asked.by, **one) for one in covered]
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        standing = {mute.key for mute in (*in_force, *mutes) if not mute.run_id}
        if until and len(standing) > MAX_STANDING_MUTES:
            raise Refusal(400, f"over the limit of {MAX_STANDING_MUTES:,} standing mutes; end some first")
        await self._backend.mute(mutes)
        return json_answer({kind: len(mutes)})

    async def _show_policy(self, request: web.Request) -> web.Response:
        return json_answer(order_of(await self._backend.policy_in_force() or DEFAULT_POLICY))

    async def _apply_policy(self, request: web.Request) -> web.Response:
        if len(await request.read()) > MAX_POLICY_BYTES:
            raise Refusal(400, f"the policy is over the limit of {MAX_POLICY_CHARACTERS} characters")
        asked = await queries.read_json(request, LoggedPolicy)
        policy = build_policy(asked.document)
        await self._backend.apply_policy(order_of(policy, live=asked.live))  # the log sets the other fields
        return json_answer({"policy": policy.id})


def _clock_of(last: Arrival | None) -> float:
    """What the run's own clock reads now. Dated by ours, a resolution would set off an old run's timers."""
    now = time.time()
    if last is None:
        return now
    return last.event.ts and now - max(0, last.observed_at - last.event.ts)

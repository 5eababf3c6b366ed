"""What a person may do: resolve, mute, give orders and change the policy. Each leaves a record."""

import json
import math
import time
import uuid
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from aiohttp import web

from runvitals.events import Check, Key, Name, Note, Order, Resolution
from runvitals.streams.listening import REQUEST_BODY
from runvitals.streams.log.mutes import Mute
from runvitals.streams.log.policies import LoggedPolicy, order_of
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.access import caller_of
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.view.view import View
from runvitals.streams.storage.actions import RECORDED, Kind, PersonsAction, page_of_actions
from runvitals.streams.storage.incidents import Episode, IncidentKey, find_episode, members, mutes_reach
from runvitals.streams.storage.runs import describe_mute, listed_runs, select_runs
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import RunSummary
from runvitals.tables.checks import GROUP_CHECKS, RUN_CHECKS
from runvitals.tables.policy import DEFAULT_POLICY, MAX_POLICY_CHARACTERS, build_policy
from runvitals.times import format_time, parse_time
from runvitals.verdicts import Incident, VerdictChange, needs_a_person

MAX_MUTE_S = 30 * 86400
MAX_STANDING_MUTES = 1000
NAMES_IN_A_RECORD = 100
MAX_POLICY_BYTES = 1024 * 1024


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


class ResolveRequest(Selection, kw_only=True):
    alarms: Annotated[list[str], msgspec.Meta(max_length=1000)] | None = None
    """To mark, by the ids of the records that raised them."""
    check: Check | None = None
    subject: str | None = None
    as_of: float = math.inf
    """From the answer that the person was looking at. Verdicts that came later stay open."""
    note: Note | None = None
    feedback: Literal["real", "false_alarm"] | None = None

    def means(self, check: str, subject: str | None, observed_at: float) -> bool:
        return observed_at <= self.as_of and self.check in (None, check) and self.subject in (None, subject)


class Target(NamedTuple):
    run_id: str
    check: str
    subject: str | None
    raised_at: float | None = None
    """Set for an alarm that is only marked."""


class OrderRequest(Selection, kw_only=True):
    action: Literal["stop", "note"]
    note: Note | None = None
    chain: Key | None = None


class Conditions(msgspec.Struct, forbid_unknown_fields=True):
    agent: Key | None = None
    tool: Key | None = None
    verdict: Key | None = None
    labels: Annotated[dict[Key, Name], msgspec.Meta(max_length=32)] = {}


class MuteRequest(Selection, kw_only=True):
    for_s: Annotated[float, msgspec.Meta(ge=0, le=MAX_MUTE_S)]
    matching: Conditions | None = None
    ids: list[str] | None = None


class ActionsApi:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._view = backend.view

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/resolutions", self._resolve),
            web.post("/v1/mutes", self._mute),
            web.get("/v1/mutes", self._list_mutes),
            web.post("/v1/orders", self._order),
            web.get("/v1/actions", self._list_actions),
            web.get("/v1/me", self._show_caller),
            web.get("/v1/policy", self._show_policy),
            web.post("/v1/policy", self._apply_policy),
        ]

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

    async def _list_actions(self, request: web.Request) -> web.Response:
        limit, before = queries.page_size(request, default=100), queries.position(request, "before")
        skip, of = 0 if before == math.inf else int(before), map(request.query.get, ("run", "incident"))
        found = await self._view.query(lambda store: page_of_actions(store, limit + 1, skip, *of))
        return json_answer({"actions": found[:limit], "next": skip + limit if found[limit:] else None})

    async def _show_caller(self, request: web.Request) -> web.Response:
        return json_answer(caller_of(request)._asdict())

    async def _resolve(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, ResolveRequest)
        by = _author(request, asked.by)
        if asked.alarms is not None:
            asked.refuse_beside("alarms")
            targets = await self._view.query(partial(_alarms_by_id, ids=asked.alarms))
        elif asked.incidents is not None:
            targets = [
                _target(one.records.alarm, is_over=one.state == "closed")
                for one in await asked.episodes(self._view)
                if one.state == "closed" or one.observed_at <= asked.as_of
            ]
        else:
            targets = await self._alarms_of_runs(asked)
        resolved = [one for one in targets if one.raised_at is None]
        marked = [one for one in targets if one.raised_at is not None and (asked.note or asked.feedback)]
        await self._send_resolutions(asked, by, "resolution", resolved)
        await self._send_resolutions(asked, by, "mark", marked)
        answer = {"marked": len(marked)} if marked or asked.alarms is not None else {}
        if asked.incidents is not None:
            answer["incidents"] = len(resolved)
        elif asked.alarms is None:
            answer |= {"runs": len({one.run_id for one in resolved}), "verdicts": len(resolved)}
        return json_answer(answer)

    async def _alarms_of_runs(self, asked: ResolveRequest) -> list[Target]:
        """Of a named run that has none open, as when a colleague was quicker, its latest."""
        targets = []
        for run in await asked.listed_runs(self._view):
            found = [one for one in run.alarms if asked.means(one.check, one.subject, one.observed_at)]
            targets += [Target(run.run_id, one.check, one.subject) for one in found]
            if not found and asked.runs and (asked.note or asked.feedback):
                targets += await self._view.query(partial(_latest_alarm, run_id=run.run_id, asked=asked))
        if not targets and asked.check not in (None, *RUN_CHECKS):
            raise Refusal(400, f"check: expected one of {', '.join(RUN_CHECKS)}")
        return targets

    async def _send_resolutions(
        self, asked: ResolveRequest, by: str, kind: Kind, targets: list[Target]
    ) -> None:
        if not targets:
            return
        runs = [one.run_id for one in targets if one.check not in GROUP_CHECKS]
        incidents = [f"{one.check}:{one.subject}" for one in targets if one.check in GROUP_CHECKS]
        said: dict[str, Any] = {"note": asked.note or None, "feedback": asked.feedback}
        await self._record(by, kind, runs, incidents, check=asked.check, subject=asked.subject, **said)
        clocks = await self._view.in_store(lambda store: {one: _clock_of(store, one) for one in runs})
        await self._backend.ingest(
            [
                Resolution(
                    ts=clocks.get(one.run_id, time.time()), id=_new_id(), by=by, **one._asdict(), **said
                )
                for one in targets
            ]
        )

    async def _order(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, OrderRequest)
        by, order_id = _author(request, asked.by), uuid.uuid4().hex[:16]
        if asked.action == "note" and not (asked.note or "").strip():
            raise Refusal(400, "note: missing")
        live = [run.run_id for run in await self._runs_to_order(asked) if not run.ended]
        clocks = await self._view.query(
            lambda store: {run_id: _clock_of(store, run_id) for run_id in live if _obeys(store, run_id)}
        )
        if clocks:
            said: dict[str, Any] = {"order_id": order_id, "action": asked.action, "note": asked.note or None}
            await self._record(by, "order", clocks, asked.incidents or (), chain=asked.chain, **said)
            await self._backend.ingest(
                [Order(run_id=run_id, ts=ts, id=_new_id(), by=by, **said) for run_id, ts in clocks.items()]
            )
        return json_answer({"order_id": order_id, "runs": len(clocks), "not_remote": len(live) - len(clocks)})

    async def _runs_to_order(self, asked: OrderRequest) -> Iterable[RunSummary]:
        if chain := asked.chain:
            asked.refuse_beside("chain")
            # A chain may go by the id of its root, which is then no member of it.
            wanted = queries.run_filter([("chain", chain)])
            runs = await self._view.query(
                lambda store: listed_runs(store, [chain]) + select_runs(store, wanted)
            )
        elif asked.incidents is not None:
            episodes = await asked.episodes(self._view)
            runs = await self._view.query(
                lambda store: [run for one in episodes for run in members(store, one)]
            )
        else:
            runs = await asked.listed_runs(self._view)
        return {run.run_id: run for run in runs}.values()

    async def _list_mutes(self, request: web.Request) -> web.Response:
        mutes = await self._view.query(Store.mutes)
        shown = mutes[: queries.page_size(request, default=queries.MAX_PAGE)]
        described = [describe_mute(one) | ({"run_id": one.run_id} if one.run_id else {}) for one in shown]
        return json_answer({"mutes": described, "total": len(mutes)})

    async def _mute(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, MuteRequest)
        by, in_force = _author(request, asked.by), await self._view.query(Store.mutes)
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

    async def _show_policy(self, request: web.Request) -> web.Response:
        return json_answer(order_of(await self._backend.policy_in_force() or DEFAULT_POLICY))

    async def _apply_policy(self, request: web.Request) -> web.Response:
        if len(request[REQUEST_BODY]) > MAX_POLICY_BYTES:
            raise Refusal(400, f"the policy is over the limit of {MAX_POLICY_CHARACTERS} characters")
        asked = await queries.read_json(request, LoggedPolicy)
        policy = build_policy(asked.document)
        order = order_of(policy, live=asked.live, by=caller_of(request).name or asked.by)
        await self._backend.apply_policy(order)  # the log sets the other fields, and is the record
        return json_answer({"policy": policy.id})


def _author(request: web.Request, claimed: str | None) -> str:
    """Only a caller whom the server does not know by name may say who they are."""
    if by := caller_of(request).name or claimed:
        return by
    raise Refusal(400, "`by` is needed, as this token has no name")


def _new_id() -> str:
    return RECORDED + uuid.uuid4().hex


def _target(alarm: VerdictChange, *, is_over: bool) -> Target:
    subject = alarm.group if isinstance(alarm, Incident) else alarm.subject
    return Target(alarm.run_id, alarm.check, subject, parse_time(alarm.at) if is_over else None)


def _alarms_by_id(store: Store, ids: list[str]) -> list[Target]:
    found = store.db.execute(
        "SELECT position FROM verdicts WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(ids),)
    )
    changes = (stored.change for stored in store.verdicts_at([position for (position,) in found]))
    return [_target(change, is_over=True) for change in changes if needs_a_person(change.severity)]


def _latest_alarm(store: Store, run_id: str, asked: ResolveRequest) -> list[Target]:
    return [
        _target(one.change, is_over=True)
        for one in store.latest_verdicts(run_id, 500)
        if needs_a_person(one.change.severity)
        and asked.means(one.change.check, one.change.subject, one.observed_at)
    ][-1:]


def _obeys(store: Store, run_id: str) -> bool:
    run = store.saved_run(run_id, up_to_date=True)
    return bool(run and run.identity.remote)


def _clock_of(store: Store, run_id: str) -> float:
    """What the run's own clock reads now. Dated by ours, an event would set off an old run's timers."""
    now, last = time.time(), store.last_arrival(run_id)
    if last is None:
        return now
    return last.event.ts and now - max(0, last.observed_at - last.event.ts)

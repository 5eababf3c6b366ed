"""Resolves alarms and incidents, or marks those that are over as real or false."""

import json
import math
import time
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from aiohttp import web

from runvitals.events import Check, Note, Resolution
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.actions import Acting, Selection, author_of, clock_of, new_id
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.storage.actions import Kind
from runvitals.streams.storage.store import Store
from runvitals.tables.checks import GROUP_CHECKS, RUN_CHECKS
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange, needs_a_person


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


class ResolvingApi(Acting):
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/resolutions", self._resolve)]

    async def _resolve(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, ResolveRequest)
        by = author_of(request, asked.by)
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
        clocks = await self._view.in_store(lambda store: {one: clock_of(store, one) for one in runs})
        await self._backend.ingest(
            [
                Resolution(
                    ts=clocks.get(one.run_id, time.time()), id=new_id(), by=by, **one._asdict(), **said
                )
                for one in targets
            ]
        )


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

"""Shows and changes the policy, and finds the smallest change that would have prevented a false alarm."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web

from runvitals.errors import RunvitalsError
from runvitals.events import Key, RunStarted
from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.remedies import Mark, Remedies, find_marks
from runvitals.streams.analysis.calibrate.settings import applied
from runvitals.streams.analysis.calibrate.trial import OutOfTime
from runvitals.streams.listening import REQUEST_BODY
from runvitals.streams.log import Arrival, ClockReading
from runvitals.streams.log.policies import LoggedPolicy, order_of
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.access import caller_of
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend, Unavailable
from runvitals.streams.storage.incidents import find_episode, members
from runvitals.streams.storage.store import Store
from runvitals.tables.engine import resolves_an_incident
from runvitals.tables.policy import DEFAULT_POLICY, MAX_POLICY_CHARACTERS, Policy, build_policy

MAX_POLICY_BYTES = 1024 * 1024
TIME_LIMIT_S = 15
MAX_ASKED = 100
LATEST_EVENTS = 50_000
EVENTS_OF_CHOSEN_RUNS = 100_000
RESOLVED_RUNS = 200

_READ_BATCH = 2000

Asked = Annotated[list[str], msgspec.Meta(max_length=MAX_ASKED)]


class RemedyRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    runs: Asked = []
    incidents: Asked = []
    check: Key | None = None

    def covers(self, mark: Mark) -> bool:
        run_id, check, subject = mark.key
        return self.check in (None, check) and (run_id in self.runs or f"{check}:{subject}" in self.incidents)


class Change(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    new: Any
    old: Any = None


class ApplyRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    changes: Annotated[list[Change], msgspec.Meta(min_length=1, max_length=MAX_ASKED)]
    by: Key | None = None


class PolicyApi:
    def __init__(self, backend: Backend, policy: Policy) -> None:
        """`policy` stands in where the log holds none."""
        self._backend, self._view = backend, backend.view
        self._policy = policy
        self._one_at_a_time, self._applying = asyncio.Lock(), asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/policy", self._show_policy),
            web.post("/v1/policy", self._apply_policy),
            web.post("/v1/remedies", self._find),
            web.post("/v1/remedies/apply", self._apply_remedy),
        ]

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

    async def _apply_remedy(self, request: web.Request) -> web.Response:
        """On top of the policy in force, which may have changed since the offer. Live runs move to it too."""
        asked = await queries.read_json(request, ApplyRequest)
        async with self._applying:
            policy = await self._backend.policy_in_force() or self._policy
            try:
                for change in asked.changes:
                    policy = applied(policy, change.key, change.old, change.new)
            except RunvitalsError as error:
                raise Refusal(400, str(error)) from None
            by = caller_of(request).name or asked.by
            await self._backend.apply_policy(order_of(policy, live=True, by=by))
        return json_answer({"policy": policy.id})

    async def _find(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, RemedyRequest)
        if not (asked.runs or asked.incidents):
            raise Refusal(400, "give `runs` or `incidents`")
        chosen, deadline = await self._runs_of(asked), time.monotonic() + TIME_LIMIT_S
        try:
            async with self._one_at_a_time:
                await self._backend.catch_up()
                policy = await self._backend.policy_in_force() or self._policy
                arrivals = await self._read(chosen, deadline)
                return json_answer(await asyncio.to_thread(_answer, asked, arrivals, policy, deadline))
        except OutOfTime:
            raise Unavailable(
                f"no answer was found in {TIME_LIMIT_S} s; `runvitals calibrate` has no such limit"
            ) from None
        except RunvitalsError as error:
            raise Unavailable(str(error)) from None

    async def _runs_of(self, asked: RemedyRequest) -> list[str]:
        keys = [queries.incident_key(name) for name in asked.incidents]

        def of_incidents(store: Store) -> list[str]:
            found = filter(None, (find_episode(store, key) for key in keys))
            return [run.run_id for episode in found for run in members(store, episode)]

        return [*asked.runs, *await self._view.query(of_incidents)]

    async def _read(self, chosen: Sequence[str], deadline: float) -> list[Arrival]:
        """The chosen runs, those resolved of late, and the latest. In small parts, so that ingest goes on."""

        async def in_store(work: Callable[[Store], Any]) -> Any:
            if time.monotonic() > deadline:
                raise OutOfTime
            return await self._view.in_store(work)

        positions, whole = set[int](), set[str]()
        for run_id in dict.fromkeys(
            [*chosen, *await in_store(lambda store: store.resolved_run_ids(RESOLVED_RUNS))]
        ):
            room = EVENTS_OF_CHOSEN_RUNS - len(positions)
            own = await in_store(partial(Store.event_positions, run_id=run_id, after=0, limit=room + 1))
            if len(own) <= room:
                positions.update(own)
                whole.add(run_id)
        span = await in_store(Store.event_span)
        ordered = sorted(positions.union(span[-LATEST_EVENTS:]))
        arrivals: list[Arrival] = []
        for first in range(0, len(ordered), _READ_BATCH):
            part = await in_store(partial(Store.arrivals_at, positions=ordered[first : first + _READ_BATCH]))
            arrivals += part.values()
        return arrivals if len(span) <= LATEST_EVENTS else _of_whole_runs(arrivals, whole)


def _of_whole_runs(arrivals: Sequence[Arrival], whole: Collection[str]) -> list[Arrival]:
    is_whole = dict.fromkeys(whole, True)
    return [
        arrival
        for arrival in arrivals
        if resolves_an_incident(event := arrival.event)
        or is_whole.setdefault(event.run_id, isinstance(event, RunStarted))
    ]


def _answer(asked: RemedyRequest, arrivals: list[Arrival], policy: Policy, deadline: float) -> dict[str, Any]:
    history = read_history([*arrivals, ClockReading(time.time())])
    marks = [
        mark for mark in find_marks(history, policy, deadline) if asked.covers(mark) or not mark.is_false
    ]
    return Remedies(history, policy, marks, deadline).as_json()

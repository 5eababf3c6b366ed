"""How the monitor itself is doing: for the page, for probes and for Prometheus."""

import time
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from itertools import product
from typing import Any, NamedTuple, cast

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import asdict
from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.streams.listening import health_routes
from runvitals.streams.metrics import gauge
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.server.api.answers import json_answer
from runvitals.streams.server.backends.backend import Backend, Health, Problem
from runvitals.streams.server.publishers import DigestKeys, SlowClocks
from runvitals.streams.storage.incidents import OPEN_STATES, count_episodes
from runvitals.streams.storage.runs import count_runs
from runvitals.streams.storage.store import Store
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.times import format_duration, format_time

STALE_AFTER_S = 10
PROBLEM_CODES = (
    "store_failing",
    "broker_away",
    "no_workers",
    "workers_behind",
    "workers_unknown",
    "view_stale",
    "receiver_failing",
    "clock_behind",
    "events_unkeyed",
    "keys_mixed",
    "digests_unsealed",
)


class Counts(NamedTuple):
    runs: dict[Any, int]
    incidents: Counter[tuple[str, str]]
    """By check and state."""
    mutes: int


def _count(store: Store) -> Counts:
    return Counts(count_runs(store), count_episodes(store), store.count_mutes())


class StatusApi(Collector):
    def __init__(self, backend: Backend, notifier: Notifier | None, registry: CollectorRegistry) -> None:
        self._backend = backend
        self._notifier = notifier
        self._registry = registry
        self._version = version("runvitals")
        self._keys, self._clocks = DigestKeys(), SlowClocks()
        self._counts = Counts({}, Counter(), 0)
        backend.view.event_listeners += (self._keys.add, self._clocks.add)
        registry.register(backend.view.counters)
        registry.register(self)

    def routes(self) -> list[web.RouteDef]:
        *probes, metrics = health_routes(self._registry, lambda: {"alive": True}, self._readiness)

        async def count_and_scrape(request: web.Request) -> web.StreamResponse:
            self._counts = await self._backend.view.in_store(_count)  # `collect` cannot wait for the store
            return await cast(Handler, metrics.handler)(request)

        return [*probes, web.get("/metrics", count_and_scrape), web.get("/v1/status", self._status)]

    def _readiness(self) -> tuple[bool, dict[str, Any]]:
        ready = self._backend.health().accepting
        return ready, {"ready": ready}

    def _health(self) -> Health:
        health = self._backend.health()
        health.view_age_s = round(health.view_age_s, 1)
        if health.view_age_s > STALE_AFTER_S:
            age = format_duration(health.view_age_s)
            health.problems.append(Problem("view_stale", f"verdicts of the last {age} may be missing"))
        health.problems += (
            Problem("receiver_failing", f"alerts are not reaching {receiver.name}: {receiver.last_error}")
            for receiver in (self._notifier.status() if self._notifier else ())
            if receiver.failing_since is not None
        )
        if error := self._notifier and self._notifier.store_error:
            health.problems.append(Problem("store_failing", error))
        health.problems += (*self._clocks.problems(), *self._keys.problems())
        return health

    async def _status(self, request: web.Request) -> web.Response:
        view = self._backend.view
        counts, by_state = await view.in_store(_count), dict.fromkeys(OPEN_STATES, 0)
        for (_, state), count in counts.incidents.items():
            by_state[state] += count
        return json_answer(
            {
                "version": self._version,
                "now": format_time(round(time.time(), 3)),
                **asdict(self._health()),
                "counts": counts.runs,
                "incident_counts": by_state,
                "incidents_off": view.incidents_off,
                "mutes": counts.mutes,
            }
        )

    def collect(self) -> Iterator[Metric]:
        view, health = self._backend.view, self._health()
        codes = {problem.code for problem in health.problems}
        yield gauge("runs", "Runs in the list", self._counts.runs, "group")
        none = dict.fromkeys(product(GROUP_CHECKS, OPEN_STATES), 0)
        yield gauge("open_incidents", "Open incidents", none | self._counts.incidents, "check", "state")
        yield gauge("server_reads_incidents", "0 while incidents are off", view.incidents_off is None)
        yield gauge("server_mutes", "Mutes in force", self._counts.mutes)
        yield gauge("server_problems", "1 while it lasts", {c: c in codes for c in PROBLEM_CODES}, "code")
        yield gauge("view_age_seconds", "Since the view was known to hold every verdict", health.view_age_s)
        if workers := health.workers:
            yield gauge("group_workers", "Workers in the consumer group", workers.count)
            yield gauge("group_lag_events", "Events that they have not committed", workers.lag_events)
            yield gauge("group_lag_seconds", "Age of the oldest of those", workers.lag_s)

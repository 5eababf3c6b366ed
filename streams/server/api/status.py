"""How the monitor itself is doing: for the page, for probes and for Prometheus."""

import time
from collections.abc import Iterator
from importlib.metadata import version

from aiohttp import web
from msgspec.structs import asdict
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.server.api.answers import json_answer
from runvitals.streams.server.backends.backend import Backend, Health, Problem
from runvitals.streams.server.publishers import DigestKeys
from runvitals.streams.server.view.incidents import IncidentIndex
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


class StatusApi(Collector):
    def __init__(self, backend: Backend, notifier: Notifier | None, registry: CollectorRegistry) -> None:
        self._backend = backend
        self._notifier = notifier
        self._registry = registry
        self._version = version("runvitals")
        self._keys = DigestKeys()
        backend.view.event_listeners.append(self._keys.add)
        registry.register(self)
        ProcessCollector(registry=registry)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/status", self._status),
            web.get("/healthz", self._alive),
            web.get("/readyz", self._ready),
            web.get("/metrics", self._metrics),
        ]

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
        health.problems += self._keys.problems()
        return health

    async def _status(self, request: web.Request) -> web.Response:
        view = self._backend.view
        return json_answer(
            {
                "version": self._version,
                "now": format_time(round(time.time(), 3)),
                **asdict(self._health()),
                "counts": view.index.counts(),
                "incident_counts": view.incidents.counts(),
                "incidents_off": view.incidents.are_off,
                "mutes": len(view.index.mutes),
            }
        )

    async def _alive(self, request: web.Request) -> web.Response:
        return json_answer({"alive": True})

    async def _ready(self, request: web.Request) -> web.Response:
        ready = self._backend.health().accepting
        return json_answer({"ready": ready}, 200 if ready else 503)

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder("")
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

    def collect(self) -> Iterator[Metric]:
        view, health = self._backend.view, self._health()
        codes = {problem.code for problem in health.problems}
        yield _gauges("runs", "Runs in the list", "group", dict(view.index.counts().items()))
        yield _open_incidents(view.incidents)
        yield _gauge("server_reads_incidents", "0 while incidents are off", view.incidents.are_off is None)
        yield _gauge("server_mutes", "Mutes in force", len(view.index.mutes))
        yield _gauges("server_problems", "1 while it lasts", "code", {c: c in codes for c in PROBLEM_CODES})
        yield _gauges("last_run_started_timestamp_seconds", "Latest run_started", "agent", view.starts.latest)
        started = CounterMetricFamily("runvitals_runs_started", "run_started events", labels=["agent"])
        for agent in view.starts.latest:
            started.add_metric([agent], view.starts.counts[agent])
        yield started
        yield _gauge("view_age_seconds", "Since the view was known to hold every verdict", health.view_age_s)
        if workers := health.workers:
            yield _gauge("group_workers", "Workers in the consumer group", workers.count)
            yield _gauge("group_lag_events", "Events that they have not committed", workers.lag_events)
            yield _gauge("group_lag_seconds", "Age of the oldest of those", workers.lag_s)


def _open_incidents(incidents: IncidentIndex) -> Metric:
    family = GaugeMetricFamily("runvitals_open_incidents", "Open incidents", labels=["check", "state"])
    for check in sorted({*GROUP_CHECKS, *(check for check, _ in incidents.open)}):
        of_check = (incident for incident in incidents.open.values() if incident.latest.check == check)
        for state, count in incidents.counts(of_check).items():
            family.add_metric([check, state], count)
    return family


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"runvitals_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"runvitals_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family

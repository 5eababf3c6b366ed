"""The gateway to the events topic, and the view over the topics. The workers do the judging."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from runvitals.errors import RunvitalsError
from runvitals.events import Event
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable
from runvitals.kafka.producer import open_event_producer
from runvitals.kafka.reader import open_reader
from runvitals.streams.records.mutes import Mute, encode_mute
from runvitals.streams.records.policies import LoggedPolicy
from runvitals.streams.server.backends.backend import BackgroundTask, Health, Problem, Unavailable, Workers
from runvitals.streams.server.backends.gateway import Gateway, send
from runvitals.streams.server.backends.publishers import publisher_problems
from runvitals.streams.server.backends.topic_copy import EventCopy, MuteCopy, StateCopy, VerdictCopy
from runvitals.streams.server.backends.worker_lag import measure_workers, worker_problems
from runvitals.streams.server.storage.database import naming_errors, open_scratch
from runvitals.streams.server.storage.store import Store
from runvitals.streams.server.view.view import View
from runvitals.streams.topics.creation import ensure_topics, open_admin
from runvitals.streams.topics.policies import read_policies, send_order
from runvitals.tables.policy import Policy
from runvitals.wire import encode_event

SURVEY_INTERVAL_S = 2
CATCH_UP_S = 1
LOOK_AGAIN_S = 3

log = logging.getLogger(__name__)


class BrokerBackend:
    judging_wait_s = 0.1

    def __init__(self, kafka: KafkaSettings, view: View) -> None:
        self.view = view
        self._kafka = kafka
        self._failures: dict[str, str] = {}
        self._workers: Workers | None = None
        self._workers_skip_groups = False
        self._events_unread = 0
        self._incidents: VerdictCopy | None = None
        self._states: StateCopy | None = None

    async def connect(self, stack: AsyncExitStack, since: float, max_events: int) -> None:
        """Returns once the view holds the verdicts and mutes. The events follow in the background."""
        kafka, view, enter = self._kafka, self.view, stack.enter_async_context
        self._stack = stack
        await ensure_topics(kafka)
        self._gateway = Gateway(await enter(open_event_producer(kafka)))
        self._mute_producer = await enter(open_event_producer(kafka, kafka.mutes_topic))
        self._admin = await enter(open_admin(kafka))
        self._lag_reader = await enter(open_reader(kafka, kafka.events_topic, since=None))
        self._mutes = MuteCopy(view, await enter(open_reader(kafka, kafka.mutes_topic)))
        self._verdicts = VerdictCopy(view, await enter(open_reader(kafka, kafka.alerts_topic)))
        self._events = EventCopy(
            view, await enter(open_reader(kafka, kafka.events_topic, since=since)), max_events
        )
        await self._events.skip_excess()
        for copy in (self._mutes, self._verdicts):
            while not copy.reader.caught_up:
                await copy.step()
        await self._copy_incidents()
        while self._incidents and not (self._incidents.reader.caught_up or view.incidents.are_off):
            await self._copy_incidents()
        await self._attempt("workers", self._survey)

    def background_tasks(self) -> list[BackgroundTask]:
        return [
            self._repeat("verdicts", self._verdicts.step),
            self._repeat("events", self._events.step),
            self._follow(self._copy_incidents),
            self._follow(self._copy_states),
            self._repeat("mutes", self._mutes.step),
            self._repeat("workers", self._survey, SURVEY_INTERVAL_S),
            self._gateway.tell_of_outages(lambda: "verdicts" in self._failures),
        ]

    async def ingest(self, events: Sequence[Event]) -> None:
        await self._gateway.send((event.run_id, encode_event(event)) for event in events)

    async def mute(self, mutes: Sequence[Mute]) -> None:
        await send(self._mute_producer, ((mute.key, encode_mute(mute)) for mute in mutes))

    async def apply_policy(self, order: LoggedPolicy) -> None:
        try:
            await send_order(self._kafka, order)
        except RunvitalsError as error:
            raise Unavailable(str(error)) from None

    async def policy_in_force(self) -> Policy | None:
        try:
            history = await read_policies(self._kafka, self._kafka.policies_topic)
        except RunvitalsError:
            return None
        return max(history, key=lambda logged: logged.observed_at or 0).policy if history else None

    async def catch_up(self) -> None:
        with suppress(TimeoutError, KafkaUnavailable):
            await asyncio.wait_for(self._events.catch_up(), CATCH_UP_S)

    def health(self) -> Health:
        workers = None if "workers" in self._failures else self._workers
        if outage := self._failures.get("verdicts"):
            problems = [Problem("broker_away", outage)]
        elif workers is None:
            problems = [Problem("workers_unknown", f"cannot see the workers: {self._failures['workers']}")]
        else:
            problems = worker_problems(workers)
        problems += publisher_problems(self.view.slow_clocks.latest, self._events.decoder.last_unkeyed)
        return Health(
            mode="broker",
            accepting=not (outage and self._gateway.is_cut_off),
            view_age_s=time.monotonic() - self._verdicts.current_at,
            problems=problems,
            workers=workers,
            events_unread=self._events_unread,
        )

    async def _survey(self) -> None:
        self._workers, self._workers_skip_groups = await measure_workers(
            self._kafka, self._admin, self._lag_reader
        )
        copied = self._events.reader.positions
        self._events_unread = sum(max(0, end - copied[n]) for n, end in self._lag_reader.ends.items())

    async def _copy_incidents(self) -> bool:
        """The topic is missing where the workers may not create it, and runs are judged all the same."""
        try:
            if self._incidents is None:
                reader = await self._stack.enter_async_context(
                    open_reader(self._kafka, self._kafka.incidents_topic)
                )
                self._incidents = VerdictCopy(self.view, reader, len(self._verdicts.reader.ends))
            await self._incidents.step()
        except RunvitalsError as error:
            self.view.incidents.are_off = f"incidents are off: {error}"
            return False
        skipped = "incidents are off: the workers run without them, by --no-incidents or for want of rights"
        self.view.incidents.are_off = skipped if self._workers_skip_groups else None
        return True

    async def _copy_states(self) -> bool:
        try:
            if self._states is None:
                reader = await self._stack.enter_async_context(
                    open_reader(self._kafka, self._kafka.changelog_topic)
                )
                self._states = StateCopy(self.view, reader)
            await self._states.step()
        except RunvitalsError as error:
            if not self._failures.keys() & {"states", "verdicts"}:
                log.warning("%s; meanwhile, a run's view rests on its events alone", error)
                self._failures["states"] = str(error)
            return False
        self._failures.pop("states", None)
        return True

    async def _follow(self, copy: Callable[[], Awaitable[bool]]) -> None:
        """For a topic that the server can do without."""
        while True:
            await asyncio.sleep(0 if await copy() else LOOK_AGAIN_S)

    async def _repeat(self, name: str, step: Callable[[], Awaitable[None]], pause_s: float = 0) -> None:
        while True:
            await asyncio.sleep(1 if name in self._failures else pause_s)
            await self._attempt(name, step)

    async def _attempt(self, name: str, step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except KafkaUnavailable as error:
            if name == "verdicts" and name not in self._failures:  # one line for one outage
                log.warning("%s; trying again", error)
            self._failures[name] = str(error)
        else:
            if self._failures.pop(name, None) and name == "verdicts":
                log.warning("Kafka answers again")


@asynccontextmanager
async def open_broker(
    kafka: KafkaSettings, retention_s: float, max_events: int
) -> AsyncIterator[BrokerBackend]:
    log_id = hashlib.sha256(kafka.alerts_topic.encode()).hexdigest()[:8]
    with naming_errors("the view's temporary file"), closing(View(Store(open_scratch()), log_id)) as view:
        async with AsyncExitStack() as stack:
            backend = BrokerBackend(kafka, view)
            await backend.connect(stack, max(0, time.time() - retention_s), max_events)
            yield backend

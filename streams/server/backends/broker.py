"""The gateway to the events topic, and the view over the topics. The workers do the judging."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

import msgspec

from runvitals.errors import RunvitalsError
from runvitals.events import Event
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable, MissingTopic
from runvitals.kafka.follower import follow, undecoded
from runvitals.kafka.producer import open_event_producer
from runvitals.kafka.secret import fleet_secret
from runvitals.streams.log.mutes import Mute, encode_mute
from runvitals.streams.log.policies import LoggedPolicy
from runvitals.streams.log.policy_topic import policy_in_force, send_order
from runvitals.streams.log.topics import ensure_topics, open_admin
from runvitals.streams.server.backends.backend import BackgroundTask, Health, Problem, Unavailable, Workers
from runvitals.streams.server.backends.gateway import Gateway, send
from runvitals.streams.server.backends.topic_copy import TopicCopy
from runvitals.streams.server.backends.worker_lag import measure_workers, worker_problems
from runvitals.streams.server.backends.writer import Writer, open_writer
from runvitals.streams.sqlite_files import naming_errors
from runvitals.streams.storage.actions import PersonsAction
from runvitals.streams.storage.database import open_scratch
from runvitals.streams.storage.store import Store
from runvitals.tables.policy import Policy
from runvitals.wire import encode_event

SURVEY_INTERVAL_S = 2
CATCH_UP_S = 1
UNKEYED_SHOWN_S = 600

log = logging.getLogger(__name__)


class BrokerBackend:
    judging_wait_s = 0.1

    def __init__(self, kafka: KafkaSettings, writer: Writer, secret: str, max_events: int) -> None:
        self.writer, self.view, self.secret = writer, writer.view, secret
        self._kafka = kafka
        self._copy = TopicCopy(kafka, writer, max_events)
        self._workers: Workers | KafkaUnavailable

    async def connect(self, stack: AsyncExitStack, since: float) -> None:
        kafka, enter = self._kafka, stack.enter_async_context
        self._gateway = Gateway(await enter(open_event_producer(kafka)))
        self._mute_producer = await enter(open_event_producer(kafka, kafka.mutes_topic))
        self._action_producer = await enter(open_event_producer(kafka, kafka.actions_topic))
        self._admin = await enter(open_admin(kafka))
        self._unjudged = await enter(follow(kafka, [kafka.events_topic], undecoded, since=None))
        await self._copy.connect(stack, since)
        await self._survey()

    def background_tasks(self) -> list[BackgroundTask]:
        return [
            *self._copy.background_tasks(log.warning),
            self._keep_surveying(),
            self._gateway.tell_of_outages(lambda: bool(self._copy.verdicts.outage)),
        ]

    async def ingest(self, events: Sequence[Event]) -> None:
        await self._gateway.send((event.run_id, encode_event(event)) for event in events)

    async def mute(self, mutes: Sequence[Mute]) -> None:
        await send(self._mute_producer, ((mute.key, encode_mute(mute)) for mute in mutes))

    async def record(self, actions: Sequence[PersonsAction]) -> None:
        await send(self._action_producer, ((action.id, msgspec.json.encode(action)) for action in actions))

    async def apply_policy(self, order: LoggedPolicy) -> None:
        try:
            await send_order(self._kafka, order)
        except (KafkaUnavailable, MissingTopic) as error:
            raise Unavailable(str(error)) from None

    async def policy_in_force(self) -> Policy | None:
        """An outage must not pass for the defaults."""
        try:
            return await policy_in_force(self._kafka)
        except RunvitalsError as error:
            raise Unavailable(str(error)) from None

    async def catch_up(self) -> None:
        with suppress(TimeoutError, KafkaUnavailable):
            await asyncio.wait_for(self._copy.catch_up(), CATCH_UP_S)

    def health(self) -> Health:
        workers, verdicts = self._workers, self._copy.verdicts
        if verdicts.outage:
            problems = [Problem("broker_away", verdicts.outage)]
        elif isinstance(workers, Workers):
            problems = worker_problems(workers)
        else:
            problems = [Problem("workers_unknown", f"cannot see the workers: {workers}")]
        if (unkeyed := self._copy.decoder.last_unkeyed) and unkeyed[1] > time.time() - UNKEYED_SHOWN_S:
            message = (
                f"events of the run {unkeyed[0]} reach Kafka without its run_id as their key, so such runs "
                "may be judged out of order; key each record by run_id"
            )
            problems.append(Problem("events_unkeyed", message))
        return Health(
            mode="broker",
            accepting=not (verdicts.outage and self._gateway.is_cut_off),
            view_age_s=time.monotonic() - verdicts.current_at,
            problems=problems,
            workers=workers if isinstance(workers, Workers) else None,
            events_unread=self._copy.events.lag_records,
        )

    async def _keep_surveying(self) -> None:
        while True:
            await asyncio.sleep(SURVEY_INTERVAL_S)
            await self._survey()

    async def _survey(self) -> None:
        try:
            self._workers, skip_groups = await measure_workers(self._kafka, self._admin, self._unjudged)
        except KafkaUnavailable as error:
            self._workers = error
        else:
            off = "incidents are off: the workers run without them, by --no-incidents"
            self.view.incidents_off = off if skip_groups else None


@asynccontextmanager
async def open_broker(
    kafka: KafkaSettings, retention_s: float, max_events: int, secret: str | None = None
) -> AsyncIterator[BrokerBackend]:
    """It refuses a `secret` that is not the fleet's."""
    await ensure_topics(kafka)
    secret = await fleet_secret(kafka, secret)
    log_id = hashlib.sha256(kafka.alerts_topic.encode()).hexdigest()[:8]
    with (
        naming_errors("the view's temporary file"),
        closing(open_scratch()) as db,
        open_writer(Store(db), log_id) as writer,
    ):
        async with AsyncExitStack() as stack:
            backend = BrokerBackend(kafka, writer, secret, max_events)
            await backend.connect(stack, max(0, time.time() - retention_s))
            yield backend

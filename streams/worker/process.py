"""A worker from start to end."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NoReturn

import uvloop

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import client_options, open_producer
from runvitals.kafka.connection import KafkaUnavailable, TopicForbidden, partition_count
from runvitals.streams.listening import bind, url_of
from runvitals.streams.records.policies import order_of
from runvitals.streams.topics.creation import (
    TopicMismatch,
    ensure_incident_topics,
    ensure_policies_topic,
    ensure_topics,
    record_limits,
)
from runvitals.streams.topics.policies import read_policies, send_order
from runvitals.streams.worker import overrides
from runvitals.streams.worker.app import build_app, group_options
from runvitals.streams.worker.exits import end, fail, failure_is_fatal
from runvitals.streams.worker.fetched import fetch_light_records
from runvitals.streams.worker.health import serve_health
from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.metrics import Counts
from runvitals.streams.worker.mismatches import check_placement, watch_partitions
from runvitals.streams.worker.output import Output
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.sender import Sender
from runvitals.streams.worker.status import StatusServer
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.policy import Policy
from runvitals.wire import MAX_EVENT_BYTES

log = logging.getLogger(__name__)

LOOK_EVERY_S = 0.2
LOOK_WHEN_READY_S = 1.0
"""Waking is most of what an idle worker costs."""
SHUTDOWN_S = 20.0
MIN_RECORD_LIMIT = 2 * MAX_EVENT_BYTES
"""A verdict carries its run's labels, which can fill an event."""

Watch = Callable[[], Awaitable[None]]


def run_worker(
    kafka: KafkaSettings,
    policy: Policy,
    host: str,
    port: int,
    session_timeout_s: float,
    incidents: bool = True,
) -> NoReturn:
    """Raises `RunvitalsError` if it cannot start. Once started, it ends the process itself."""
    with bind(host, port) as listener, asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        resources = AsyncExitStack()  # held until the process ends
        app, status, watch_topics = runner.run(
            _prepare(kafka, policy, session_timeout_s, incidents, resources)
        )
        runner.run(serve_health(listener, status))
        log.info(f"judging {kafka.events_topic} at {kafka.broker}, started with the policy {policy.id}")
        log.info(f"health and metrics on {url_of(listener)}")
        # Runs hold no cycles, and each full collection over 100,000 of them would stall the worker.
        gc.freeze()
        gc.set_threshold(100_000, 50, 100)
        fetch_light_records()
        worker = overrides.Worker(app, loop=runner.get_loop(), quiet=True, override_logging=False)
        worker.spinner = None
        worker.finish = partial(_finish, app.intake)
        worker.add_future(_watch(status, watch_topics))
        worker.execute_from_commandline()


async def _prepare(
    kafka: KafkaSettings, policy: Policy, session_timeout_s: float, incidents: bool, resources: AsyncExitStack
) -> tuple[overrides.App, StatusServer, Watch]:
    await ensure_topics(kafka)
    written = [kafka.events_topic, kafka.alerts_topic, kafka.rejects_topic, kafka.changelog_topic]
    limits = await _record_limits(kafka, written)
    if incidents:
        limits |= await _optional(
            kafka, ensure_incident_topics, "incidents are off, and only single runs are judged"
        )
    limits |= await _optional(
        kafka, ensure_policies_topic, "`policy apply` is off, and only --policy applies"
    )
    counts = Counts(incidents_enabled=kafka.signals_topic in limits)
    logs_policies = kafka.policies_topic in limits
    if logs_policies:
        await send_order(kafka, order_of(policy, at_start=True))
    partitions = {topic: await partition_count(kafka, topic) for topic in limits}
    output = Output(kafka, partitions, counts, Signaller(policy) if counts.incidents_enabled else None)
    producer = await resources.enter_async_context(open_producer(kafka))
    compressed = kafka.changelog_topic, kafka.signals_topic, kafka.groups_topic
    sender = Sender(producer, limits, compressed, kafka.events_topic)
    pipeline = Pipeline(kafka, sender, output, policy)
    intake = Intake(
        output.events_partitions,
        pipeline,
        partial(read_policies, kafka, kafka.policies_topic) if logs_policies else None,
        partial(check_placement, kafka, partitions=partitions),
    )
    options = await client_options(kafka) | group_options(kafka, session_timeout_s)
    app = build_app(kafka, options, pipeline, intake, counts)
    watch_topics = partial(watch_partitions, kafka, producer.client, partitions)
    return app, StatusServer(kafka, pipeline, intake, counts), watch_topics


async def _optional(
    kafka: KafkaSettings, ensure: Callable[[KafkaSettings], Awaitable[list[str]]], otherwise: str
) -> dict[str, int]:
    """The limits of topics that a worker can do without, as where it has no rights to them."""
    try:
        return await _record_limits(kafka, await ensure(kafka))
    except RunvitalsError as error:
        # Beside workers that have the topics, one that went without because of a hiccup would do harm.
        if isinstance(error, KafkaUnavailable) and not isinstance(error, TopicForbidden):
            raise
        log.warning("%s: %s", otherwise, error)
        return {}


async def _record_limits(kafka: KafkaSettings, written: list[str]) -> dict[str, int]:
    limits = await record_limits(kafka, written)
    for topic, limit in limits.items():
        if limit < MIN_RECORD_LIMIT:
            raise TopicMismatch(
                f"the topic {topic} has max.message.bytes={limit}, and needs at least {MIN_RECORD_LIMIT}"
            )
    return limits


async def _watch(status: StatusServer, watch_topics: Watch) -> None:
    """Not a Faust timer: those start only after a recovery, which is one of the things to watch."""

    async def watch_itself() -> None:
        while True:
            is_ready = await status.look()
            await asyncio.sleep(LOOK_WHEN_READY_S if is_ready else LOOK_EVERY_S)

    with failure_is_fatal():
        await asyncio.gather(watch_itself(), watch_topics())


async def _finish(intake: Intake, crash: BaseException | None) -> NoReturn:
    if crash is not None:
        fail(crash)
    with failure_is_fatal():
        with suppress(TimeoutError):  # leaving waits for a rebalance, which a dead member can hold up
            await asyncio.wait_for(intake.leave(), SHUTDOWN_S)
        if not intake.has_handed_over:
            raise RunvitalsError(
                f"Kafka did not take the last checkpoint in {SHUTDOWN_S:g} s. Nothing is lost: "
                "the next worker starts from the one before"
            )
    log.info("stopped, with everything saved")
    end(0)

"""A worker from start to end."""

import asyncio
import gc
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, NoReturn

import uvloop
from aiohttp import web
from faust.types import StreamT
from prometheus_client import CollectorRegistry

from runvitals.digests.sealing import SECRET_VARIABLE
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import client_options, open_producer
from runvitals.kafka.secret import fleet_secret
from runvitals.streams.listening import bind, health_routes, serving, url_of
from runvitals.streams.log.policies import order_of
from runvitals.streams.log.policy_topic import send_order
from runvitals.streams.log.topics import (
    TopicMismatch,
    ensure_topics,
)
from runvitals.streams.worker import overrides
from runvitals.streams.worker.failures import end, fail, failure_is_fatal, watch_partitions
from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.output import WorkerOutput
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.reader import fetch_light_records
from runvitals.streams.worker.sender import BatchSender
from runvitals.streams.worker.status import Watchdog
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.wire import MAX_EVENT_BYTES

log = logging.getLogger(__name__)

TICK_EVERY_S = 0.25
REBALANCE_TIMEOUT_S = 60
REQUEST_TIMEOUT_S = 70  # a request to join is answered only when the rebalance ends
SHUTDOWN_S = 20.0
MIN_RECORD_LIMIT = 2 * MAX_EVENT_BYTES
"""A verdict carries its run's labels, which can fill an event."""


def run_worker(
    kafka: KafkaSettings,
    policy: Policy | None,
    host: str,
    port: int,
    session_timeout_s: float,
    incidents: bool,
) -> NoReturn:
    """Raises `RunvitalsError` if it cannot start. Once started, it ends the process itself.

    With no `policy`, the one in force stays.
    """
    with bind(host, port) as listener, asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        resources = AsyncExitStack()  # held until the process ends
        app, watch = runner.run(_prepare(kafka, policy, session_timeout_s, incidents, listener, resources))
        # Runs hold no cycles, and each full collection over 100,000 of them would stall the worker.
        gc.freeze()
        gc.set_threshold(100_000, 50, 100)
        fetch_light_records()
        worker = overrides.Worker(app, loop=runner.get_loop(), quiet=True, override_logging=False)
        worker.spinner = None
        worker.finish = partial(_finish, app.intake)
        worker.add_future(watch())
        worker.execute_from_commandline()


async def _prepare(
    kafka: KafkaSettings,
    policy: Policy | None,
    session_timeout_s: float,
    incidents: bool,
    listener: socket.socket,
    resources: AsyncExitStack,
) -> tuple[overrides.App, Callable[[], Awaitable[None]]]:
    shapes = await ensure_topics(kafka)
    for topic, (_, limit) in shapes.items():
        if limit < MIN_RECORD_LIMIT and topic not in (kafka.mutes_topic, kafka.secret_topic):
            raise TopicMismatch(
                f"the topic {topic} has max.message.bytes={limit}, and needs at least {MIN_RECORD_LIMIT}"
            )
    await fleet_secret(kafka, os.environ.get(SECRET_VARIABLE))  # so that agents need only read it
    if policy is not None:
        await send_order(kafka, order_of(policy, at_start=True))
    output = WorkerOutput(kafka, shapes, Signaller(policy or DEFAULT_POLICY) if incidents else None)
    producer = await resources.enter_async_context(open_producer(kafka))
    pipeline = Pipeline(kafka, BatchSender(kafka, producer, output.max_bytes), output, policy)
    intake = Intake(kafka, pipeline)
    options = await client_options(kafka) | group_options(kafka, session_timeout_s)
    watchdog, registry = Watchdog(kafka, pipeline, intake), CollectorRegistry()
    registry.register(watchdog)
    # They share the worker's event loop, so a blocked worker looks blocked.
    (health := web.Application()).add_routes(health_routes(registry, lambda: "ok", watchdog.readiness))
    await resources.enter_async_context(serving(listener, health))
    app = build_app(kafka, options, pipeline, intake)
    by = f"started with the policy {policy.id}" if policy else "by the policy in force"
    log.info(f"judging {kafka.events_topic} at {kafka.broker}, {by}")
    log.info(f"health and metrics on {url_of(listener)}")

    async def watch() -> None:
        """Not a Faust timer: those start only after a recovery, which is one of the things to watch."""
        with failure_is_fatal():
            await asyncio.gather(
                watchdog.watch(), watch_partitions(kafka, producer.client, output.partitions)
            )

    return app, watch


def group_options(kafka: KafkaSettings, session_timeout_s: float) -> dict[str, Any]:
    return {
        "group_id": kafka.group,
        "session_timeout_ms": int(session_timeout_s * 1000),
        "heartbeat_interval_ms": int(min(session_timeout_s / 10, 1) * 1000),  # how news of a rebalance comes
        "rebalance_timeout_ms": REBALANCE_TIMEOUT_S * 1000,
        "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
        "fetch_max_wait_ms": 200,  # other requests queue behind a fetch that waits
        "fetch_max_bytes": 4 * 2**20,  # over a batch's worth; an answer is copied several times
        "max_partition_fetch_bytes": 2 * 2**20,  # a whole batch, whose runs are each fetched and saved once
        "max_poll_interval_ms": 2**40,  # a spare worker never polls, and must not leave the group for that
    }


def build_app(
    kafka: KafkaSettings, consumer_options: dict[str, Any], pipeline: Pipeline, intake: Intake
) -> overrides.App:
    app = overrides.App(
        kafka.group,
        env={},  # or variables such as BROKER_URL and PROCESSING_GUARANTEE would win over these settings
        Table=overrides.Table,
        key_serializer="raw",
        value_serializer="raw",
        broker_request_timeout=REQUEST_TIMEOUT_S,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    app.pipeline, app.intake, app.consumer_options = pipeline, intake, consumer_options
    # Faust's producer does not wait for deliveries, and its acks commit what is not saved yet.
    app.boot_strategy.enable_kafka_producer = False

    async def judge(stream: StreamT[overrides.RecordBatches]) -> None:
        async for bundle in stream:
            if intake.is_open.is_set():  # otherwise it would come after the last checkpoint
                await pipeline.judge(bundle.batches)
            bundle.done.set()

    stages = {"runs": (kafka.events_topic, kafka.changelog_topic)}
    if pipeline.output.signaller is not None:
        stages["groups"] = kafka.signals_topic, kafka.groups_topic
    for name, (source, changelog) in stages.items():
        # With a buffer of one, Faust goes on reading the changelog after recovery.
        app.Table(name, changelog_topic=app.topic(changelog, acks=False), recovery_buffer_size=1)
        app.agent(app.topic(source, acks=False), name=f"judge-{name}")(judge)
    app.timer(TICK_EVERY_S, name="ticks")(pipeline.send_ticks)
    app.timer(1, name="checkpoints")(intake.checkpoint_if_due)
    return app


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

"""The Faust app: an agent and a table for each stage, and two timers."""

from typing import Any

from faust.types import StreamT

from runvitals.kafka import KafkaSettings
from runvitals.streams.worker import overrides
from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.metrics import Counts
from runvitals.streams.worker.pipeline import Pipeline

TICK_EVERY_S = 0.25
REBALANCE_TIMEOUT_S = 60
REQUEST_TIMEOUT_S = 70  # a request to join is answered only when the rebalance ends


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
    kafka: KafkaSettings, consumer_options: dict[str, Any], pipeline: Pipeline, intake: Intake, counts: Counts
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
    app.pipeline, app.intake, app.counts, app.consumer_options = pipeline, intake, counts, consumer_options
    # Faust's producer does not wait for deliveries, and its acks commit what is not saved yet.
    app.boot_strategy.enable_kafka_producer = False

    async def judge(stream: StreamT[overrides.RecordBatches]) -> None:
        async for bundle in stream:
            if intake.is_open.is_set():  # otherwise it would come after the last checkpoint
                await pipeline.judge(bundle.batches)
            bundle.done.set()

    stages = {"runs": (kafka.events_topic, kafka.changelog_topic)}
    if counts.incidents_enabled:
        stages["groups"] = kafka.signals_topic, kafka.groups_topic
    for name, (source, changelog) in stages.items():
        # With a buffer of one, Faust goes on reading the changelog after recovery.
        app.Table(name, changelog_topic=app.topic(changelog, acks=False), recovery_buffer_size=1)
        app.agent(app.topic(source, acks=False), name=f"judge-{name}")(judge)
    app.timer(TICK_EVERY_S, name="ticks")(pipeline.send_ticks)
    app.timer(1, name="checkpoints")(intake.checkpoint_if_due)
    return app

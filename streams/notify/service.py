"""The notifier as a process of its own, fed from the alerts, incidents, members and mutes topics."""

import asyncio
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiokafka import ConsumerRecord, TopicPartition
from prometheus_client import CollectorRegistry, Gauge

from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable
from runvitals.kafka.follower import Follower, Offsets, follow
from runvitals.streams.listening import Body, bind, health_routes, serving, url_of
from runvitals.streams.log.lateness import Judged, read_judged
from runvitals.streams.log.mutes import Mute, decode_mute
from runvitals.streams.log.topics import ensure_topics
from runvitals.streams.notify import log
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.notify.routes import Routes
from runvitals.streams.sqlite_files import OUTBOX_FILE
from runvitals.verdicts import IncidentUpdate, decode_update


async def notify(routes: Routes, kafka: KafkaSettings, data: Path, host: str, port: int) -> None:
    """Until cancelled. It raises if any part fails, so that a broken notifier does not look alive."""
    registry = CollectorRegistry()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        listener = stack.enter_context(bind(host, port))
        notifier = stack.enter_context(closing(Notifier(routes, data / OUTBOX_FILE, registry)))
        await ensure_topics(kafka)
        verdicts = await enter(follow(kafka, kafka.verdict_topics, read_judged, resume=_places(notifier)))
        mutes = await enter(follow(kafka, [kafka.mutes_topic], _read_mute))
        # All at once, so that one which has since been lifted takes no alert back.
        notifier.mute([mute async for batch in mutes.backlog() for mute in batch])
        updates = await enter(follow(kafka, [kafka.members_topic], _read_update))
        await enter(serving(listener, _health(notifier, verdicts, registry)))
        receivers = ", ".join(routes.receiver)
        log.info("delivering %s to %s; health at %s/healthz", kafka.alerts_topic, receivers, url_of(listener))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(notifier.run())
            tasks.create_task(_feed(notifier, verdicts, mutes))
            async for batch in updates.news():
                notifier.hear_of_members(batch)


async def _feed(notifier: Notifier, verdicts: Follower[Judged], mutes: Follower[Mute]) -> None:
    """The places in the topics are kept in the outbox, with the notices, and not in a consumer group."""
    async for judged in verdicts.news(log.warning):
        with suppress(KafkaUnavailable):
            if new_mutes := await mutes.poll(0):  # a mute counts before the verdicts read with it
                notifier.mute(new_mutes)
        if judged:
            places = {f"{at.topic}/{at.partition}": offset for at, offset in verdicts.positions.items()}
            await notifier.accept(judged, places)


def _places(notifier: Notifier) -> Offsets:
    saved = {source.rpartition("/"): offset for source, offset in notifier.positions().items()}
    return {TopicPartition(topic, int(n)): offset for (topic, _, n), offset in saved.items() if topic}


def _read_mute(record: ConsumerRecord) -> Mute:
    return decode_mute(record.value or b"")


def _read_update(record: ConsumerRecord) -> IncidentUpdate:
    return decode_update(record.value or b"")


def _health(notifier: Notifier, verdicts: Follower[Judged], registry: CollectorRegistry) -> web.Application:
    kafka_up = Gauge("runvitals_notify_kafka_up", "1 while Kafka answers", registry=registry)
    kafka_up.set_function(lambda: not verdicts.outage)
    lag = Gauge("runvitals_notify_lag_records", "Verdict changes not yet read", registry=registry)
    lag.set_function(lambda: verdicts.lag_records)

    def alive() -> Body:
        return {"alive": True, "receivers": msgspec.to_builtins(notifier.status())}

    def ready() -> tuple[bool, Body]:
        is_ready = not verdicts.outage and notifier.store_error is None
        return is_ready, {"ready": is_ready}

    application = web.Application()
    application.add_routes(health_routes(registry, alive, ready))
    return application

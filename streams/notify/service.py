"""The notifier as a process of its own, beside Kafka, with health and metrics."""

import asyncio
from contextlib import AsyncExitStack, closing
from pathlib import Path

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
from prometheus_client.exposition import choose_encoder

from runvitals.kafka import KafkaSettings
from runvitals.streams.listening import bind, url_of
from runvitals.streams.notify import log
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.notify.outbox_file import OUTBOX_FILE
from runvitals.streams.notify.routes import Routes
from runvitals.streams.notify.topics import TopicFeed, open_feed
from runvitals.streams.topics.creation import ensure_topics


async def notify(routes: Routes, kafka: KafkaSettings, data: Path, host: str, port: int) -> None:
    """Until cancelled. It raises if any part fails, so that a broken notifier does not look alive."""
    registry = CollectorRegistry()
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(bind(host, port))
        notifier = stack.enter_context(closing(Notifier(routes, data / OUTBOX_FILE, registry)))
        await ensure_topics(kafka)
        feed = await stack.enter_async_context(open_feed(notifier, kafka))
        runner = web.AppRunner(_health_application(notifier, feed, registry), access_log=None)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        receivers = ", ".join(routes.receiver)
        log.info("delivering %s to %s; health at %s/healthz", kafka.alerts_topic, receivers, url_of(listener))
        async with asyncio.TaskGroup() as tasks:
            for task in (notifier.run(), feed.follow_alerts(), feed.follow_incidents(), feed.watch_kafka()):
                tasks.create_task(task)


def _health_application(notifier: Notifier, feed: TopicFeed, registry: CollectorRegistry) -> web.Application:
    ProcessCollector(registry=registry)
    kafka_up = Gauge("runvitals_notify_kafka_up", "1 while Kafka answers", registry=registry)
    kafka_up.set_function(lambda: feed.kafka_is_up)
    lag = Gauge("runvitals_notify_lag_records", "Verdict changes not yet read", registry=registry)
    lag.set_function(lambda: feed.lag_records)

    async def alive(request: web.Request) -> web.Response:
        return web.json_response({"alive": True, "receivers": msgspec.to_builtins(notifier.status())})

    async def ready(request: web.Request) -> web.Response:
        is_ready = feed.kafka_is_up and notifier.store_error is None
        return web.json_response({"ready": is_ready}, status=200 if is_ready else 503)

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder("")
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    application = web.Application()
    application.add_routes(
        [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)]
    )
    return application

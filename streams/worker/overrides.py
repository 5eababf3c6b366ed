"""Every override of Faust's internals, for faust-streaming 0.15.3.

tests/worker/ has a test for each, which fails without it: see test_overrides.py.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.stores import memory
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, EventT
from faust.types.tuples import ConsumerMessage, Message

from runvitals.kafka.internals import leave_hung_brokers
from runvitals.streams.worker.failures import failure_is_fatal
from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.reader import Batch, GroupReader

DROPPED_AFTER_S = 0.5


class RecordBatches:
    """The value of one Faust message. A message costs several tasks, so it carries whole batches."""

    def __init__(self, batches: list[Batch]) -> None:
        self.batches = batches
        self.done = asyncio.Event()


class App(faust.App):
    pipeline: Pipeline
    intake: Intake
    consumer_options: Mapping[str, Any]

    def _new_transport(self) -> "Transport":
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """The table is in memory, and the working directory may be read-only."""


class ConsumerThread(driver.AIOKafkaConsumerThread):
    app: App

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        """Faust's own reads aborted records, and passes over a gap left by retention without a word."""
        consumer = AIOKafkaConsumer(
            **self.app.consumer_options,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="none",
        )
        leave_hung_brokers(consumer)
        self._reader = GroupReader(consumer, self.thread_loop)
        return consumer

    async def start(self) -> None:
        await super().start()
        self.app.intake.reader = self._reader


class Consumer(driver.Consumer):
    app: App
    _in_hand: Iterable[RecordBatches] = ()

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """A fetch of events or of signals becomes one message, and so does each batch of a changelog."""
        await self._wait_until_dealt_with()
        if not self.flow_active:
            await self.can_resume_flow.wait()
        batches = await self.app.intake.fetch()
        changelogs = self.app.tables.changelog_topics
        bundles = [
            RecordBatches([batch for batch in batches if batch.source.topic == topic])
            for topic in sorted({batch.source.topic for batch in batches} - changelogs)
        ]
        bundles += [RecordBatches([batch]) for batch in batches if batch.source.topic in changelogs]
        self._in_hand = bundles
        self._read_offset.clear()  # or Faust would drop, as old, what is fetched a second time
        for bundle in bundles:
            if self.flow_active:
                message = self._message(bundle)
                yield message.tp, message

    async def perform_seek(self) -> None:
        """Each fetch seeks for itself. Faust's seek to the commits could land in the middle of one."""

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        with failure_is_fatal():
            await self.app.intake.hand_over()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.app.pipeline.output.counts.rebalances += 1
        self.app.intake.assign([TopicPartition(*source) for source in assigned])
        await super().on_partitions_assigned(assigned, generation_id)
        self.app.intake.open()

    async def _wait_until_dealt_with(self) -> None:
        """Faust empties its queues in a rebalance and tells nobody, so the wait has to end by itself."""
        while waiting := [bundle for bundle in self._in_hand if not bundle.done.is_set()]:
            with suppress(TimeoutError):
                async with asyncio.timeout(DROPPED_AFTER_S):
                    await waiting[-1].done.wait()
                continue
            if not self.app.pipeline.is_writing:
                return

    def _message(self, bundle: RecordBatches) -> Message:
        batch = bundle.batches[0]
        value: Any = bundle
        return ConsumerMessage(
            batch.source.topic,
            batch.source.partition,
            offset=batch.end - 1,
            timestamp=0.0,
            timestamp_type=0,
            headers=None,
            key=None,
            value=value,
            checksum=None,
            serialized_value_size=0,
            generation_id=self.app.consumer_generation_id,
        )


class Transport(driver.Transport):
    Consumer = Consumer


class Store(memory.Store[bytes, Any]):
    app: App

    def apply_changelog_batch(
        self, batch: Iterable[EventT[Any]], to_key: Callable[[Any], Any], to_value: Callable[[Any], Any]
    ) -> None:
        for event in batch:
            bundle: Any = event.value
            (fetched,) = bundle.batches
            if partition := self.app.pipeline.partitions.get(fetched.source):
                with failure_is_fatal():
                    self.app.pipeline.output.counts.stale_saves += partition.restore(fetched)
            bundle.done.set()


class Table(faust.Table[bytes, Any]):
    def _new_store(self) -> Store:
        return Store("memory://", self.app, self, loop=self.loop)


class Worker(faust.Worker):
    finish: Callable[[BaseException | None], Coroutine[Any, Any, None]]

    async def on_stop(self) -> None:
        """`finish` ends the process. Faust's own shutdown saves nothing of ours, and can hang."""
        await self.finish(self.crash_reason or self.app.crash_reason)

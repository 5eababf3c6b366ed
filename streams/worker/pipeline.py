"""The order of writes: a verdict before the state that made it, and that state before the offset."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from runvitals.kafka import KafkaSettings
from runvitals.streams.records.events_topic import TICK_VALUE
from runvitals.streams.worker.broker_clock import BrokerClock
from runvitals.streams.worker.changelog import entry_record, tombstone_record
from runvitals.streams.worker.exits import failure_is_fatal
from runvitals.streams.worker.folding import RecordFolder
from runvitals.streams.worker.output import Output
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.reader import Batch, GroupReader, ResumePoint
from runvitals.streams.worker.sender import Sender, Unsent

log = logging.getLogger(__name__)

CHECKPOINT_S = 5.0
MAX_SAVES_PER_S = 2500
"""Beyond this, checkpoints come less often, so that saving cannot crowd out judging."""
MAX_CHECKPOINT_S = 30.0
MIN_SAVES_AT_ONCE = 100


class Pipeline:
    """Every write is made and awaited inside `_writing`, so nobody who enters finds a verdict in flight."""

    def __init__(self, kafka: KafkaSettings, sender: Sender, output: Output, folder: RecordFolder) -> None:
        self.partitions: dict[int, Partition] = {}
        self.checkpointed_at = time.time()
        self.ticked_at = 0.0
        self._kafka = kafka
        self._sender = sender
        self._output = output
        self._folder = folder
        self._lock = asyncio.Lock()
        self._checkpointing = asyncio.Lock()
        self._last_batch_size = 0
        self._clock = BrokerClock()

    @property
    def is_writing(self) -> bool:
        return self._lock.locked()

    async def judge(self, batches: list[Batch]) -> None:
        async with self._writing():
            with_news: list[tuple[Partition, str]] = []
            for batch in batches:
                partition = self.partitions.get(batch.source.partition)
                if partition is not None and batch.start == partition.position:
                    with_news += [(partition, run_id) for run_id in self._folder.fold(partition, batch)]
                    self._clock.has_passed(partition.observed_at)
            self._last_batch_size = sum(len(batch.records) for batch in batches)
            await self._sender.deliver(self._output.take())
            await self._save(with_news)  # at once, so that a crash repeats the verdicts of one batch at most

    def checkpoint_is_due(self) -> bool:
        unsaved = sum(len(partition.unsaved) for partition in self.partitions.values())
        interval_s = max(CHECKPOINT_S, min(unsaved / MAX_SAVES_PER_S, MAX_CHECKPOINT_S))
        return time.time() - self.checkpointed_at > interval_s

    async def checkpoint(self, reader: GroupReader) -> None:
        """Saves every changed run, with batches served between, then commits the offsets it began with."""
        async with self._checkpointing:
            async with self._writing():
                restored = self._restored()
                resume_points = {partition: partition.resume_point() for partition in restored}
                await self._bury(restored)
                for partition in restored:
                    partition.unsaved.update(partition.saves.far_behind())
                unsaved = [(partition, run_id) for partition in restored for run_id in partition.unsaved]
            while unsaved:
                count = max(MIN_SAVES_AT_ONCE, self._last_batch_size // 2)  # or a backlog would starve it
                async with self._writing():
                    await self._save(unsaved[-count:])
                del unsaved[-count:]
            await self._commit(reader, resume_points)
            self.checkpointed_at = time.time()

    async def send_ticks(self) -> None:
        """A due run is judged when its tick is read back, behind every event that arrived before it."""
        async with self._writing():
            now, outbox = self._clock.now(), Unsent()
            due = [each for each in self._restored() if each.last_tick < each.position and each.is_due(now)]
            for partition in due:
                outbox[self._kafka.events_topic, partition.number].append((None, TICK_VALUE, []))
            for partition, receipt in zip(due, await self._sender.deliver(outbox), strict=True):
                partition.last_tick = receipt.offset
                self._clock.set(receipt.timestamp / 1000)
            self._output.counts.ticks += len(due)
            self.ticked_at = time.time()

    async def report_loss(self, partition: Partition, first: int, resume_at: int) -> None:
        lost = resume_at - first
        problem = (
            f"retention deleted {lost} records from this offset on before any worker had read them; "
            "verdicts may be missing or wrong for the runs that they belonged to"
        )
        log.error("EVENTS LOST at %s[%d]@%d: %s", self._kafka.events_topic, partition.number, first, problem)
        async with self._writing():
            self._output.counts.records_lost += lost
            self._output.report("retention", partition.number, first, time.time(), problem)
            await self._sender.deliver(self._output.take())

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        """A failure ends the process inside the lock, before anyone can save a run whose verdict was lost."""
        async with self._lock:
            with failure_is_fatal():
                yield

    def _restored(self) -> list[Partition]:
        return [partition for partition in self.partitions.values() if partition.is_restored]

    async def _save(self, runs: Iterable[tuple[Partition, str]]) -> None:
        topic, outbox = self._kafka.changelog_topic, Unsent()
        max_bytes = self._sender.max_bytes[topic]
        for partition, run_id in runs:
            if run_id in partition.unsaved:
                record = entry_record(run_id, partition.entries[run_id])
                if (size := len(record[1] or b"")) > max_bytes:
                    self._drop_oversized(partition, run_id, size)
                    record = entry_record(run_id, partition.entries[run_id])
                partition.unsaved.remove(run_id)
                outbox[topic, partition.number].append(record)
        await self._sender.deliver(self._output.take())
        await self._sender.deliver(outbox)

    async def _commit(self, reader: GroupReader, resume_points: dict[Partition, ResumePoint]) -> None:
        moved = {partition: mark for partition, mark in resume_points.items() if mark != partition.committed}
        commits = {TopicPartition(self._kafka.events_topic, each.number): moved[each] for each in moved}
        if commits and await reader.commit(commits):
            for partition, resume_point in moved.items():
                partition.committed = resume_point

    def _drop_oversized(self, partition: Partition, run_id: str, size: int) -> None:
        """Kafka would refuse the record at every restart."""
        problem = (
            f"the run's state of {size} bytes is too large to save, so it was dropped; "
            f"raise max.message.bytes of {self._kafka.changelog_topic}"
        )
        log.error("run %r: %s", run_id, problem)
        entry = partition.entries[run_id]
        entry.origins = None
        partition.keep(run_id, entry, None)
        self._output.report("state_too_large", partition.number, entry.offset, time.time(), problem, run_id)

    async def _bury(self, partitions: list[Partition]) -> None:
        outbox = Unsent()
        for partition in partitions:
            for run_id, offset in partition.remove_old_markers():
                outbox[self._kafka.changelog_topic, partition.number].append(tombstone_record(run_id, offset))
        await self._sender.deliver(outbox)

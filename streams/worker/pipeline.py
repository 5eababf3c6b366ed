"""The order of writes: verdicts and signals, then the state that made them, then the offset."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from runvitals.kafka import KafkaSettings
from runvitals.streams.log.changelog import entry_record, tombstone_record
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.worker.failures import failure_is_fatal
from runvitals.streams.worker.group_partition import GroupPartition
from runvitals.streams.worker.output import WorkerOutput
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.reader import Batch, GroupReader, ResumePoint
from runvitals.streams.worker.run_partition import WATERMARK_SLACK_S, RunPartition
from runvitals.streams.worker.sender import BatchSender, Unsent
from runvitals.tables.policy import Policy

log = logging.getLogger(__name__)

CHECKPOINT_S = 5.0
MAX_SAVES_PER_S = 1000
"""Beyond this, checkpoints come less often, so that saving cannot crowd out judging."""
MAX_CHECKPOINT_S = 30.0
MIN_SAVES_AT_ONCE = 100
SAVE_PAUSE_S = 0.02
"""Between a checkpoint's writes while events flow, which keeps it from delaying their verdicts."""
BUSY_ANSWER_S = 0.5
"""By then a busy partition has raised its watermark unasked."""
ASK_AGAIN_S = 10.0


class BrokerClock:
    """The broker's time, by which runs fall due. It decides when a tick is written, and never a verdict."""

    def __init__(self) -> None:
        self._ahead_s = 0.0

    def now(self) -> float:
        return time.time() + self._ahead_s

    def has_passed(self, appended_at: float) -> None:
        """Any record shows that the broker's clock has come at least this far."""
        self._ahead_s = max(self._ahead_s, appended_at - time.time())

    def set(self, appended_at: float) -> None:
        """A record that was only just written shows where it is."""
        self._ahead_s = appended_at - time.time()


class Pipeline:
    """Every write is made inside `_writing`. While one hangs, judging goes on and nothing is saved."""

    def __init__(
        self, kafka: KafkaSettings, sender: BatchSender, output: WorkerOutput, policy: Policy | None
    ) -> None:
        self.partitions: dict[TopicPartition, Partition] = {}
        """Of both stages, by source and by changelog."""
        self.runs: list[RunPartition] = []
        self.groups: list[GroupPartition] = []
        self.checkpointed_at = time.time()
        self.ticked_at = 0.0
        self.clock = BrokerClock()
        self.output = output
        self._kafka, self._sender, self._policy = kafka, sender, policy
        self._lock = asyncio.Lock()
        self._checkpointing = asyncio.Lock()
        self._to_save: set[tuple[Partition, str]] = set()
        self._last_batch_size = 0
        self._judged_at = 0.0
        self._asked_at: dict[int, float] = {}
        """When each events partition was last sent a tick."""

    @property
    def is_writing(self) -> bool:
        return self._lock.locked()

    @property
    def every_partition(self) -> list[Partition]:
        return [*self.runs, *self.groups]

    def assign(self, sources: Collection[TopicPartition]) -> None:
        kafka, new = self._kafka, sorted(set(sources) - self.partitions.keys())
        self.runs = [each for each in self.runs if each.source in sources] + [
            RunPartition(kafka, number, self._policy, self.output)
            for topic, number in new
            if topic == kafka.events_topic
        ]
        self.groups = [each for each in self.groups if each.source in sources] + [
            GroupPartition(kafka, number, self.output)
            for topic, number in new
            if topic == kafka.signals_topic
        ]
        self.partitions = {at: each for each in self.every_partition for at in (each.source, each.changelog)}

    async def judge(self, batches: list[Batch]) -> None:
        async with self._writing():
            with_news: list[tuple[Partition, str]] = []
            for batch in batches:
                partition = self.partitions.get(batch.source)
                if partition is not None and batch.start == partition.position:
                    with_news += [(partition, key) for key in partition.judge(batch)]
                    if isinstance(partition, RunPartition):
                        self.clock.has_passed(partition.observed_at)
                        self._judged_at = time.monotonic()
            if batches[0].source.topic == self._kafka.events_topic:
                self._last_batch_size = sum(len(batch.records) for batch in batches)
            await self._save(with_news)  # at once, so that a crash repeats the verdicts of one batch at most

    def checkpoint_is_due(self) -> bool:
        unsaved = sum(len(partition.table.unsaved) for partition in self.every_partition)
        interval_s = max(CHECKPOINT_S, min(unsaved / MAX_SAVES_PER_S, MAX_CHECKPOINT_S))
        return time.time() - self.checkpointed_at > interval_s

    async def checkpoint(self, reader: GroupReader) -> None:
        """Saves every changed key, with batches served between, then commits the offsets it began with."""
        async with self._checkpointing:
            async with self._writing():
                await self._sender.deliver(self.output.take(watermarks=True))
                restored = [partition for partition in self.every_partition if partition.is_restored]
                resume_points = {partition: partition.resume_point() for partition in restored}
                await self._bury(restored)
                for partition in restored:
                    partition.table.unsaved.update(partition.saves.far_behind())
                unsaved = [(partition, key) for partition in restored for key in partition.table.unsaved]
                is_saved = not self._sender.in_flight
            while unsaved or not is_saved:
                count = max(MIN_SAVES_AT_ONCE, self._last_batch_size // 2)  # or a backlog would starve it
                async with self._writing():
                    is_saved = await self._save(unsaved[-count:])
                if is_saved:
                    del unsaved[-count:]
                if not is_saved or time.monotonic() - self._judged_at < 2 * SAVE_PAUSE_S:
                    await asyncio.sleep(SAVE_PAUSE_S)
            await self._commit(reader, resume_points)
            self.checkpointed_at = time.time()

    async def send_ticks(self) -> None:
        """A due run is judged when its tick is read back, behind every event that arrived before it."""
        async with self._writing():
            await self._sender.deliver(self.output.take(watermarks=True))
            now, outbox = self.clock.now(), Unsent()
            due = {
                each.number: each
                for each in self.runs
                if each.is_restored and each.last_tick < each.position and each.is_due(now)
            }
            for number in due.keys() | self._holding_up_groups(now):
                if (to := (self._kafka.events_topic, number)) not in self._sender.in_flight:
                    outbox[to].append((None, TICK_VALUE, []))
                    self._asked_at[number] = now
            receipts = await self._sender.deliver(outbox)
            for to in outbox.keys() & receipts.keys():
                number, receipt = to[1], receipts[to]
                if number in due:
                    due[number].last_tick = receipt.offset
                self._asked_at[number] = receipt.timestamp / 1000
                self.clock.set(receipt.timestamp / 1000)
            self.output.counts.ticks += len(outbox)
            if not self._sender.in_flight:
                self.ticked_at = time.time()

    def _holding_up_groups(self, now: float) -> Iterator[int]:
        """The events partitions, whoever has them, whose watermark only a tick will raise far enough."""
        for groups in self.groups:
            instant = groups.waits_for()
            if (
                groups.is_restored
                and instant < now
                and instant // 1 + 1 + WATERMARK_SLACK_S + BUSY_ANSWER_S < now
            ):
                for number, watermark in enumerate(groups.watermarks):
                    asked_at = self._asked_at.get(number, 0)
                    has_answered = watermark >= asked_at // 1 - WATERMARK_SLACK_S
                    if watermark <= instant and (has_answered or now - asked_at > ASK_AGAIN_S):
                        yield number

    async def report_loss(self, partition: Partition, first: int, resume_at: int) -> None:
        lost = resume_at - first
        problem = (
            f"retention deleted {lost} records from this offset on before any worker had read them; "
            "verdicts may be missing or wrong for the runs that they belonged to"
        )
        log.error("EVENTS LOST at %s[%d]@%d: %s", *partition.source, first, problem)
        async with self._writing():
            self.output.counts.records_lost += lost
            if isinstance(partition, RunPartition):
                self.output.report("retention", partition.number, first, time.time(), problem)
                await self._sender.deliver(self.output.take())

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        """A failure ends the process inside the lock, before anyone can save a run whose verdict was lost."""
        async with self._lock:
            with failure_is_fatal():
                yield

    async def _save(self, keys: Iterable[tuple[Partition, str]]) -> bool:
        """Sends all that judging has produced, and only then the states. Returns False if a write hangs."""
        self._to_save.update(keys)
        await self._sender.deliver(self.output.take(signals=bool(self._to_save)))
        if self._sender.in_flight:
            return False
        outbox, closed = Unsent(), []
        while self._to_save:
            partition, key = self._to_save.pop()
            if key in partition.table.unsaved:
                record = entry_record(key, partition.entry(key))
                if not self.output.fits(partition.changelog.topic, record[1] or b""):
                    partition.close_oversized(key)  # or it would stop the worker at every restart
                    closed.append((partition, key))
                else:
                    partition.table.unsaved.remove(key)
                    outbox[partition.changelog].append(record)
        await self._sender.deliver(outbox)
        return await self._save(closed) if closed else not self._sender.in_flight

    async def _commit(self, reader: GroupReader, resume_points: dict[Partition, ResumePoint]) -> None:
        moved = {partition: mark for partition, mark in resume_points.items() if mark != partition.committed}
        if moved and await reader.commit({partition.source: mark for partition, mark in moved.items()}):
            for partition, resume_point in moved.items():
                partition.committed = resume_point

    async def _bury(self, partitions: list[Partition]) -> None:
        outbox = Unsent()
        for partition in partitions:
            for key, offset in partition.remove_old_markers():
                outbox[partition.changelog].append(tombstone_record(key, offset))
        await self._sender.deliver(outbox)

"""Decides what to fetch. The table alone says where each partition stands, whatever Faust has dropped."""

import asyncio
from collections.abc import Collection
from itertools import islice
from math import inf

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable
from runvitals.streams.log.policy_topic import read_policies
from runvitals.streams.worker.failures import TopicRewound, TopicWidened
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.reader import Batch, GroupReader
from runvitals.streams.worker.run_partition import RunPartition

FETCH_TIMEOUT_S = 0.5
KEYS_SAMPLED = 50
"""Hashing them all would add a second to a large recovery."""


class Intake:
    def __init__(self, kafka: KafkaSettings, pipeline: Pipeline) -> None:
        self.is_open = asyncio.Event()
        """Clear while the group rebalances."""
        self.is_leaving = False
        self.has_handed_over = True
        self.reader: GroupReader
        """Set once Faust has started the consumer."""
        self._kafka, self._pipeline = kafka, pipeline
        self._assignments = 0
        self._unverified: set[Partition] = set()

    @property
    def has_reader(self) -> bool:
        return hasattr(self, "reader")

    def assign(self, sources: Collection[TopicPartition]) -> None:
        self._assignments += 1
        self._pipeline.assign(sources)
        for partition in self._pipeline.every_partition:
            partition.restore_until = inf
        self._unverified.clear()

    def open(self) -> None:
        if not self.is_leaving:
            self.has_handed_over = False
            self.is_open.set()

    async def hand_over(self) -> None:
        """Whoever gets the partitions next starts where this worker stops, and so repeats nothing."""
        self.is_open.clear()
        await self._pipeline.checkpoint(self.reader)
        self.has_handed_over = True

    async def leave(self) -> None:
        self.is_leaving = True
        if self.is_open.is_set():
            await self.hand_over()
        if self.has_reader:
            await self.reader.leave()

    async def checkpoint_if_due(self) -> None:
        if self.is_open.is_set() and self._pipeline.checkpoint_is_due():
            await self._pipeline.checkpoint(self.reader)

    async def fetch(self) -> list[Batch]:
        await self.is_open.wait()
        assignment, partitions = self._assignments, self._pipeline.every_partition
        if unlocated := [partition for partition in partitions if partition.restore_until == inf]:
            await self._locate(unlocated)
            return []
        if unverified := [partition for partition in self._unverified if partition.is_restored]:
            await self._verify(unverified)
        wanted = {partition.changelog: partition.saves.position for partition in partitions}
        wanted |= {each.source: each.position for each in partitions if each.is_restored}
        patient = {each.changelog for each in partitions if each.is_restored}
        patient |= {each.source for each in self._pipeline.groups}
        try:
            batches = await self.reader.fetch(wanted, FETCH_TIMEOUT_S, patient)
        except OffsetOutOfRangeError as error:
            ((source, offset),) = error.args[0].items()
            await self._skip_deleted(source, offset)
            return []
        return batches if self.is_open.is_set() and assignment == self._assignments else []

    async def _locate(self, partitions: list[Partition]) -> None:
        """The commits are read first. The state behind them is then in the changelog, whoever owns it now."""
        assignment = self._assignments
        resume_points = await self.reader.resume_points([partition.source for partition in partitions])
        ends = await self.reader.ends([partition.changelog for partition in partitions])
        try:
            policies = await read_policies(self._kafka)
        except KafkaUnavailable:
            await asyncio.sleep(FETCH_TIMEOUT_S)  # the partitions stay unlocated, so this is tried again
            return
        if assignment == self._assignments:
            for partition in partitions:
                partition.resume(resume_points.get(partition.source), ends[partition.changelog])
                if isinstance(partition, RunPartition):
                    partition.note_policies(policies)
            self._unverified = set(partitions)

    async def _verify(self, partitions: list[Partition]) -> None:
        self._unverified.difference_update(partitions)
        for partition in partitions:
            # For partitions that were added while no worker ran.
            if not all(map(partition.is_home_of, islice(partition.offsets, KEYS_SAMPLED))):
                raise TopicWidened(self._kafka, partition.source.topic)
        # Deleting a topic deletes its commits, so a new one is read from 0 and its events pass for old ones.
        uncommitted = [each for each in partitions if each.committed is None and _highest_offset(each) >= 0]
        if applied := {partition.source: _highest_offset(partition) for partition in uncommitted}:
            for source, end in (await self.reader.ends(list(applied))).items():
                if end <= applied[source]:
                    raise TopicRewound(source, applied[source])

    async def _skip_deleted(self, source: TopicPartition, offset: int) -> None:
        start = (await self.reader.starts([source]))[source]
        if start <= offset:
            raise TopicRewound(source, offset)
        partition = self._pipeline.partitions.get(source)
        if partition is None:
            return
        if source == partition.changelog:
            partition.saves.position = max(partition.saves.position, start)
            return
        first_unread = max(partition.position, _highest_offset(partition) + 1)
        is_new_here = partition.committed is None and first_unread == 0
        if first_unread < start and not is_new_here:
            await self._pipeline.report_loss(partition, first_unread, start)
        partition.position = max(partition.position, start)


def _highest_offset(partition: Partition) -> int:
    return max(partition.offsets.values(), default=-1) if isinstance(partition, RunPartition) else -1

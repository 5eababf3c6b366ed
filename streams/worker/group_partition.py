"""The second stage: a partition of the signals topic, and its groups.

A group's offset is the watermark at which it was last touched, since signals are applied in the order of
their stamps and not of the topic.
"""

import logging
from collections import deque

from aiokafka import ConsumerRecord, TopicPartition

from runvitals.kafka import KafkaSettings
from runvitals.kafka.follower import place_of
from runvitals.streams.log.alarms import alarm_key
from runvitals.streams.log.changelog import is_newer
from runvitals.streams.log.signals import SIGNAL_RECORD
from runvitals.streams.spilling import SpillingSignalQueue
from runvitals.streams.worker.output import WorkerOutput
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.reader import Batch, ResumePoint
from runvitals.tables.across.group_table import GroupTable
from runvitals.tables.across.groups import GROUP_VERSION, Group
from runvitals.tables.across.signals import Signal, Succeeded
from runvitals.tables.codec import UnreadableState

log = logging.getLogger(__name__)

SUCCESS_MAY_WAIT_S = 10
"""For idle partitions, unless it ends an outage. Each wait is ended by a tick on every one of them."""


class GroupPartition(Partition):
    state_version = GROUP_VERSION
    table: GroupTable

    def __init__(self, kafka: KafkaSettings, number: int, output: WorkerOutput) -> None:
        table = GroupTable(SpillingSignalQueue(), updates=True)
        super().__init__(TopicPartition(kafka.signals_topic, number), kafka.groups_topic, table)
        table.saved_at = self.offsets
        self.watermarks = [0] * output.events_partitions
        self._output = output
        self._unapplied: deque[tuple[int, float]] = deque()
        """The records that may still have a signal waiting, each with its latest stamp."""
        self._urgent_until = 0.0

    def judge(self, batch: Batch) -> list[str]:
        for record in batch.records:
            self._read(record)
        self.position = batch.end
        table, watermark = self.table, min(self.watermarks)
        if watermark <= table.judged_until:
            return []
        unsaved, table.unsaved = table.unsaved, set()
        table.advance(watermark)
        news = self._send_incidents()
        # Most signals leave no group behind, and then there is nothing to mark as forgotten.
        touched = [key for key in table.unsaved if key in table.states or key in self.offsets]
        self.offsets.update(dict.fromkeys(touched, watermark))
        unsaved.update(touched)
        table.unsaved = unsaved
        while self._unapplied and self._unapplied[0][1] < watermark:
            self._unapplied.popleft()
        return news

    def waits_for(self) -> float:
        """The instant that the watermark has to pass for something to happen."""
        table = self.table
        patience_s = 0 if self._urgent_until >= table.judged_until else SUCCESS_MAY_WAIT_S
        return min(table.waiting.first_stamp() + patience_s, table.schedule.next_due())

    def resume(self, committed: ResumePoint | None, changelog_end: int) -> None:
        super().resume(committed, changelog_end)
        if committed is not None:
            self.table.judged_until = max(self.table.judged_until, committed.watermark)

    def resume_point(self) -> ResumePoint:
        position = self._unapplied[0][0] if self._unapplied else self.position
        return ResumePoint(position, self.saves.floor(), int(self.table.judged_until))

    def is_committed(self, offset: int) -> bool:
        return self.committed is not None and offset <= self.committed.watermark

    def is_home_of(self, key: str) -> bool:
        return self._output.group_home(key) == self.number

    def close_oversized(self, key: str) -> None:
        at = self.table.judged_until
        self.table.close(key, self.table.unpacked(key, at), "state_too_large", at)
        self._send_incidents()

    def _read(self, record: ConsumerRecord) -> None:
        try:
            signals, watermarks = SIGNAL_RECORD.decode(record.value or b"")
        except UnreadableState as error:
            if is_newer(record.value or b"", SIGNAL_RECORD.version):
                raise
            log.error("skipped %s: %s", place_of(record), error)
            return
        for number, watermark in watermarks.items():
            self.watermarks[number] = max(self.watermarks[number], watermark)
        if signals:
            self.table.waiting.add(signals)
            self._unapplied.append((record.offset, max(signal.stamp for signal in signals)))
            self._urgent_until = max(self._urgent_until, *map(self._urgent_stamp, signals))

    def _urgent_stamp(self, signal: Signal) -> float:
        if type(signal) is Succeeded:
            group = self.table.states.get(signal.key)
            if group is None or (isinstance(group, Group) and not group.is_open):
                return 0.0
        return signal.stamp

    def _send_incidents(self) -> list[str]:
        incidents = self.table.take_changes()
        keys = [f"{check}:{group}" for _, check, group in map(alarm_key, incidents)]
        for key, incident in zip(keys, incidents, strict=True):
            self._output.incident(key, incident)
        for update in self.table.take_updates():
            self._output.update(update)
        return keys

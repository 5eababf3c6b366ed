"""The first stage: a partition of the events topic, and its runs."""

from collections import defaultdict
from typing import Any

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace

from runvitals.events import EVENT_TYPES, Action, Event, ModelCall
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.streams.log.events_topic import (
    Bad,
    Forwarded,
    Misplaced,
    PartitionClock,
    Tick,
    classify,
    dated_back,
    observed_at,
)
from runvitals.streams.log.policies import LoggedPolicy, follow_order, in_force_before, order_of
from runvitals.streams.worker.output import RejectKind, WorkerOutput
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.reader import Batch, ResumePoint
from runvitals.tables.codec import STATE_VERSION
from runvitals.tables.engine import RunFold
from runvitals.tables.keyed import KeyedTable
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run

WATERMARK_SLACK_S = 1
"""A partition's next leader may have a clock that is a little behind."""

_EVENT_KINDS = frozenset(EVENT_TYPES.values())
"""`isinstance` is slow on structs, which have a metaclass."""
_DECODED_AT_ONCE = 512
"""Decoding and judging in turn evict each other's code from the CPU's cache, and a whole batch its data."""
_SPENDERS = frozenset({Action, ModelCall})


class RunPartition(Partition):
    state_version = STATE_VERSION

    def __init__(
        self, kafka: KafkaSettings, number: int, policy: Policy | None, output: WorkerOutput
    ) -> None:
        self._fold = RunFold(policy or DEFAULT_POLICY, output.signaller)
        table = KeyedTable[Run, Event](self._fold)
        super().__init__(TopicPartition(kafka.events_topic, number), kafka.changelog_topic, table)
        table.on_close = self._report_closed
        self.observed_at = 0.0
        """The append time of the last record judged."""
        self.last_tick = -1
        """The offset of the last tick that this worker wrote."""
        self._output = output
        self._first_order = order_of(policy or DEFAULT_POLICY, at_start=policy is not None)
        """It applies until the log names one."""
        self._policies: list[LoggedPolicy] = []
        """All that were ever in force."""
        self._in_force: LoggedPolicy | None = None
        self._watermark = 0
        self._clock = PartitionClock()
        self._held: dict[int, float] = {}
        """The records of the batch in hand that came just after an outage."""
        self._with_news: set[str] = set()

    def judge(self, batch: Batch) -> set[str]:
        self._with_news = set()
        self._held = self._clock.read(batch.records)
        self._find_policy(batch.start)
        for start in range(0, len(batch.records), _DECODED_AT_ONCE):
            self._judge_records(batch.records[start : start + _DECODED_AT_ONCE])
        self.position = batch.end
        if batch.records:
            self.observed_at = observed_at(batch.records[-1])
            self._raise_watermark(batch.records[-1])
        return self._with_news

    def _judge_records(self, records: list[ConsumerRecord]) -> None:
        table, offsets, held, output = self.table, self.offsets, self._held, self._output
        partitions, feed = output.events_partitions, table.feed
        items: list[Any] = [classify(record, partitions, offsets) for record in records]
        events, spent = 0, defaultdict[str | None, int](int)
        for record, event in zip(records, items, strict=True):
            if type(event) not in _EVENT_KINDS and not (event := self._take_other(event, record)):
                continue
            run_id, offset, at = event.run_id, record.offset, record.timestamp / 1000
            if offset <= offsets.get(run_id, -1):
                continue
            offsets[run_id] = offset
            run = feed(run_id, event, dated_back(event.ts, at, held[offset]) if offset in held else at)
            if table.changes:
                self._send_verdicts(run_id)
            if run is None or not run.resent:
                events += 1
                if type(event) in _SPENDERS and (tokens := event.tokens):
                    spent[None if run is None else run.identity.agent] += tokens
        output.counts.events += events
        for agent, tokens in spent.items():
            output.counts.note_tokens(agent, tokens)

    def resume(self, committed: ResumePoint | None, changelog_end: int) -> None:
        if committed is not None and committed.position > self.position:
            self._clock = PartitionClock(committed.clock_reached, committed.clock_held_until)
        super().resume(committed, changelog_end)

    def resume_point(self) -> ResumePoint:
        return ResumePoint(self.position, self.saves.floor(), 0, self._clock.reached, self._clock.held_until)

    def note_policies(self, policies: list[LoggedPolicy]) -> None:
        """Call it with each `resume`, which may move the position past a change."""
        self._policies, self._in_force = policies, None

    def is_due(self, now: float) -> bool:
        """Whether a tick would find work."""
        return now * 1000 >= self._clock.held_until and bool(list(self.table.due(now)))

    def is_committed(self, offset: int) -> bool:
        return self.committed is not None and offset < self.committed.position

    def is_home_of(self, key: str) -> bool:
        return partition_of(key, self._output.events_partitions) == self.number

    def close_oversized(self, run_id: str) -> None:
        self.origins.pop(run_id, None)
        self.table.close(
            run_id, self.table.unpacked(run_id, self.observed_at), "state_too_large", self.observed_at
        )
        self._send_verdicts(run_id)

    def _find_policy(self, position: int) -> None:
        if self._in_force is None:
            logged = in_force_before(self._policies, self.number, position)
            own = replace(self._first_order, partition=self.number)
            self._adopt(logged or own, is_new=logged is None)
        if self._output.signaller is not None:
            self._output.signaller.policy = self._fold.policy  # the worker's partitions share it

    def _follow(self, order: LoggedPolicy, record: ConsumerRecord) -> None:
        place = {"partition": self.number, "offset": record.offset, "observed_at": observed_at(record)}
        if logged := follow_order(self._in_force, order, **place):
            if self._output.can_keep(logged):
                self._adopt(logged, is_new=True)
            else:
                problem = "the policy is too large for the policies topic, and is not applied"
                self._output.reject("record_too_large", record, Bad(problem))

    def _adopt(self, logged: LoggedPolicy, *, is_new: bool) -> None:
        self._in_force = logged
        schedules = logged.schedules if is_new and self.number == 0 else ()  # one partition tells them
        self._fold.adopt(logged.policy, logged.live, schedules, logged.observed_at or 0)
        self._output.policy(logged, is_new)

    def _take_other(self, item: Forwarded | Misplaced | Bad | Tick, record: ConsumerRecord) -> Event | None:
        """Returns a forwarded event. Forwards are in order, so one from an earlier origin is a repeat."""
        if isinstance(item, Forwarded):
            event, (source, offset) = item
            origins = self.origins.get(event.run_id, {})
            if offset > origins.get(source, -1) and record.offset > self.offsets.get(event.run_id, -1):
                self.origins[event.run_id] = origins | {source: offset}
                return event
        elif isinstance(item, Misplaced):
            self._output.forward(record, item)
        elif isinstance(item, Bad):
            self._output.reject("invalid", record, item)
        else:
            self._tick(record)
            if item.order is not None:
                self._follow(item.order, record)
        return None

    def _tick(self, record: ConsumerRecord) -> None:
        if record.offset in self._held:
            return
        now = observed_at(record)
        for run_id in self.table.due(now):
            if record.offset >= self.offsets[run_id]:
                self.offsets[run_id] = record.offset
                self.table.fire(run_id, now)
                self._send_verdicts(run_id)

    def _raise_watermark(self, last: ConsumerRecord) -> None:
        """Timers send signals too, so the record first serves as a tick."""
        second = int(self.observed_at) - WATERMARK_SLACK_S
        if second > self._watermark and self._output.signaller is not None and last.offset not in self._held:
            self._tick(last)
            self._watermark = self._output.watermarks[self.number] = second

    def _send_verdicts(self, run_id: str) -> None:
        if changes := self.table.take_changes():
            self._output.verdicts(run_id, self.table.states.get(run_id), changes)
            self._with_news.add(run_id)

    def _report_closed(self, run_id: str, cause: str, problem: str, at: float) -> None:
        problem = f"the run was closed, as {problem}"
        if cause == "state_too_large":
            problem += f"; raise max.message.bytes of {self.changelog.topic}"
        kind: RejectKind = "state_too_large" if cause == "state_too_large" else "fold_failed"
        self._output.report(kind, self.number, self.offsets[run_id], at, problem, run_id)

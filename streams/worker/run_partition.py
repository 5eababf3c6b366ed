"""The first stage: a partition of the events topic, and its runs."""

from collections import defaultdict
from collections.abc import Iterator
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
    classify,
    dated_back,
    observed_at,
)
from runvitals.streams.log.policies import LoggedPolicy, follow_order, in_force_before, order_of
from runvitals.streams.worker.output import RejectKind, WorkerOutput
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.reader import Batch, ResumePoint
from runvitals.streams.worker.sorting import run_by_run
from runvitals.tables.codec import STATE_VERSION
from runvitals.tables.engine import RunFold
from runvitals.tables.keyed import KeyedTable
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run

WATERMARK_SLACK_S = 1
"""A partition's next leader may have a clock that is a little behind."""

_EVENT_KINDS = frozenset(EVENT_TYPES.values())
"""`isinstance` is slow on structs, which have a metaclass."""
_Events = list[tuple[Event, int, float]]
"""Of one run, each with its offset and its append time."""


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
        self._tokens = defaultdict[str | None, int](int)
        """What each agent has spent in the batch in hand."""

    def judge(self, batch: Batch) -> set[str]:
        self._with_news = set()
        self._held = self._clock.read(batch.records)
        self._find_policy(batch.start)
        left = [one for records in run_by_run(batch.records) for one in self._take(records)]
        # In the log's order: a reader takes the last forward as proof of all those before it.
        for record, item in sorted(left, key=lambda one: one[0].offset):
            if isinstance(item, Misplaced):
                self._output.forward(record, item)
            else:
                self._output.reject("invalid", record, item)
        self.position = batch.end
        while self._tokens:
            self._output.counts.note_tokens(*self._tokens.popitem())
        if batch.records:
            self.observed_at = observed_at(batch.records[-1])
            self._raise_watermark(batch.records[-1])
        return self._with_news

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

    def _take(self, records: list[ConsumerRecord]) -> Iterator[tuple[ConsumerRecord, Bad | Misplaced]]:
        """Of one run. Yields those that are not to be judged here."""
        offsets, count = self.offsets, self._output.events_partitions
        events: _Events = []
        for record in records:
            item: Any = classify(record, count, offsets)
            if type(item) in _EVENT_KINDS:
                if not events:
                    offsets.setdefault(item.run_id, -1)  # so that its id is hashed only once
                events.append((item, record.offset, record.timestamp / 1000))
            elif isinstance(item, Forwarded):
                self._apply(events)
                events = []
                self._apply_forwarded(item, record)
            elif isinstance(item, Bad | Misplaced):
                yield record, item
            else:
                self._tick(record)
                if item.order is not None:
                    self._follow(item.order, record)
        self._apply(events)

    def _apply(self, events: _Events) -> int:
        """Returns how many of the records the run had not had already."""
        if not events:
            return 0
        run_id = events[0][0].run_id
        table, offsets, held = self.table, self.offsets, self._held
        had, resent = offsets.get(run_id, -1), 0
        if events[0][1] <= had:
            events = [one for one in events if one[1] > had]
        if not events:
            return 0
        if held:
            events = [(one, n, dated_back(one.ts, at, held[n]) if n in held else at) for one, n, at in events]
        _, offsets[run_id], at = events[0]
        run = table.unpacked(run_id, at)
        for event, offset, at in events:
            offsets[run_id] = offset
            run = table.step(run_id, run, event, at)
            if table.changes:
                self._send_verdicts(run_id)
            if run is not None and run.resent:
                resent += 1
            elif (type(event) is Action or type(event) is ModelCall) and (tokens := event.tokens):
                self._tokens[run.identity.agent if run else None] += tokens
        table.note_changed(run_id, run)
        self._output.counts.events += len(events) - resent
        return len(events)

    def _apply_forwarded(self, forwarded: Forwarded, record: ConsumerRecord) -> None:
        """A worker forwards in order, so an origin that is not above the last one is a repeat."""
        event, (source, offset) = forwarded
        origins = self.origins.get(event.run_id, {})
        events = [(event, record.offset, observed_at(record))]
        if offset > origins.get(source, -1) and self._apply(events):
            self.origins[event.run_id] = origins | {source: offset}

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

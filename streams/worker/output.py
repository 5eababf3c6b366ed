"""What judging produces, as records that fit their topics. Kafka would refuse another at every restart."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args

from aiokafka import ConsumerRecord
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.streams.log.events_topic import Bad, Misplaced, encode_reject, origin_headers
from runvitals.streams.log.lateness import late_headers
from runvitals.streams.log.policies import LoggedPolicy, encode_policy
from runvitals.streams.log.signals import SIGNAL_RECORD, Watermarks
from runvitals.streams.log.topics import Shape
from runvitals.streams.metrics import RunCounts, usual_verdicts
from runvitals.streams.worker.sender import Unsent
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.across.signals import Signal
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.tables.keyed import Packed
from runvitals.tables.run import Run
from runvitals.times import parse_time
from runvitals.verdicts import IncidentUpdate, VerdictChange, encode_update, encode_verdict

log = logging.getLogger(__name__)

SIGNALS_PER_RECORD = 64
_SHORT = 1000

RejectKind = Literal["invalid", "fold_failed", "state_too_large", "record_too_large", "retention"]


class WorkerCounts(RunCounts):
    def __init__(self) -> None:
        super().__init__()
        self.events = self.forwarded = self.ticks = 0
        self.records_lost = self.stale_saves = self.rebalances = 0
        self.incidents = usual_verdicts(GROUP_CHECKS)
        self.rejects = Counter[RejectKind](dict.fromkeys(get_args(RejectKind), 0))


class WorkerOutput:
    """Gathers until `take`. With no `signaller`, incidents are off."""

    def __init__(
        self, kafka: KafkaSettings, shapes: Mapping[str, Shape], signaller: Signaller | None
    ) -> None:
        self.counts, self.signaller = WorkerCounts(), signaller
        self.partitions = {topic: shape.partitions for topic, shape in shapes.items()}
        self.events_partitions = self.partitions[kafka.events_topic]
        # Keys, framing, and compression of what will not shrink, add a little to a record.
        self.max_bytes = {topic: int(shape.record_limit * 0.99) - 2048 for topic, shape in shapes.items()}
        self.watermarks: Watermarks = {}
        self._kafka, self._alerts_topic = kafka, kafka.alerts_topic
        self._outbox = Unsent()
        self._latest_policy: LoggedPolicy | None = None

    def take(self, *, signals: bool = False, watermarks: bool = False) -> Unsent:
        """Signals may wait until a run is saved. Watermarks go behind them, to every partition."""
        if self.signaller is not None and (signals or watermarks):
            topic = self._kafka.signals_topic
            shares: list[list[Signal]] = [[] for _ in range(self.partitions[topic])]
            for signal in self.signaller.take():
                shares[self.group_home(signal.key)].append(signal)
            marks, self.watermarks = (self.watermarks, {}) if watermarks else ({}, self.watermarks)
            for number, share in enumerate(shares):
                if share or marks:
                    self._outbox[topic, number] += ((None, value, []) for value in self._packed(share, marks))
        outbox, self._outbox = self._outbox, Unsent()
        return outbox

    def group_home(self, key: str) -> int:
        return xxh3_64_intdigest(key.encode()) % self.partitions[self._kafka.signals_topic]

    def fits(self, topic: str, value: bytes) -> bool:
        return len(value) <= self.max_bytes[topic]

    def can_keep(self, policy: LoggedPolicy) -> bool:
        return self.fits(self._kafka.policies_topic, encode_policy(policy))

    def policy(self, in_force: LoggedPolicy, is_new: bool) -> None:
        if is_new:
            self._outbox[self._kafka.policies_topic, 0].append((None, encode_policy(in_force), []))
        last = self._latest_policy  # partitions reach a change one by one, and it is told once
        if last is None or (
            in_force.document != last.document and (in_force.observed_at or 0) > (last.observed_at or 0)
        ):
            self._latest_policy = in_force
            log.info("the log puts the policy %s in force", in_force.policy.id)

    def incident(self, key: str, incident: VerdictChange) -> None:
        topic = self._kafka.incidents_topic
        self._add(topic, key, self._encoded(topic, incident))
        self.counts.incidents[incident.check, incident.to, incident.severity] += 1

    def update(self, update: IncidentUpdate) -> None:
        """One with too many members goes in parts."""
        topic, key = self._kafka.members_topic, f"{update.check}:{update.group}"
        if self.fits(topic, value := encode_update(update)):
            self._add(topic, key, value)
        elif half := len(update.run_ids) // 2:
            self.update(replace(update, run_ids=update.run_ids[:half]))
            self.update(replace(update, run_ids=update.run_ids[half:]))
        else:
            self.update(replace(update, reason=update.reason[:_SHORT], evidence=_short(update.evidence)))

    def verdicts(self, run_id: str, run: Run | Packed | None, changes: list[VerdictChange]) -> None:
        topic = self._alerts_topic
        records = self._outbox[topic, partition_of(run_id, self.partitions[topic])]
        key, headers, counts = run_id.encode(), late_headers(run), self.counts
        for change in changes:
            records.append((key, self._encoded(topic, change), headers))
            counts.verdicts[change.check, change.to, change.severity] += 1
            if change.seq == 1:
                counts.note_start(change.agent, time.time())

    def forward(self, record: ConsumerRecord, misplaced: Misplaced) -> None:
        self._add(record.topic, misplaced.run_id, record.value, *origin_headers(record))
        self.counts.forwarded += 1

    def reject(self, kind: RejectKind, record: ConsumerRecord, bad: Bad, run_id: str | None = None) -> None:
        key, value = encode_reject(record, bad.problem, bad.field, run_id)
        self._outbox[self._kafka.rejects_topic, 0].append((key, value, []))
        self.counts.rejects[kind] += 1

    def report(
        self,
        kind: RejectKind,
        partition: int,
        offset: int,
        at: float,
        problem: str,
        run_id: str | None = None,
    ) -> None:
        """A reject about a place in the events topic whose record is not at hand."""
        place = ConsumerRecord(
            self._kafka.events_topic, partition, offset, int(at * 1000), 1, None, None, None, 0, 0, ()
        )
        self.reject(kind, place, Bad(problem), run_id)

    def _add(self, topic: str, key: str, value: bytes, *headers: tuple[str, bytes]) -> None:
        to = topic, partition_of(key, self.partitions[topic])
        self._outbox[to].append((key.encode(), value, list(headers)))

    def _packed(self, signals: list[Signal], marks: Watermarks) -> Iterator[bytes]:
        """Each signal may carry its run's labels and policy, so their number says little of their size."""
        if len(signals) <= SIGNALS_PER_RECORD:
            value = SIGNAL_RECORD.encode((signals, marks))
            if self.fits(self._kafka.signals_topic, value):
                yield value
                return
        if half := len(signals) // 2:
            yield from self._packed(signals[:half], {})
            yield from self._packed(signals[half:], marks)
            return
        (signal,) = signals
        self._report_cut(self._kafka.signals_topic, signal.run.run_id, signal.stamp)
        lighter = [replace(signal, run=replace(signal.run, labels=None))] if signal.run.labels else []
        yield from self._packed(lighter, marks)

    def _encoded(self, topic: str, change: VerdictChange) -> bytes:
        """One that is too large keeps what it is routed by, and loses its long texts."""
        if len(value := encode_verdict(change)) <= self.max_bytes[topic]:
            return value
        self._report_cut(topic, change.run_id, parse_time(change.at))
        texts = {"reason": change.reason[:_SHORT], "next_action": change.next_action[:_SHORT]}
        value = encode_verdict(change := replace(change, evidence=_short(change.evidence), **texts))
        return value if self.fits(topic, value) else encode_verdict(replace(change, labels={}))

    def _report_cut(self, topic: str, run_id: str, at: float) -> None:
        problem = f"a record was cut to fit {topic}; raise its max.message.bytes"
        self.report("record_too_large", partition_of(run_id, self.events_partitions), -1, at, problem, run_id)


def _short(evidence: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in evidence.items() if len(str(each)) < _SHORT}

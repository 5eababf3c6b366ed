"""What judging produces, as records for the topics."""

import logging
from collections.abc import Mapping

from aiokafka import ConsumerRecord
from xxhash import xxh3_64_intdigest

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.streams.records.events_topic import Bad, Misplaced, encode_reject, origin_headers
from runvitals.streams.records.lateness import late_headers
from runvitals.streams.records.policies import LoggedPolicy, encode_policy
from runvitals.streams.records.signals import SIGNAL_RECORD, Watermarks
from runvitals.streams.worker.metrics import Counts, RejectKind
from runvitals.streams.worker.sender import Unsent
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.across.signals import Signal
from runvitals.tables.keyed import Packed
from runvitals.tables.run import Run
from runvitals.verdicts import VerdictChange, encode_verdict

log = logging.getLogger(__name__)

SIGNALS_PER_RECORD = 16
"""Each may carry a run's labels and policy, and a record has to fit Kafka's default limit."""


class Output:
    """Gathers until `take`. `partitions` has each topic's number. With no `signaller`, incidents are off."""

    def __init__(
        self, kafka: KafkaSettings, partitions: Mapping[str, int], counts: Counts, signaller: Signaller | None
    ) -> None:
        self.counts, self.signaller = counts, signaller
        self.events_partitions = partitions[kafka.events_topic]
        self.watermarks: Watermarks = {}
        self._kafka = kafka
        self._partitions = partitions
        self._outbox = Unsent()
        self._latest_policy: LoggedPolicy | None = None

    def take(self, *, signals: bool = False, watermarks: bool = False) -> Unsent:
        """Signals may wait until a run is saved. Watermarks go behind them, to every partition."""
        outbox, self._outbox = self._outbox, Unsent()
        if self.signaller is not None and (signals or watermarks):
            topic = self._kafka.signals_topic
            shares: list[list[Signal]] = [[] for _ in range(self._partitions[topic])]
            for signal in self.signaller.take():
                shares[xxh3_64_intdigest(signal.key.encode()) % len(shares)].append(signal)
            marks, self.watermarks = (self.watermarks, {}) if watermarks else ({}, self.watermarks)
            for number, share in enumerate(shares):
                for start in range(0, len(share) or bool(marks), SIGNALS_PER_RECORD):
                    end = start + SIGNALS_PER_RECORD
                    record = share[start:end], marks if end >= len(share) else {}
                    outbox[topic, number].append((None, SIGNAL_RECORD.encode(record), []))
        return outbox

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
        self._outbox[topic, partition_of(key, self._partitions[topic])].append(
            (key.encode(), encode_verdict(incident), [])
        )
        self.counts.incidents[incident.check, incident.to, incident.severity] += 1

    def verdicts(self, run_id: str, run: Run | Packed | None, changes: list[VerdictChange]) -> None:
        topic = self._kafka.alerts_topic
        records = self._outbox[topic, partition_of(run_id, self._partitions[topic])]
        key, headers, counts = run_id.encode(), late_headers(run), self.counts
        for change in changes:
            records.append((key, encode_verdict(change), headers))
            counts.verdicts[change.check, change.to, change.severity] += 1
            if change.seq == 1:
                counts.note_start(change.agent)

    def forward(self, record: ConsumerRecord, misplaced: Misplaced) -> None:
        moved = misplaced.run_id.encode(), record.value, origin_headers(record)
        self._outbox[record.topic, misplaced.home].append(moved)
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

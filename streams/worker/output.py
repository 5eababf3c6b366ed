"""What judging produces, as records for the alerts, rejects and events topics."""

from aiokafka import ConsumerRecord

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.streams.records.events_topic import Bad, Misplaced, encode_reject, origin_headers
from runvitals.streams.records.lateness import late_headers
from runvitals.streams.worker.metrics import Counts, RejectKind
from runvitals.streams.worker.sender import Unsent
from runvitals.tables.run import Run
from runvitals.verdicts import VerdictChange, encode_verdict


class Output:
    """Gathers until `take`."""

    def __init__(self, kafka: KafkaSettings, alert_partitions: int, counts: Counts) -> None:
        self.counts = counts
        self._kafka = kafka
        self._alert_partitions = alert_partitions
        self._outbox = Unsent()

    def take(self) -> Unsent:
        outbox, self._outbox = self._outbox, Unsent()
        return outbox

    def verdicts(self, run_id: str, run: Run | None, changes: list[VerdictChange]) -> None:
        records = self._outbox[self._kafka.alerts_topic, partition_of(run_id, self._alert_partitions)]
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

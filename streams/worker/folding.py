"""Applies a batch of the events topic to a partition's runs. No I/O."""

import logging
from math import inf

from aiokafka import ConsumerRecord

from runvitals.events import Event
from runvitals.kafka.reader import place_of
from runvitals.streams.records.events_topic import Bad, Forwarded, Misplaced, classify, observed_at
from runvitals.streams.worker.changelog import Entry, Packed
from runvitals.streams.worker.output import Output
from runvitals.streams.worker.partition import Partition
from runvitals.streams.worker.reader import Batch
from runvitals.tables.codec import decode_run
from runvitals.tables.fold import apply_event, apply_tick
from runvitals.tables.policy import Policy
from runvitals.verdicts import VerdictChange

log = logging.getLogger(__name__)


class RecordFolder:
    def __init__(self, policy: Policy, partitions: int, output: Output) -> None:
        self._policy = policy
        self._partitions = partitions
        self._output = output
        self._changes: list[VerdictChange] = []
        self._with_news: set[str] = set()

    def fold(self, partition: Partition, batch: Batch) -> set[str]:
        """Returns the runs that had a verdict."""
        self._with_news = set()
        entries, count, apply = partition.entries, self._partitions, self._apply
        for record in batch.records:
            item = classify(record, count, entries)
            if isinstance(item, Event):
                apply(partition, item.run_id, item, record)
            elif isinstance(item, Forwarded):
                self._apply_forwarded(partition, item, record)
            elif isinstance(item, Misplaced):
                self._output.forward(record, item)
            elif isinstance(item, Bad):
                self._output.reject("invalid", record, item)
            else:
                self._tick(partition, record)
        partition.position = batch.end
        if batch.records:
            partition.observed_at = observed_at(batch.records[-1])
        return self._with_news

    def _apply_forwarded(self, partition: Partition, forwarded: Forwarded, record: ConsumerRecord) -> None:
        """A worker forwards in order, so an origin that is not above the last one is a repeat."""
        event, (source, offset) = forwarded
        held = partition.entries.get(event.run_id)
        origins = (held and held.origins) or {}
        if offset > origins.get(source, -1) and self._apply(partition, event.run_id, event, record):
            partition.entries[event.run_id].origins = origins | {source: offset}

    def _tick(self, partition: Partition, record: ConsumerRecord) -> None:
        now = observed_at(record)
        for run_id in partition.schedule.pop_due(now):
            entry = partition.entries[run_id]
            if entry.run is not None and entry.run.due_at < now:
                self._apply(partition, run_id, None, record)
            if entry.run is not None:
                partition.schedule.note(run_id, entry.run.due_at)

    def _apply(self, partition: Partition, run_id: str, event: Event | None, record: ConsumerRecord) -> bool:
        """With no event, the record is a tick. Returns False if the run has had this record already."""
        entry = partition.entries.get(run_id) or Entry()
        if record.offset <= entry.offset:
            return False
        entry.offset = record.offset
        changes, held = self._changes, entry.run
        was_due_at = inf if held is None else held.due_at
        try:
            run = decode_run(held.state) if isinstance(held, Packed) else held
            if event is not None:
                self._output.counts.events += 1
                run = apply_event(run, event, observed_at(record), self._policy, changes)
            elif run is not None:
                run = apply_tick(run, observed_at(record), changes)
        except Exception as error:
            # Kafka would deliver the record again, so ending here would be a crash loop.
            log.exception("dropped run %r: judging it failed at %s", run_id, place_of(record))
            problem = f"judging the run raised {type(error).__name__}, so its state was dropped"
            self._output.reject("fold_failed", record, Bad(problem), run_id)
            self._with_news.add(run_id)
            run = None
        if run is held and run is not None and run.due_at >= was_due_at:
            partition.unsaved.add(run_id)  # the usual case, in which the schedule need not hear of it
        else:
            partition.keep(run_id, entry, run)
        if changes:
            self._output.verdicts(run_id, run, changes)
            self._with_news.add(run_id)
            changes.clear()
        return True

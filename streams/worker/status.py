"""Watches the worker itself: readiness, lag, progress in the log, and ending it if it is stuck."""

import asyncio
import logging
import time
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.metrics import VERDICT_LABELS, counter, gauge
from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.reader import LogEnd

log = logging.getLogger(__name__)

SILENCE_S = 10.0
STUCK_S = 180.0
"""Longer than a rebalance may take, and than any request to Kafka."""
PROGRESS_S = 10.0
LOOK_EVERY_S = 0.2
LOOK_WHEN_READY_S = 1.0
"""Waking is most of what an idle worker costs."""

_JOINING, _RESTORING, _SILENT = "joining the group", "restoring state", "Kafka is not answering"


class Snapshot(NamedTuple):
    not_ready: str | None
    """The reason, if there is one."""
    live_runs: int
    lag_records: dict[int, int]
    lag_s: float


class Watchdog(Collector):
    def __init__(self, kafka: KafkaSettings, pipeline: Pipeline, intake: Intake) -> None:
        self._kafka, self._pipeline, self._intake = kafka, pipeline, intake
        self._output, self._counts = pipeline.output, pipeline.output.counts
        self._ends: dict[int, LogEnd] = {}
        self._caught_up_at: dict[int, float] = {}
        self._started_at = self._advanced_at = self._logged_at = time.time()
        self._restored = 0
        self._logged_state: str | None = ""
        self._logged_totals = (0, 0, 0)

    async def watch(self) -> None:
        """Raises once the worker cannot go on."""
        while True:
            await asyncio.sleep(LOOK_WHEN_READY_S if await self._look() else LOOK_EVERY_S)

    def readiness(self) -> tuple[bool, str]:
        reason = self._not_ready(time.time())
        return reason is None, reason or "ready"

    def collect(self) -> Iterator[Metric]:
        now, counts, pipeline = self.snapshot(), self._counts, self._pipeline
        waited_s = pipeline.clock.now() - min((each.waits_for() for each in pipeline.groups), default=inf)
        yield from counts.families("worker_")
        yield gauge("worker_ready", "1 while it is judging", now.not_ready is None)
        yield gauge("worker_partitions", "Partitions assigned to it", len(pipeline.runs))
        yield gauge("worker_topic_partitions", "Of the events topic", self._output.events_partitions)
        yield gauge("worker_live_runs", "Runs in its table", now.live_runs)
        yield gauge("worker_lag_seconds", "How far its slowest partition is behind", now.lag_s)
        yield gauge("worker_lag_records", "Records not yet judged", now.lag_records, "partition")
        yield gauge("worker_last_checkpoint_timestamp_seconds", "When it saved", pipeline.checkpointed_at)
        yield counter("worker_events", "Events applied to runs", counts.events)
        yield counter("worker_forwarded", "Events moved to their run's partition", counts.forwarded)
        yield counter("worker_ticks", "Ticks written for runs that were due", counts.ticks)
        yield counter("worker_records_lost", "Records that retention deleted unread", counts.records_lost)
        yield counter("worker_state_repairs", "Stale changelog records, each overwritten", counts.stale_saves)
        yield counter("worker_rebalances", "Assignments received", counts.rebalances)
        yield counter("worker_rejects", "Records written to the rejects topic", counts.rejects, "kind")
        yield counter("incidents", "Incident records", counts.incidents, *VERDICT_LABELS)
        yield gauge("incidents_enabled", "1 if it judges groups of runs", self._output.signaller is not None)
        yield gauge("incidents_lag_seconds", "How long groups have waited for a watermark", max(0, waited_s))

    async def _look(self) -> bool:
        ends = await self._intake.reader.last_seen_ends() if self._intake.has_reader else {}
        self._ends |= {at.partition: end for at, end in ends.items() if at.topic == self._kafka.events_topic}
        for partition in self._pipeline.runs:
            if (end := self._ends.get(partition.number)) and partition.position >= end.offset:
                self._caught_up_at[partition.number] = end.answered_at
        snapshot, now = self.snapshot(), time.time()
        restored = sum(partition.saves.position for partition in self._pipeline.every_partition)
        if snapshot.not_ready is None or restored != self._restored:
            self._advanced_at, self._restored = now, restored
        elif now - self._advanced_at > STUCK_S:
            raise RunvitalsError(f"no progress for {STUCK_S:g} s: {snapshot.not_ready}")
        self._log_change(snapshot)
        self._log_progress(snapshot, now)
        return snapshot.not_ready is None

    def snapshot(self) -> Snapshot:
        partitions, now = {each.number: each for each in self._pipeline.runs}, time.time()
        lag = {n: max(0, self._ends[n].offset - p.position) for n, p in partitions.items() if n in self._ends}
        behind_since = [
            max(partitions[number].observed_at, self._caught_up_at.get(number, 0)) or self._started_at
            for number, records in lag.items()
            if records
        ]
        live_runs = sum(len(partition.table.states) for partition in partitions.values())
        return Snapshot(self._not_ready(now), live_runs, lag, max(0, now - min(behind_since, default=now)))

    def _not_ready(self, now: float) -> str | None:
        pipeline = self._pipeline
        if self._intake.is_leaving:
            return "stopping"
        if not self._intake.is_open.is_set():
            return _JOINING
        is_restored = all(each.is_restored and each.number in self._ends for each in pipeline.runs)
        if not is_restored or not pipeline.ticked_at:
            return _RESTORING
        # A round of ticks counts only if no write hangs.
        heard_at = [pipeline.ticked_at, *(self._ends[each.number].answered_at for each in pipeline.runs)]
        return _SILENT if now - min(heard_at) > SILENCE_S else None

    def _log_change(self, snapshot: Snapshot) -> None:
        state, partitions = (
            snapshot.not_ready,
            f"{len(self._pipeline.runs)} of {self._output.events_partitions}",
        )
        if state != self._logged_state:
            self._logged_state = state
            level = logging.WARNING if state == _SILENT else logging.INFO
            log.log(level, state or f"ready: {partitions} partitions, {snapshot.live_runs:,} live runs")

    def _log_progress(self, snapshot: Snapshot, now: float) -> None:
        if now - self._logged_at < PROGRESS_S:
            return
        totals = self._counts.events, sum(self._counts.verdicts.values()), self._counts.rejects.total()
        events, verdicts, rejects = (new - old for new, old in zip(totals, self._logged_totals, strict=True))
        if snapshot.not_ready == _RESTORING:
            log.info(f"restoring state: {snapshot.live_runs:,} runs so far")
        elif events or verdicts or rejects:
            log.info(
                f"in {now - self._logged_at:.0f} s: {events:,} events, {verdicts:,} verdicts, "
                f"{rejects:,} rejects; {snapshot.live_runs:,} live runs, "
                f"{sum(snapshot.lag_records.values()):,} records behind"
            )
        self._logged_at, self._logged_totals = now, totals

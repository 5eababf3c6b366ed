"""What a worker says of itself. The consumer is a stand-in."""

import time
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.reader import LogEnd, ResumePoint
from runvitals.streams.worker.status import Watchdog
from runvitals.tables.policy import DEFAULT_POLICY
from tests.worker.records import KAFKA, new_output


async def standing(position=10, judged_ago_s=0, answered_ago_s=0, ticked_ago_s=0, changelog_end=0):
    """Of a worker whose one partition ends at offset 10."""
    now = time.time()

    async def last_seen_ends():
        return {TopicPartition(KAFKA.events_topic, 0): LogEnd(10, now - answered_ago_s)}

    pipeline = Pipeline(KAFKA, None, new_output(), DEFAULT_POLICY)
    pipeline.ticked_at = now - ticked_ago_s
    intake = Intake(KAFKA, pipeline)
    intake.reader = SimpleNamespace(last_seen_ends=last_seen_ends)
    intake.assign([TopicPartition(KAFKA.events_topic, 0)])
    intake.open()
    pipeline.runs[0].resume(ResumePoint(position, 0), changelog_end)
    pipeline.runs[0].observed_at = now - judged_ago_s
    monitor = Watchdog(KAFKA, pipeline, intake)
    await monitor._look()
    return monitor.snapshot()


async def test_a_backlog_shows_in_records_and_in_seconds():
    behind = await standing(position=3, judged_ago_s=600)

    assert (behind.not_ready, behind.lag_records) == (None, {0: 7})
    assert 600 <= behind.lag_s < 660


async def test_a_quiet_partition_is_not_behind():
    quiet = await standing(judged_ago_s=600)

    assert (quiet.lag_records, quiet.lag_s) == ({0: 0}, 0)


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ({"changelog_end": 5}, "restoring state"),
        ({"answered_ago_s": 30}, "Kafka is not answering"),
        ({"ticked_ago_s": 30}, "Kafka is not answering"),
    ],
    ids=["recovery", "no fetch is answered", "a send hangs"],
)
async def test_a_worker_that_is_not_judging_is_not_ready(trouble, reason):
    assert (await standing(**trouble)).not_ready == reason

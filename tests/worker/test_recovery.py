"""What a worker finds when it starts on topics that have a past."""

import asyncio
from dataclasses import replace

from confluent_kafka.admin import NewPartitions

from runvitals.streams.log.changelog import Entry, entry_record
from runvitals.streams.log.topics import ensure_topics
from tests.support.broker_records import Records, run_on
from tests.support.processes import eventually
from tests.support.rigged_worker import RiggedWorker
from tests.support.workers import Worker, running_workers
from tests.worker.topics import Topics


def test_records_lost_to_retention_are_reported_and_the_rest_is_judged(kafka, topics, tmp_path):
    run_id = run_on(2)
    topics.send(run_id)
    topics.events.delete_before(2, 1)  # before the group's first start, which is no loss
    with Worker(kafka, tmp_path) as worker:
        topics.repeat_step(run_id, 1)
        topics.alerts.wait_for(run_id=run_id)
        assert worker.stop() == 0
    topics.repeat_step(run_id, 8)
    topics.events.delete_before(2, 6)

    with Worker(kafka, tmp_path) as worker:
        topics.alerts.wait_for(to="stuck_loop")
        assert worker.metric("records_lost_total") == 4

    assert f"ERROR EVENTS LOST at {kafka.events_topic}[2]@2: retention deleted 4 records" in worker.log()
    (reject,) = topics.rejects.parsed()
    assert (reject["partition"], reject["offset"]) == (2, 2)


def test_recovery_skips_the_old_part_of_the_changelog_and_keeps_quiet_runs(kafka, tmp_path):
    kafka = replace(kafka, partitions=1)
    settings = {"pipeline.CHECKPOINT_S": 0, "partition.MIN_SPAN": 0}
    with RiggedWorker(kafka, tmp_path, settings=settings) as worker:
        topics = Topics(kafka)
        topics.repeat_step("quiet", 3)

        def floor():
            topics.send("busy")
            return int(topics.commits()[0].metadata.split(":")[1]) if topics.commits() else 0

        eventually(lambda: floor() > 5)
        assert worker.stop() == 0
    fail_below_the_floor = """
from runvitals.streams.worker import partition
read_record = partition.read_record
is_needed = lambda record: record.offset > 5 or record.topic.endswith(".groups")
partition.read_record = lambda record, version: read_record(record) if is_needed(record) else 1 / 0
"""

    with RiggedWorker(kafka, tmp_path, patch=fail_below_the_floor):
        topics.repeat_step("quiet", 1)

        assert topics.alerts.wait_for(run_id="quiet", to="stuck_loop")["evidence"]["step"] == 4


def test_an_events_topic_made_anew_is_refused_rather_than_skipped(kafka, topics, tmp_path):
    topics.repeat_step("run", 3)
    with Worker(kafka, tmp_path) as worker:
        topics.alerts.wait_for(run_id="run")
        assert worker.stop() == 0
    topics.admin.delete_topics([kafka.events_topic])[kafka.events_topic].result()
    eventually(lambda: not Records(kafka).partitions())
    asyncio.run(ensure_topics(kafka))

    log = Worker(kafka, tmp_path).run_until_it_fails()

    assert "It was truncated or made anew" in log


def test_added_partitions_are_refused_as_they_part_runs_from_their_state(kafka, topics, tmp_path):
    moved = run_on(5, partitions=8)
    key, value, _ = entry_record(moved, Entry(0))
    Records(kafka, kafka.changelog_topic).send(value, key=key, partition=1)
    widened = [NewPartitions(topic, 8) for topic in (kafka.events_topic, kafka.changelog_topic)]
    for answer in topics.admin.create_partitions(widened).values():
        answer.result()

    log = Worker(replace(kafka, partitions=None), tmp_path).run_until_it_fails()

    assert f"partitions were added to {kafka.events_topic}" in log


def test_a_spare_worker_is_ready_and_takes_over(kafka, tmp_path):
    kafka = replace(kafka, partitions=1)
    with running_workers(kafka, tmp_path) as workers:
        topics = Topics(kafka)
        spare, owner = sorted(workers, key=lambda worker: worker.metric("partitions"))
        topics.repeat_step("run", 3)
        assert owner.stop() == 0
        topics.repeat_step("run", 1)

        assert topics.alerts.wait_for(to="stuck_loop")["evidence"]["step"] == 4
        assert spare.metric("partitions") == 1

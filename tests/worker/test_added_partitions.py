"""Partitions that are added part records from their state, so a worker stops."""

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support.broker_records import Records
from tests.support.workers import Worker


def widen(topics, *names):
    for answer in topics.admin.create_partitions([NewPartitions(name, 8) for name in names]).values():
        answer.result()


@pytest.mark.parametrize(("name", "cure"), [("events", "use a new --prefix"), ("groups", "delete")])
def test_a_live_worker_stops(kafka, topics, tmp_path, name, cure):
    with Worker(kafka, tmp_path) as worker:
        widen(topics, topic := f"{kafka.prefix}.{name}")

        assert worker.wait_for_exit() == 1
    last_line = worker.log().splitlines()[-1]
    assert f"partitions were added to {topic}" in last_line and cure in last_line


def test_groups_that_were_moved_while_no_worker_ran_stop_it_until_their_topics_are_deleted(
    kafka, topics, tmp_path
):
    both = [kafka.signals_topic, kafka.groups_topic]
    with Worker(kafka, tmp_path) as worker:
        for number in range(20):
            topics.send(f"child-{number}", type="run_started", parent_run_id=f"parent-{number}")
        worker.wait_until(Records(kafka, kafka.groups_topic).count)
        assert worker.stop() == 0
    widen(topics, *both)

    assert f"partitions were added to {kafka.signals_topic}" in Worker(kafka, tmp_path).run_until_it_fails()

    for answer in topics.admin.delete_topics(both).values():
        answer.result()
    with Worker(kafka, tmp_path):
        for number in range(20):
            topics.send(f"failing-{number}", type="action", tool="search", error_class="down")
        topics.incidents.wait_for(group="search")

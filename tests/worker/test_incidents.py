"""The second stage on a real broker."""

from tests.support.broker_records import run_on
from tests.support.processes import eventually
from tests.support.rigged_worker import RiggedWorker
from tests.support.topic_tail import Tail
from tests.support.workers import Worker, wait_until_shared

FAILURE = {"type": "action", "tool": "search", "signature": "s", "error_class": "ConnectionError"}


def policy_file(folder, text):
    (folder / "policy.toml").write_text(text)
    return "--policy", str(folder / "policy.toml")


def test_an_outage_opens_and_clears_once_over_a_hand_over(kafka, topics, tmp_path):
    policy = policy_file(tmp_path, "outage_clear_s = 1")
    with Worker(kafka, tmp_path, *policy) as first, Worker(kafka, tmp_path, *policy) as second:
        wait_until_shared([first, second])
        for number in range(40):
            topics.send(f"run-{number}", **FAILURE)
        opened = topics.incidents.wait_for(to="outage")
        assert first.stop() == 0
        topics.send("run-0", type="action", tool="search", signature="s", result="r")
        cleared = topics.incidents.wait_for(to="cleared")

    assert topics.incidents.parsed() == [opened, cleared]
    assert (opened["group"], opened["evidence"]["runs"], cleared["evidence"]["runs"]) == ("search", 5, 40)
    members = Tail(kafka, kafka.members_topic).parsed()
    assert len({run_id for update in members for run_id in update["run_ids"]}) == 40
    assert not [verdict for verdict in topics.alerts.parsed() if "group" in verdict]


def test_a_child_that_stopped_while_no_worker_ran_is_no_orphan(kafka, topics, tmp_path):
    policy = policy_file(tmp_path, "orphan_grace_s = 60\n[agent.lost]\norphan_grace_s = 1")
    with RiggedWorker(kafka, tmp_path, *policy, settings={"pipeline.CHECKPOINT_S": 0.2}):
        topics.send(run_on(1), type="run_started", parent_run_id=run_on(0))
        topics.send(run_on(0), type="run_stopped", cause="aborted")
        eventually(topics.is_all_committed)
    topics.send(run_on(1), type="run_stopped", cause="aborted")
    topics.send(run_on(2), type="run_stopped", cause="aborted")
    topics.send(run_on(3), type="run_started", parent_run_id=run_on(2), agent="lost")

    with Worker(kafka, tmp_path, *policy):
        orphaned = topics.incidents.wait_for(to="orphaned")

    assert (topics.incidents.parsed(), orphaned["run_id"]) == ([orphaned], run_on(3))

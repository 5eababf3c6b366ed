"""A worker that cannot work says why in one line, and ends."""

import socket
from dataclasses import replace

import pytest

from tests.support.broker import free_ports
from tests.support.broker_records import Records
from tests.support.processes import run_command
from tests.support.rigged_worker import RiggedWorker
from tests.support.topic_limits import set_record_limit


def refusal(kafka, *arguments):
    done = run_command("worker", "--port", 0, *arguments, kafka=kafka)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_an_events_topic_with_the_producers_timestamps(kafka):
    Records(kafka).create()

    assert "--add-config message.timestamp.type=LogAppendTime" in refusal(kafka)


def test_a_changelog_with_another_number_of_partitions(kafka):
    Records(kafka, kafka.changelog_topic).create(2, cleanup_policy="compact", min_compaction_lag_ms=600_000)

    assert f"has 2 partitions and {kafka.events_topic} has 4" in refusal(kafka, "--partitions", 4)


@pytest.mark.parametrize("name", ["alerts", "signals"])
def test_a_topic_too_narrow_for_its_records(kafka, topics, name):
    set_record_limit(kafka, topic := f"{kafka.prefix}.{name}", 1000)

    assert f"{topic} has max.message.bytes=1000, and needs at least" in refusal(kafka)


def test_an_unreachable_broker(kafka):
    (port,) = free_ports(1)

    assert "connection refused" in refusal(replace(kafka, broker=f"127.0.0.1:{port}"))


def test_a_taken_port(kafka):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "address already in use" in refusal(kafka, "--port", taken.getsockname()[1])


def test_a_typo_in_the_policy(kafka, tmp_path):
    (tmp_path / "policy.toml").write_text("stal_s = 60\n")

    assert "stal_s: unknown key; did you mean stall_s?" in refusal(
        kafka, "--policy", tmp_path / "policy.toml"
    )


def test_a_session_that_the_broker_does_not_allow(kafka, tmp_path):
    shorten = """
from runvitals.streams.worker import process
options = process.group_options
process.group_options = lambda kafka, _: options(kafka, 0.5)
"""

    log = RiggedWorker(kafka, tmp_path, patch=shorten).run_until_it_fails()

    assert "--session-timeout" in log.splitlines()[-1]


def test_a_recovery_that_stops_advancing(kafka, topics, tmp_path):
    Records(kafka, kafka.changelog_topic).send(b"never read", key="run")
    hang = "from runvitals.streams.worker.partition import Partition; Partition.restore = lambda *_: 0"

    log = RiggedWorker(kafka, tmp_path, patch=hang, settings={"status.STUCK_S": 3}).run_until_it_fails()

    assert "stopping: no progress for 3 s" in log

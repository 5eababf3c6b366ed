import json
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from runvitals.kafka import KafkaSettings
from runvitals.verdicts import encode_verdict
from tests.support.broker_fixtures import new_broker
from tests.support.broker_records import Records
from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, run_command
from tests.support.timeline import Timeline

pytestmark = pytest.mark.slow


@pytest.fixture
def story():
    """The records of a run that gets stuck and recovers, with an escape sequence in its tool's name."""
    run = Timeline()
    for progress in "aaaaab":
        run.action(tool="search\x1b[2J", signature="same", progress=progress)
    records = [encode_verdict(change) for change in run.records("loop")]
    assert [json.loads(record)["to"] for record in records] == ["working", "stuck_loop", "working"]
    return records


@contextmanager
def watching(kafka, folder, *arguments):
    output, notes = folder / "stdout", folder / "stderr"
    with output.open("w") as stdout, notes.open("w") as stderr:
        line = command_line("watch", *arguments, kafka=kafka)
        process = subprocess.Popen(line, stdout=stdout, stderr=stderr, env=clean_environment())

    def wait_for(text):
        eventually(lambda: text in output.read_text() + notes.read_text(), notes.read_text)

    def interrupt():
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
        return output.read_text()

    try:
        yield SimpleNamespace(wait_for=wait_for, interrupt=interrupt)
    finally:
        process.kill()
        process.wait()


def test_json_is_the_topics_bytes_without_repeats_or_foreign_records(kafka, alerts, story):
    for record in [story[0], story[1], b"not a verdict", story[1], story[2]]:
        alerts.send(record)

    watched = run_command("watch", "--no-follow", "--json", kafka=kafka)

    assert watched.stdout.encode().splitlines() == story
    assert watched.stderr.startswith(f"{alerts.topic}[0]@2: skipped")


def test_incidents_are_shown_unless_filtered_and_a_bad_time_is_skipped(kafka, alerts, story):
    incident = json.loads(story[1]) | {"id": "incident", "check": "tool", "group": "search"}
    Records(kafka, kafka.incidents_topic).send(json.dumps(incident))
    alerts.send(story[0])
    alerts.send(json.dumps(json.loads(story[1]) | {"at": "soon"}))

    def ids(*options):
        watched = run_command("watch", "--no-follow", "--json", *options, kafka=kafka)
        return {json.loads(line)["id"] for line in watched.stdout.splitlines()}

    assert ids() == {"incident", json.loads(story[0])["id"]}
    assert ids("--incidents") == {"incident"}


def test_a_person_sees_an_alarm_its_end_and_a_summary(kafka, alerts, story):
    for record in [*story, story[1]]:
        alerts.send(record)

    output = run_command("watch", "--no-follow", "--severity", "WARNING", kafka=kafka).stdout

    alarm, next_action, recovery, _, summary = output.splitlines()
    assert "critical  run loop stuck_loop: search\\x1b[2J" in alarm
    assert next_action.endswith(json.loads(story[1])["next_action"])
    assert "run loop working" in recovery
    assert summary == "3 verdict changes: 1 critical, 2 ok. 1 repeat dropped."


@pytest.mark.parametrize(("arguments", "first"), [((), 1), (("--from-start",), 0)])
def test_it_follows_from_now_or_from_the_start(kafka, alerts, story, tmp_path, arguments, first):
    alerts.send(story[0])
    with watching(kafka, tmp_path, "--json", *arguments) as watch:
        watch.wait_for("Watching")
        alerts.send(story[1])
        watch.wait_for("stuck_loop")

        assert watch.interrupt().encode().splitlines() == story[first:2]


def test_it_waits_for_the_topic_and_says_when_the_broker_is_away(story, tmp_path):
    with new_broker(tmp_path / "kafka") as broker:
        kafka = KafkaSettings(broker=broker.address)
        with watching(kafka, tmp_path) as watch:
            watch.wait_for("Waiting for it")
            Records(kafka, kafka.incidents_topic).create(partitions=1)
            Records(kafka, kafka.alerts_topic).create(partitions=1).send(story[0])
            watch.wait_for("loop working")
            broker.stop()
            watch.wait_for("No verdict can arrive until it is back")
            broker.start()
            Records(kafka, kafka.alerts_topic).send(story[1])
            watch.wait_for("Kafka is back")
            watch.wait_for("stuck_loop")

            assert watch.interrupt().endswith("2 verdict changes: 1 critical, 1 ok.\n")

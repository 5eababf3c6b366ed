import json
import subprocess
import sys

import pytest

from runvitals.kafka import KafkaSettings
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.times import format_time
from tests.support.broker import free_ports
from tests.support.broker_records import Records, run_on
from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, run_command
from tests.support.server import Server

pytestmark = pytest.mark.slow

SEALED = "5be0a4c1d9377f20@a41c07"
LOOPS = [
    {"type": "action", "run_id": f"run-{number}", "ts": 1000 + step, "tool": "search"}
    | {"signature": SEALED, "result": SEALED, "normalizer": "v2@a41c07"}
    for step in range(5)
    for number in range(6)
]


def as_lines(events):
    return "".join(f"{json.dumps(event)}\n" for event in events)


def parsed(output):
    return [json.loads(line) for line in output.splitlines()]


def verdicts(source, stdin=""):
    """Ids are left out, as they depend on when a run was first observed."""
    changes = parsed(run_command("replay", "--json", source, stdin=stdin).stdout)
    return sorted(
        (change | {"id": None} for change in changes), key=lambda each: (each["run_id"], each["seq"])
    )


def test_a_file_comes_back_from_the_topic_with_the_same_events_and_verdicts(kafka, tmp_path):
    path = tmp_path / "events.ndjson"
    path.write_text(as_lines(event | {"prompt": "a secret"} for event in LOOPS))

    published = run_command("publish", path, "--partitions", 4, kafka=kafka)
    exported = run_command("export", "--no-policies", kafka=kafka)

    assert published.returncode == exported.returncode == 0
    assert published.stdout == f"Sent 30 events to {kafka.events_topic} at {kafka.broker}.\n"
    assert exported.stderr == f"Exported 30 events from {kafka.events_topic}.\n"
    events = parsed(exported.stdout)
    observed = [event.pop("observed_at") for event in events]
    assert observed == sorted(observed)
    assert len({event.pop("id") for event in events}) == len(LOOPS)
    assert sorted(events, key=lambda event: (event["ts"], event["run_id"])) == LOOPS
    of_the_file = verdicts(path)
    assert [change["to"] for change in of_the_file].count("stuck_loop") == 6
    assert verdicts("-", stdin=exported.stdout) == of_the_file


def test_publish_reports_a_bad_line_with_its_place_and_sends_the_rest(kafka, events, tmp_path):
    path = tmp_path / "events.ndjson"
    path.write_text(as_lines([LOOPS[0], LOOPS[1] | {"tool": 7}, LOOPS[2]]))

    published = run_command("publish", path, kafka=kafka)

    assert published.returncode == 1
    assert f"{path}:2: tool: " in published.stderr
    assert published.stdout.startswith("Sent 2 events")
    assert events.count() == 2


def test_an_event_from_a_pipe_is_sent_while_the_pipe_stays_open(kafka, events):
    line = command_line("publish", "-", kafka=kafka)
    with subprocess.Popen(line, stdin=subprocess.PIPE, env=clean_environment(), text=True) as publish:
        for count in (1, 2):
            publish.stdin.write(as_lines([LOOPS[count]]))
            publish.stdin.flush()
            eventually(lambda count=count: events.count() == count)
        publish.stdin.close()
        assert publish.wait(PATIENCE_S) == 0


def test_a_send_that_kafka_refuses_says_how_much_was_stored(kafka):
    Records(kafka).create(message_timestamp_type="LogAppendTime", max_message_bytes=64)

    published = run_command("publish", "-", kafka=kafka, stdin=as_lines(LOOPS * 500))

    (error,) = published.stderr.splitlines()
    assert (published.returncode, published.stdout) == (1, "")
    assert "MessageSizeTooLarge" in error
    assert "events known to be stored: the first 0" in error


def test_export_keeps_to_its_times_omits_ticks_and_reports_a_bad_record(kafka, events):
    events.send_event(run_on(0), id="early")
    since = events.send_event(run_on(1), id="first")
    events.send(TICK_VALUE, partition=2)
    events.send(b"\x1b[2J", partition=3)
    until = events.send_event(run_on(0), id="last")
    events.send_event(run_on(1), id="late")

    exported = run_command("export", "--since", format_time(since), "--until", until, kafka=kafka)

    assert [(event["id"], event["observed_at"]) for event in parsed(exported.stdout)] == [
        ("first", since),
        ("last", until),
    ]
    assert exported.returncode == 1
    assert f"{events.topic}[3]@0: not JSON" in exported.stderr


def test_export_reads_a_running_servers_store_with_no_extra_installed(tmp_path):
    without_extras = (
        "import sys; sys.modules.update(aiokafka=None, aiohttp=None, faust=None, prometheus_client=None);"
        "from runvitals.streams.cli.main import main; main()"
    )
    with Server(tmp_path) as server:
        server.send(*LOOPS[:3])
        line = [sys.executable, "-c", without_extras, "export", "--no-policies", "--data", server.data]
        exported = subprocess.run(line, capture_output=True, text=True, check=True)

    events = parsed(exported.stdout)
    assert all(event.pop("observed_at") > 1000 for event in events)
    assert events == LOOPS[:3]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--since", 2000, "--until", 1000), "--since is after --until"),
        (("--data", ".", "--broker", "127.0.0.1:9092"), "give one"),
    ],
)
def test_export_refuses_options_that_contradict_each_other(arguments, complaint):
    refused = run_command("export", *arguments)

    assert refused.returncode == 2
    assert complaint in refused.stderr


@pytest.mark.parametrize("arguments", [("publish", "-"), ("export",), ("watch",)])
def test_an_unreachable_broker_is_one_line(arguments):
    nowhere = KafkaSettings(broker=f"127.0.0.1:{free_ports(1)[0]}")

    failed = run_command(*arguments, kafka=nowhere)

    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr == f"Error: cannot reach Kafka at {nowhere.broker}: connection refused\n"

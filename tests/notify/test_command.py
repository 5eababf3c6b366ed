"""`runvitals notify` on real Kafka."""

import asyncio
import json
import time

import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from runvitals.kafka import KafkaSettings
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.log.mutes import Mute, encode_mute
from runvitals.streams.log.topics import ensure_topics
from runvitals.tables.engine import Engine
from runvitals.verdicts import encode_verdict
from runvitals.wire import event_from_fields
from tests.support.broker_fixtures import new_broker
from tests.support.broker_records import Records
from tests.support.notify_process import notify
from tests.support.notifying import TO_HOOK, failing, incident, looping, progressing
from tests.support.processes import PATIENCE_S, eventually, run_command
from tests.support.receivers import Mock, refusing_url
from tests.support.workers import Worker

pytestmark = pytest.mark.slow


@pytest.fixture
def hook(tmp_path):
    with Mock() as mock:
        (tmp_path / "routes.toml").write_text("max_late_s = 60\n" + mock.as_webhook() + TO_HOOK)
        yield mock


def publish(kafka, events):
    topic = Records(kafka)
    for event in events:
        topic.send(json.dumps(event), key=event["run_id"])


def set_timestamp_type(kafka, kind):
    admin = AdminClient({"bootstrap.servers": kafka.broker})
    topic = ConfigResource("topic", kafka.events_topic)
    name = "message.timestamp.type"
    topic.add_incremental_config(ConfigEntry(name, kind, incremental_operation=AlterConfigOpType.SET))
    admin.incremental_alter_configs([topic])[topic].result()
    probes = Records(kafka)
    eventually(lambda: (probes.send(TICK_VALUE, timestamp=1).timestamp()[1] == 1) == (kind == "CreateTime"))


def write_verdicts(kafka, events):
    """As a worker would, but with no header."""
    runs, topic = Engine(incidents=False), Records(kafka, kafka.alerts_topic)
    for event in events:
        for change in runs.feed(event_from_fields(event), time.time()):
            topic.send(encode_verdict(change), key=change.run_id)


def test_it_follows_the_workers_and_the_mutes_and_loses_nothing_when_killed(tmp_path, kafka, hook):
    hook.answer = 503
    with notify(tmp_path, kafka) as first, Worker(kafka, tmp_path):
        Records(kafka, kafka.alerts_topic).send(b"no verdict", partition=0)
        Records(kafka, kafka.mutes_topic).send(
            encode_mute(Mute(run_id="muted", until=time.time() + 3600)), key="muted"
        )
        publish(kafka, looping("live"))
        eventually(lambda: hook.requests and "alerts[0]@0: skipped" in first.log(), first.log)
        assert first.get("/readyz")[0] == 200
        first.process.kill()
        first.process.wait()

        hook.answer = 200
        publish(kafka, progressing("live") + looping("muted") + looping("old", time.time() - 3600))
        with notify(tmp_path, kafka) as second:
            counted = [f'suppressed_total{{reason="{reason}"}} 1.0' for reason in ("history", "muted")]
            counted.append('delivered_total{receiver="hook"} 2.0')
            eventually(lambda: all(line in second.get("/metrics")[1] for line in counted), second.log)
            second.process.terminate()
            assert second.process.wait(PATIENCE_S) == 0
    assert hook.news() == [("live", "firing", "stuck_loop"), ("live", "recovered", "working")]


def test_it_keeps_its_place_in_the_incidents_topic(tmp_path, kafka, hook):
    (tmp_path / "routes.toml").write_text(hook.as_webhook() + TO_HOOK)
    asyncio.run(ensure_topics(kafka))
    topic = kafka.incidents_topic
    with notify(tmp_path, kafka) as first:
        Records(kafka, topic).send(encode_verdict(incident()), key="tool:search")
        eventually(lambda: "hook: delivered" in first.log(), first.log)
    mute = Mute(until=time.time() + 3600, since=time.time(), check="tool", group="fetch")
    Records(kafka, kafka.mutes_topic).send(encode_mute(mute), key=mute.key)
    for record in (incident(group="fetch"), incident("cleared")):
        Records(kafka, topic).send(encode_verdict(record), partition=0)
    with notify(tmp_path, kafka) as second:
        eventually(lambda: len(hook.news()) > 1, second.log)
    assert hook.news() == [("first", "firing", "outage"), ("first", "recovered", "cleared")]


def test_a_worker_tells_a_verdict_that_waited_for_it_from_one_whose_events_came_late(tmp_path, kafka, hook):
    """Downtime is staged by back-dating arrivals, which a topic allows until it is set to append time."""
    asyncio.run(ensure_topics(kafka))
    events, long_ago = Records(kafka), time.time() - 3600
    set_timestamp_type(kafka, "CreateTime")
    for event in looping("waited", long_ago):
        events.send(json.dumps(event), key="waited", timestamp=int(long_ago * 1000))
    set_timestamp_type(kafka, "LogAppendTime")
    publish(kafka, looping("late", long_ago))
    with notify(tmp_path, kafka) as running, Worker(kafka, tmp_path):
        eventually(lambda: hook.news() and "'late' is taken for history" in running.log(), running.log)
    assert {run_id for run_id, _, _ in hook.news()} == {"waited"}


def test_while_kafka_is_away_it_says_so_and_still_delivers(tmp_path, hook):
    hook.answer = 503
    with new_broker(tmp_path / "kafka") as broker:
        kafka = KafkaSettings(broker=broker.address)
        with notify(tmp_path, kafka) as running:
            write_verdicts(kafka, failing("before"))
            eventually(lambda: hook.requests)
            broker.kill()
            eventually(lambda: running.get("/readyz")[0] == 503, running.log)
            hook.answer = 200
            eventually(hook.news, running.log)
            assert running.get("/healthz")[0] == 200
            broker.start()
            write_verdicts(kafka, failing("after"))
            eventually(lambda: len(hook.news()) == 2 and running.get("/readyz")[0] == 200, running.log)
    assert hook.news() == [("before", "once", "failed"), ("after", "once", "failed")]


def test_an_unreachable_broker_is_one_line(tmp_path, hook):
    with refusing_url() as url:
        address = url.split("/")[2]
        options = ["--routes", tmp_path / "routes.toml", "--data", tmp_path, "--port", 0, "--broker", address]
        done = run_command("notify", *options)
    assert (done.returncode, done.stderr) == (
        1,
        f"Error: cannot reach Kafka at {address}: connection refused\n",
    )

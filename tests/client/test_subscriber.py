import asyncio
import threading
from itertools import islice

import msgspec
import orjson
import pytest

import runvitals
from runvitals.verdicts import encode_verdict
from tests.client.bank import KEYED, ORDER
from tests.support.broker_records import Records
from tests.support.doc_examples import run_python
from tests.support.local_http import LocalHttp, closed_port
from tests.support.processes import PATIENCE_S, eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def alerts(kafka):
    Records(kafka, kafka.incidents_topic).create(partitions=1)
    return Records(kafka, kafka.alerts_topic).create()


@pytest.fixture
def changes(monitor):
    monitor.client.run(run_id="r").stop()
    return monitor.changes


def publish(alerts, changes):
    for change in changes:
        alerts.send(encode_verdict(change), key=change.run_id)


def test_it_yields_typed_changes_and_drops_repeats(kafka, alerts, changes, caplog):
    publish(alerts, [*changes[:3], *changes[1:3]])
    alerts.send(b"not a verdict", key="r")
    publish(alerts, changes[3:])
    with runvitals.Subscriber(broker=kafka, from_start=True) as subscriber:
        assert list(islice(subscriber, len(changes))) == changes
        assert subscriber.poll(0.1) == []
    assert "cannot read it" in caplog.text


async def test_it_begins_at_the_present_and_survives_a_cancelled_wait(kafka, alerts, changes):
    publish(alerts, changes[:2])
    async with runvitals.Subscriber(broker=kafka) as subscriber:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(aiter(subscriber)), 0.05)
        publish(alerts, changes[2:])
        assert await asyncio.wait_for(anext(aiter(subscriber)), PATIENCE_S) == changes[2]


def test_a_saved_cursor_misses_nothing(kafka, alerts, changes):
    publish(alerts, changes[:2])
    with runvitals.Subscriber(broker=kafka, from_start=True) as subscriber:
        next(iter(subscriber))
        midway = subscriber.cursor
        next(iter(subscriber))
    publish(alerts, changes[2:])
    with runvitals.Subscriber(broker=kafka, cursor=f"{subscriber.cursor}\n") as resumed:
        assert next(iter(resumed)) == changes[2]
    with runvitals.Subscriber(broker=kafka, cursor=midway) as resumed:
        assert changes[1] in islice(resumed, 2)


def test_a_missing_topic_and_a_foreign_cursor_are_named(kafka):
    with pytest.raises(runvitals.RunvitalsError, match="has no topic"):
        runvitals.Subscriber(broker=kafka).poll()
    with pytest.raises(runvitals.RunvitalsError, match="cursor"):
        runvitals.Subscriber(broker=kafka, cursor="7").poll()


def test_an_absent_server_is_an_error_at_once():
    with closed_port() as address, pytest.raises(runvitals.RunvitalsError, match="Connection refused"):
        runvitals.Subscriber(address).poll()


def test_it_follows_a_server_through_a_restart_until_it_is_closed(tmp_path, caplog):
    seen = []
    with Server(tmp_path, token="t0ken") as server, runvitals.Client(server.url, token="t0ken") as client:
        with pytest.raises(runvitals.RunvitalsError, match="RUNVITALS_TOKEN"):
            runvitals.Subscriber(server.url).poll()
        with runvitals.Subscriber(server.url, token="t0ken") as subscriber:
            follower = threading.Thread(target=seen.extend, args=[subscriber])
            follower.start()
            run = client.run()
            eventually(lambda: seen)
            server.kill()
            run.stop()
            eventually(lambda: "cannot read verdicts" in caplog.text)
            server.start()
            eventually(lambda: seen[-1].to == "finished")
        follower.join(PATIENCE_S)
    assert not follower.is_alive()
    assert [change.seq for change in seen] == [1, 2, 3, 4, 5]


def incident_like(change, number):
    fields = msgspec.structs.asdict(change) | {"id": f"i{number}", "check": "tool", "to": "outage"}
    return runvitals.Incident(**fields, group="search")


def test_incidents_come_unless_declined_and_share_the_cursor(kafka, alerts, changes):
    incidents, (first, second) = Records(kafka, kafka.incidents_topic), changes[:2]
    publish(incidents, [incident_like(first, 1)] * 2)
    publish(alerts, [first])
    with runvitals.Subscriber(broker=kafka, from_start=True, incidents=False) as plain:
        assert [next(iter(plain)), *plain.poll(0.3)] == [first]
    with runvitals.Subscriber(broker=kafka, from_start=True) as asking:
        assert {type(change) for change in islice(asking, 2)} == {type(first), runvitals.Incident}
    publish(incidents, [incident_like(first, 2)])
    publish(alerts, [second])
    with runvitals.Subscriber(broker=kafka, cursor=asking.cursor, incidents=True) as resumed:
        assert {change.id for change in islice(resumed, 2)} == {"i2", second.id}
    with runvitals.Subscriber(broker=kafka, cursor=plain.cursor, incidents=True) as upgraded:
        assert [next(iter(upgraded)), *upgraded.poll(0.3)] == [second]


def test_a_cursor_from_before_the_incidents_topic_reads_that_from_its_start(kafka, alerts, changes):
    publish(Records(kafka, kafka.incidents_topic), [incident := incident_like(changes[0], 1)])
    with runvitals.Subscriber(broker=kafka, cursor="kafka2.0.0.0.0_") as resumed:
        assert next(iter(resumed)) == incident


def test_what_a_newer_server_says_passes_through(changes, caplog):
    newer = msgspec.to_builtins(changes[0]) | {"check": "mood", "to": "gloomy", "colour": "grey"}
    page = {"verdicts": [{"v": 2}, newer, msgspec.to_builtins(incident_like(changes[0], 1))], "next": "1"}
    with (
        LocalHttp(lambda request: (200, orjson.dumps(page))) as server,
        runvitals.Subscriber(server.url, from_start=True, incidents=True) as subscriber,
    ):
        change, incident = subscriber.poll()
    assert (orjson.loads(encode_verdict(change)), incident.group) == (newer, "search")
    assert "skipped a record" in caplog.text


FOLLOWS_IN_A_THREAD = """
import atexit, threading, time, runvitals
subscriber = runvitals.Subscriber().__enter__()
threading.Thread(target=lambda: list(subscriber), daemon=True).start()
atexit.register(time.sleep, 0.6)  # as a client's flush would
"""


def test_a_subscriber_in_a_daemon_thread_exits_quietly(kafka, alerts, tmp_path):
    over_kafka = {"RUNVITALS_BROKER": kafka.broker, "RUNVITALS_PREFIX": kafka.prefix}
    with LocalHttp(lambda request: (200, b'{"verdicts": [], "next": "1"}')) as server:
        for source in ({"RUNVITALS_URL": server.url}, over_kafka):
            assert run_python(FOLLOWS_IN_A_THREAD, tmp_path, **source).stderr == ""


def test_a_server_tells_of_a_repeated_effect_unless_declined(tmp_path):
    with Server(tmp_path) as server, runvitals.Client(server.url) as client:
        for host in "ab":
            with client.run(run_id=host):
                for name, derive_key in (("refund:shared", True), ("refund:random", False)):
                    store = runvitals.ReceiptStore(tmp_path / host)
                    runvitals.Effect(store, name, ORDER, KEYED, derive_key=derive_key).perform(str)
        with runvitals.Subscriber(server.url, from_start=True) as asking:
            incident = next(change for change in asking if isinstance(change, runvitals.Incident))
        with runvitals.Subscriber(server.url, from_start=True, incidents=False) as plain:
            assert {type(change) for change in plain.poll(PATIENCE_S)} == {runvitals.VerdictChange}
    assert (incident.to, incident.group, incident.run_id) == ("repeated_effect", "refund:random", "b")

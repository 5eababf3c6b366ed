"""What only `serve --broker` does: stand in front of Kafka, and watch the workers."""

import json
from dataclasses import replace

import pytest

from runvitals.streams.server.backends.backend import Workers
from runvitals.streams.server.backends.worker_lag import worker_problems
from tests.server.scenes import action, healthy, looping
from tests.support.broker_fixtures import new_broker
from tests.support.broker_records import Records
from tests.support.processes import eventually
from tests.support.server import Server
from tests.support.workers import Worker

pytestmark = pytest.mark.slow

# A killed broker may not register again until its session has run out.
QUICK_RETURN = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}


def problems(server):
    return [problem["code"] for problem in server.get("/v1/status")["problems"]]


def test_with_a_worker_it_reports_no_problem(gateway, name):
    gateway.send(*healthy(name))
    eventually(lambda: gateway.get("/v1/status")["workers"] == {"count": 1, "lag_events": 0, "lag_s": 0})
    eventually(lambda: problems(gateway) == [])


def test_repeats_and_junk_on_the_alerts_topic_are_dropped(gateway, name):
    gateway.send(*looping(name))
    stuck = gateway.wait_for_verdict(name, "stuck_loop")
    alerts = Records(gateway.kafka, gateway.kafka.alerts_topic)
    for value in (json.dumps(stuck), "junk", json.dumps(stuck | {"id": name, "seq": 4, "to": "blocked"})):
        alerts.send(value.encode(), partition=0)
    gateway.wait_for_verdict(name, "blocked")
    assert [change["seq"] for change in gateway.verdicts(name)] == [1, 2, 3, 4]


def test_with_no_worker_events_are_kept_and_the_backlog_is_shown(kafka, tmp_path):
    with Server(tmp_path, "--view-events", 3, kafka=kafka) as server:
        server.send(*(action("run", tool, 1, tool) for tool in "abcde"))
        assert Records(kafka).count() == 5
        eventually(lambda: server.metrics().get("runvitals_group_lag_events") == 5)
        assert problems(server) == ["no_workers"]
        assert server.metrics()['runvitals_server_problems{code="no_workers"}'] == 1
        run = server.wait_for_run("run", lambda run: run["steps"][-1]["tool"] == "e")
        assert [step["tool"] for step in run["steps"]] == ["c", "d", "e"]
        assert server.request("GET", "/readyz").status == 200


def test_it_says_that_incidents_are_off_when_the_workers_go_without(gateway, kafka, tmp_path):
    with Worker(kafka, tmp_path, "--no-incidents"), Server(tmp_path, kafka=kafka) as server:
        assert "the workers run without" in eventually(lambda: server.get("/v1/status")["incidents_off"])
    eventually(lambda: gateway.get("/v1/status")["incidents_off"] is None)


@pytest.mark.parametrize(("lag_s", "codes"), [(30, []), (30.1, ["workers_behind"])])
def test_workers_are_behind_when_an_event_has_waited_too_long(lag_s, codes):
    assert [problem.code for problem in worker_problems(Workers(2, 900, lag_s))] == codes


def test_while_kafka_is_away_nothing_is_acknowledged_and_nothing_looks_healthy(kafka, tmp_path):
    with (
        new_broker(tmp_path / "kafka", properties=QUICK_RETURN) as broker,
        Server(tmp_path, kafka=replace(kafka, broker=broker.address)) as server,
    ):
        broker.kill()
        refused = server.request("POST", "/v1/events", json.dumps(healthy("refused")))
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        eventually(lambda: problems(server) == ["broker_away", "view_stale"])
        assert [server.request("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]

        broker.start()
        eventually(lambda: server.request("POST", "/v1/events", json.dumps(healthy("taken"))).status == 200)
        server.wait_for_run("taken", lambda run: run["steps"])
        eventually(lambda: problems(server) == ["no_workers"])
        assert server.stop() == 0
    assert len(server.output().splitlines()) < 10, server.output()[:2000]

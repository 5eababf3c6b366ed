"""Incidents in the API, and records that the server does not know."""

import asyncio
import json
from itertools import islice

import orjson
import pytest

from runvitals.kafka.clients import open_producer
from tests.server.scenes import event, failing, looping, outage
from tests.server.test_verdicts_api import changes_of, messages
from tests.support.processes import eventually
from tests.support.server import Server


def incident_of(server, tool):
    def find():
        answer = server.request("GET", f"/v1/incident?id=tool:{tool}")
        return answer.status == 200 and answer.json["total_runs"] == 6 and answer.json

    return eventually(find, server.output)


def test_an_incident_is_in_the_stream_and_on_its_own_route_but_in_no_runs_history(server, name):
    after = server.get("/v1/verdicts", after="now")["next"]
    server.send(*outage(name))
    incident = incident_of(server, name)
    with server.open("GET", f"/v1/verdicts/stream?after={after}&to=outage") as response:
        ((streamed, cursor),) = islice(changes_of(messages(response), name), 1)
    assert [streamed] == incident["changes"]
    assert streamed not in server.get("/v1/verdicts", after=cursor)["verdicts"]
    assert streamed not in server.get("/v1/run", id=streamed["run_id"])["changes"]
    assert "incidents" not in server.get("/v1/runs")
    assert server.metrics()['runvitals_open_incidents{check="tool",state="critical"}'] >= 1


def test_an_outage_counts_and_lists_the_runs_that_join_it_later(server, name):
    server.send(*outage(name))
    incident_of(server, name)
    server.send(*(each for number in range(34) for each in failing(f"{name}-late-{number}", name)[:2]))
    eventually(lambda: server.get("/v1/runs", incident=f"tool:{name}")["total"] == 40)
    incident = server.get("/v1/incident", id=f"tool:{name}")
    assert (incident["evidence"]["runs"], len(incident["runs"])) == (40, 40)


@pytest.mark.slow
def test_an_open_incident_outlasts_a_restart_and_retention(tmp_path):
    with Server(tmp_path, "--retention-days", 1 / 86400) as server:
        server.send(*outage("search"))
        incident_of(server, "search")
        server.send(
            event("run_started", "new", expects_outcome=False), event("run_stopped", "new", cause="natural")
        )
        eventually(lambda: not server.verdicts("new"))
        server.kill()
        server.start()
        assert [each["id"] for each in server.get("/v1/incidents")["incidents"]] == ["tool:search"]


def test_it_passes_on_what_it_does_not_know(kafka, tmp_path):
    record = {
        **dict.fromkeys(["subject", "from", "agent", "task_class", "parent_run_id", "trace_id"]),
        **{"v": 1, "id": "1", "run_id": "run", "seq": 1, "at": "2030-01-01T00:00:00Z", "policy": "p"},
        **{"check": "mood", "to": "gloomy", "severity": "warning", "run_severity": "warning", "labels": {}},
        **{"reason": "r", "next_action": "n", "evidence": {}, "colour": "grey"},
    }

    async def write_as_a_later_release():
        async with open_producer(kafka) as producer:
            await producer.send_and_wait(kafka.alerts_topic, orjson.dumps(record))

    with Server(tmp_path, kafka=kafka) as server:
        asyncio.run(write_as_a_later_release())
        assert server.wait_for_run("run", lambda run: run["verdicts"])["group"] == "warning"
        assert server.verdicts() == [record]
        assert server.post("/v1/resolutions", by="ana", runs=["run"], check="mood")["verdicts"] == 1


def test_ingest_returns_the_present_verdicts_of_just_its_own_runs(server, name):
    server.send(*looping(f"{name}-other"))

    def present(*events):
        answer = server.request("POST", "/v1/events?verdicts=true", "\n".join(map(json.dumps, events))).json
        return [change for change in answer["verdicts"] if change["to"] == "stuck_loop"]

    at_once = present(*looping(name))
    stuck = server.wait_for_verdict(name, "stuck_loop")
    assert at_once == [stuck] or (server.kafka and at_once == [])
    assert present(event("heartbeat", name)) == [stuck]

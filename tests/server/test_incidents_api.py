"""Incidents, and what else a program gets only if it asks."""

import asyncio
import json
from itertools import islice

import orjson

from runvitals.kafka.clients import open_producer
from tests.server.scenes import event, looping, outage
from tests.server.test_verdicts_api import changes_of, messages
from tests.support.processes import eventually
from tests.support.server import Server


def incident_of(server, tool):
    def find():
        answer = server.request("GET", f"/v1/incident?id=tool:{tool}")
        return answer.status == 200 and answer.json["total_runs"] == 6 and answer.json

    return eventually(find, server.output)


def test_incidents_and_new_checks_go_only_to_those_who_ask(server, name):
    after = server.get("/v1/verdicts", after="now")["next"]
    spender = [event("run_started", name, budget_tokens=1), event("model_call", name, output_tokens=9)]
    server.send(*spender, *outage(name))
    incident = incident_of(server, name)
    server.wait_for_run(name, lambda run: run["open_verdicts"])

    def verdicts(**query):
        found = server.get("/v1/verdicts", after=after, limit=1000, **query)["verdicts"]
        return {change["to"] for change in found if change["run_id"].startswith(name)}

    assert verdicts(checks="all") - verdicts() == {"over_budget"}
    assert verdicts(incidents="true") - verdicts() == {"outage"}
    assert verdicts(to="stuck_loop") == {"stuck_loop"}
    assert verdicts(to="outage,over_budget", checks="all", incidents="true") == {"outage", "over_budget"}
    with server.open("GET", f"/v1/verdicts/stream?after={after}&incidents=true&to=outage") as response:
        ((streamed, cursor),) = islice(changes_of(messages(response), name), 1)
    assert [streamed] == incident["changes"]
    assert streamed not in server.get("/v1/verdicts", after=cursor, incidents="true")["verdicts"]
    assert streamed not in server.get("/v1/run", id=streamed["run_id"])["changes"]
    assert "incidents" not in server.get("/v1/runs")
    assert server.metrics()['runvitals_open_incidents{check="tool",state="critical"}'] >= 1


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


def test_with_no_topic_it_says_that_incidents_are_off_and_still_passes_on_what_it_does_not_know(
    kafka, tmp_path
):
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
        assert "incidents are off" in server.get("/v1/status")["incidents_off"]
        assert server.metrics()["runvitals_server_reads_incidents"] == 0
        asyncio.run(write_as_a_later_release())
        assert server.wait_for_run("run", lambda run: run["verdicts"])["group"] == "warning"
        assert server.get("/v1/verdicts", checks="all")["verdicts"] == [record]
        assert server.verdicts() == []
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

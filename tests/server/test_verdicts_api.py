import json
from itertools import islice

import pytest

from tests.server.scenes import capped, event, healthy, looping, outage
from tests.support.processes import eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow


def messages(response):
    """Each event of a stream, as a mapping of its fields."""
    fields = {}
    for line in response:
        if line.strip():
            name, _, value = line.decode().strip().partition(": ")
            fields[name] = value
        elif fields:
            yield fields
            fields = {}


def changes_of(stream, prefix):
    changes = ((json.loads(each["data"]), each["id"]) for each in stream if "data" in each)
    return ((change, cursor) for change, cursor in changes if change["run_id"].startswith(prefix))


def test_small_pages_add_up_to_the_whole_log(server, name):
    after = server.get("/v1/verdicts", after="now")["next"]
    server.send(*(each for number in range(5) for each in looping(f"{name}-{number}", agent=name)))
    server.wait_for_counts(name, critical=5)
    paged = []
    while (page := server.get("/v1/verdicts", after=after, limit=2))["verdicts"]:
        assert len(page["verdicts"]) <= 2
        paged += page["verdicts"]
        after = page["next"]
    ours = [change for change in server.verdicts() if change["agent"] == name]
    assert len(ours) == 15
    assert [change for change in paged if change["agent"] == name] == ours


def test_everything_is_given_unless_it_is_filtered(server, name):
    after = server.get("/v1/verdicts", after="now")["next"]
    spender = [
        event("run_started", name, agent=name, budget_tokens=5),
        event("model_call", name, input_tokens=9),
    ]
    server.send(*outage(name), *spender)

    def alarms(**filters):
        changes = server.get("/v1/verdicts", after=after, limit=1000, **filters)["verdicts"]
        return {one["to"] for one in changes if one["agent"] == name} & {"outage", "over_budget"}

    eventually(lambda: alarms() == alarms(incidents="true") == {"outage", "over_budget"}, alarms)
    assert (alarms(incidents="false"), alarms(to="outage,stalled")) == ({"over_budget"}, {"outage"})
    with server.open("GET", f"/v1/verdicts/stream?after={after}&to=outage,over_budget") as response:
        streamed = islice(changes_of(messages(response), name), 2)
        assert {change["to"] for change, _ in streamed} == {"outage", "over_budget"}


def test_a_stream_resumes_with_nothing_missed_or_repeated(server, name):
    with server.open("GET", "/v1/verdicts/stream") as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        server.send(*looping(f"{name}-a", agent=name), *looping(f"{name}-b", agent=name))
        seen = list(islice(changes_of(messages(response), name), 4))
    server.send(*looping(f"{name}-c", agent=name))
    with server.open("GET", "/v1/verdicts/stream", headers={"Last-Event-ID": seen[-1][1]}) as response:
        seen += islice(changes_of(messages(response), name), 5)
    assert [change for change, _ in seen] == [each for each in server.verdicts() if each["agent"] == name]


def test_a_stream_cut_before_its_first_change_resumes_too(server, name):
    with server.open("GET", "/v1/verdicts/stream") as response:
        cursor = next(messages(response))["id"]
    server.send(*healthy(name))
    server.wait_for_verdict(name, "working")
    with server.open("GET", f"/v1/verdicts/stream?after={cursor}") as response:
        assert next(changes_of(messages(response), name))[0]["seq"] == 1


def test_a_cursor_into_another_log_reads_from_the_start(embedded, name):
    embedded.send(*healthy(name))
    assert embedded.get("/v1/verdicts", after="0badcafe.99999", limit=1) == embedded.get(
        "/v1/verdicts", limit=1
    )


def test_another_gateway_shows_the_same_runs_and_takes_the_same_cursor(gateway, name, tmp_path):
    gateway.send(*looping(f"{name}-a", agent=name))
    gateway.wait_for_counts(name, critical=1)
    gateway.post("/v1/mutes", by="ana", runs=[f"{name}-a"], for_s=600)
    cursor = gateway.get("/v1/verdicts", after="now")["next"]
    gateway.send(*capped(f"{name}-b", agent=name))
    gateway.wait_for_counts(name, muted=1, warning=1)
    with Server(tmp_path, kafka=gateway.kafka) as other:
        assert other.get("/v1/runs", agent=name)["runs"] == gateway.get("/v1/runs", agent=name)["runs"]
        resumed = other.get("/v1/verdicts", after=cursor)["verdicts"]
        assert [change for change in resumed if change["agent"] == name] == gateway.verdicts(f"{name}-b")
        other.wait_for_run(f"{name}-a", lambda run: run["total_steps"] == 4)
        assert other.metrics()[f'runvitals_runs_started_total{{agent="{name}"}}'] == 0  # history is no burst

"""`/v1/trends`, and that its figures lead to their runs."""

import json
import time
from urllib.parse import urlencode

import pytest

from tests.server.scenes import action, event, finished, looping
from tests.support.processes import eventually, run_command
from tests.support.server import Server
from tests.trends.fleet import run, week, write_store


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A week, with one run id that loops on its first day and on its last."""
    folder, now = tmp_path_factory.mktemp("fleet"), int(time.time())
    nightly = [*run("nightly", now - 6 * 86_400, "looped"), *run("nightly", now - 100, "looped")]
    write_store(folder / "data", [*(events for _, events in week(400, now)), nightly])
    with Server(folder) as server:
        yield server


def test_every_figure_finds_its_runs_in_the_list(fleet):
    trends = fleet.get("/v1/trends", last="7d", compare=["version=v1", "version=v2"])
    figures = [
        trends["all"],
        *(row for table in ("alarms", "agents", "tools", "labels") for row in trends[table]),
        *(point for alarm in trends["alarms"] for point in alarm["series"]),
        *(row[side] for row in trends["comparison"] for side in ("first", "second")),
        trends["loops"]["total"],
        *trends["loops"]["agents"],
    ]
    assert sum(figure["runs"] > 0 for figure in figures) > 50
    for figure in figures:
        found = [run["run_id"] for run in fleet.get(f"/v1/runs?limit=1000&{figure['query']}")["runs"]]
        assert (len(found), set(figure["run_ids"]) - set(found)) == (figure["runs"], set()), figure["query"]


def test_report_on_the_store_gives_what_the_api_gives(fleet):
    until = int(time.time())
    done = run_command(
        "report", "--data", fleet.data, "--last", "3d", "--until", until, "--agent", "coder", "--json"
    )
    assert json.loads(done.stdout) == fleet.get("/v1/trends", last="3d", until=until, agent="coder")


def test_history_read_at_the_start_is_not_counted_in_metrics(fleet):
    metrics = fleet.metrics()
    assert metrics['runvitals_verdicts_total{check="loop",severity="critical",verdict="stuck_loop"}'] == 0
    assert not any(value for name, value in metrics.items() if name.startswith("runvitals_tokens_total"))


def test_a_loop_that_goes_on_costs_more_and_more(server, name):
    def loops():
        return server.get("/v1/trends", agent=name)["loops"]

    server.send(*looping(name, agent=name), *finished(f"{name}-fine", agent=name))
    server.wait_for_verdict(name, "stuck_loop")
    server.send(*(action(name, "search", "q", "none", tokens=50) for _ in range(10)))
    server.send(event("model_call", name, input_tokens=400, output_tokens=100, cost_usd=0.25))
    eventually(lambda: loops()["total"]["tokens"] == 1000, loops)
    assert (loops()["total"]["usd"], loops()["still_open"], loops()["total"]["of"]) == (0.25, 1, 2)
    eventually(lambda: server.metrics()[f'runvitals_tokens_total{{agent="{name}"}}'] == 1000)
    if not server.kafka:
        done = run_command("report", "--data", server.data, "--agent", name, "--json")
        assert json.loads(done.stdout)["loops"]["total"]["tokens"] == 1000


def test_runs_past_retention_leave_the_trends(tmp_path):
    write_store(tmp_path / "data", [run("old", int(time.time()) - 100)])
    with Server(tmp_path, "--retention-days", 1 / 86_400) as server:
        trends = eventually(lambda: (found := server.get("/v1/trends", last="1h"))["cut_before"] and found)
    assert trends["all"]["runs"] == 0


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"lats": "1h"}, "lats: unknown"),
        ({"last": "soon"}, "last: expected"),
        ({"since": "2026-01-01"}, "since: the time has no zone"),
        ({"until": "1772409600000"}, "not milliseconds"),
        ({"agent": ["a", "b"]}, "more than once"),
        ({"compare": "version=v1"}, "two values of one label"),
        ({"label": ["a=b"] * 33}, "over the limit"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(fleet, query, message):
    answer = fleet.request("GET", f"/v1/trends?{urlencode(query, doseq=True)}")
    assert (answer.status, message in answer.json["error"]) == (400, True)


def test_a_resent_batch_counts_once_in_the_metrics(server, name):
    batch = [
        event("run_started", name, agent=name, id="1"),
        event("model_call", name, output_tokens=7, id="2"),
    ]
    server.send(*batch)
    server.send(*batch, event("model_call", name, output_tokens=100))
    eventually(lambda: server.metrics().get(f'runvitals_tokens_total{{agent="{name}"}}', 0) > 100)
    metrics = server.metrics()
    assert [metrics[f'runvitals_{kind}_total{{agent="{name}"}}'] for kind in ("tokens", "runs_started")] == [
        107,
        1,
    ]

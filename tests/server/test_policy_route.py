"""`runvitals policy apply --url`"""

import json

import pytest

from tests.server.scenes import event, healthy
from tests.support.processes import run_command
from tests.support.server import Server
from tests.support.workers import Worker

pytestmark = pytest.mark.slow


def apply(server, *arguments):
    (server.folder / "new.toml").write_text('name = "new"\ncleanup_margin_s = 77\n')
    return run_command("policy", "apply", server.folder / "new.toml", "--url", server.url, *arguments)


def test_it_needs_the_full_token_judges_new_runs_and_outlasts_a_restart(tmp_path):
    with Server(tmp_path, "--ingest-token", "sender", token="s3cret") as server:
        assert "403" in apply(server, "--token", "sender").stderr
        server.send(*healthy("before"))
        assert apply(server, "--token", "s3cret").returncode == 0
        server.kill()
        server.start()
        server.send(*healthy("after"))
        policies = {change["run_id"]: change["policy"].partition("@")[0] for change in server.verdicts()}
        assert policies == {"before": "default", "after": "new"}
        assert "Judging by the policy new@" in server.output()


def test_with_a_broker_it_reaches_the_workers_and_the_view(tmp_path, kafka):
    with Server(tmp_path, kafka=kafka) as server, Worker(kafka, tmp_path):
        assert apply(server).returncode == 0
        server.send(event("run_started", "run", deadline_at=4e9))
        run = server.wait_for_run("run", lambda run: run["is_exact"] and run["verdicts"])
        assert run["budget"]["margin_s"] == 77


@pytest.mark.parametrize("path", ["/v1/policy", "/v1/events"])
def test_a_bad_policy_is_refused_and_ingest_takes_none(embedded, name, path):
    document = {"name": "bad", "stall_s": "soon"} if path == "/v1/policy" else {"name": "bad"}
    body = {"type": "policy", "v": 1, "document": document, "run_id": name, "ts": 0}
    assert embedded.request("POST", path, json.dumps(body)).status == 400
    embedded.send(*healthy(name))
    assert embedded.verdicts(name)[0]["policy"].startswith("default@")


@pytest.mark.parametrize("tools", [7000, 50_000])
def test_a_policy_has_the_same_limit_as_its_file(embedded, tools):
    document = {"name": "huge", "tool": {f"tool-{n}": {"outage": False} for n in range(tools)}}
    answer = embedded.request(
        "POST", "/v1/policy", json.dumps({"type": "policy", "v": 1, "document": document})
    )
    assert answer.status == 400
    assert "over the limit" in answer.json["error"]
    assert embedded.get("/v1/policy")["document"] == {"version": 1, "name": "default", "tick_grace_s": 0.2}


def test_it_takes_the_url_and_token_as_the_client_does(tmp_path):
    with Server(tmp_path, token="s3cret") as server:
        server.url = server.url.removeprefix("http://")
        assert apply(server, "--token", "s3cret older").returncode == 0

"""`runvitals serve --routes`, and the routes file in the docs."""

import json
import resource
import subprocess
import sys
import time

import pytest

from tests.support.doc_examples import example
from tests.support.notifying import TO_HOOK, failing, failing_on_a_tool, looping, progressing
from tests.support.processes import clean_environment, command_line, eventually, run_command
from tests.support.receivers import SECRET, Alertmanager, Mock, refusing_url
from tests.support.server import Server

pytestmark = pytest.mark.slow

PAGE = "docs/notifications.md"


@pytest.fixture
def hook():
    with Mock() as mock:
        yield mock


@pytest.fixture
def routes(tmp_path, hook):
    (tmp_path / "routes.toml").write_text(hook.as_webhook() + TO_HOOK)
    return tmp_path / "routes.toml"


def test_serve_delivers_through_an_outage_and_a_kill_but_not_history_or_muted_runs(tmp_path, hook, routes):
    hook.answer = 503
    with Server(tmp_path, "--routes", routes) as server:
        server.send(*looping("live"), *looping("old", time.time() - 86_400), *looping("transcript", 0))
        server.send(looping("muted")[0])
        server.wait_for_verdict("muted", "working")
        server.post("/v1/mutes", runs=["muted"], for_s=3600, by="ana")
        eventually(lambda: "alerts are not reaching hook" in json.dumps(server.get("/v1/status")["problems"]))
        server.kill()
        hook.answer = 200
        server.start()
        server.send(*looping("muted"), *progressing("live"))
        eventually(lambda: len(hook.news()) == 2, server.output)
        assert hook.news() == [("live", "firing", "stuck_loop"), ("live", "recovered", "working")]

        server.post("/v1/mutes", runs=["muted"], for_s=0, by="ana")
        eventually(lambda: len(hook.news()) == 3, server.output)
        server.post("/v1/resolutions", runs=["muted"], by="ana")
        eventually(lambda: len(hook.news()) == 4, server.output)
        assert hook.news()[2:] == [("muted", "firing", "stuck_loop"), ("muted", "resolved", "resolved")]


def test_sixty_muted_runs_end_in_silence_and_a_duplicate_after_the_resolution_is_told(tmp_path, hook, routes):
    runs = [f"r{n}" for n in range(60)]
    pay = {"run_id": "r0", "ts": time.time(), "operation_id": "pay", "request_hash": "h"}
    with Server(tmp_path, "--routes", routes) as server:
        server.send(*(event for run_id in runs for event in looping(run_id)), pay | {"type": "effect_intent"})
        eventually(lambda: len(hook.news()) == 60, server.output)
        server.post("/v1/mutes", runs=runs, for_s=3600, by="ana")
        server.send(*(event for run_id in runs[30:] for event in progressing(run_id)))
        server.post("/v1/resolutions", runs=runs[:30], by="ana")
        server.send(pay | {"type": "effect_probe", "matches": 2, "authoritative": True})
        eventually(lambda: len(hook.news()) > 60, server.output)
    assert hook.news()[60:] == [("r0", "once", "duplicate_effect")]


def test_an_outage_is_one_notice_to_a_webhook_and_every_alarm_to_one_that_takes_none(tmp_path, hook, routes):
    with Mock() as asking:
        asks = asking.as_webhook("asking") + '[[route]]\nto = "asking"\n'
        routes.write_text(routes.read_text() + "incidents = false\n" + asks)
        with Server(tmp_path, "--routes", routes) as server:
            server.send(*(event for n in range(40) for event in failing_on_a_tool(f"r{n}")))
            eventually(lambda: asking.news() and len(hook.news()) == 40, server.output)
    assert [news[1:] for news in asking.news()] == [("firing", "outage")]
    assert {news[1:] for news in hook.news()} == {("firing", "stuck_loop")}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
def test_serve_outlasts_a_full_disk_and_sends_nothing_twice(tmp_path, hook, routes):
    def problems():
        return {problem["code"] for problem in server.get("/v1/status")["problems"]}

    hook.answer = 503
    with Server(tmp_path, "--routes", routes) as server:
        server.send(*looping("r"))
        eventually(lambda: hook.requests)
        _, ceiling = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, ceiling))
        hook.answer = 200
        eventually(lambda: hook.news() and "store_failing" in problems(), server.output)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (ceiling, ceiling))
        eventually(lambda: not problems(), problems)
        server.send(*progressing("r"))
        eventually(lambda: len(hook.news()) > 1, server.output)
    assert hook.news() == [("r", "firing", "stuck_loop"), ("r", "recovered", "working")]


def test_the_examples_in_the_docs(tmp_path, hook, monkeypatch, capsys):
    (tmp_path / "routes.toml").write_text(example(PAGE, "A routes file", "toml"))
    with Mock() as slack, Mock() as people, Alertmanager(tmp_path, people) as alertmanager:
        variables = {"ALERTMANAGER_URL": alertmanager.url, "SLACK_URL": slack.url, "FINANCE_URL": hook.url}
        for name, value in (variables | {"FINANCE_SECRET": SECRET}).items():
            monkeypatch.setenv(name, value)
        line = command_line(*example(PAGE, "A routes file", "sh").split()[1:])
        done = subprocess.run(line, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (
            0,
            "pager: delivered\nchat: delivered\nfinance: delivered\n",
        )
        assert [alert["labels"]["alertname"] for alert in alertmanager.alerts()] == ["test"]

        approval = {"type": "lease", "run_id": "b", "ts": time.time(), "lease_id": "l", "kind": "approval"}
        with Server(tmp_path, "--routes", tmp_path / "routes.toml") as server:
            server.send(
                looping("a", labels={"team": "search"})[0], *failing("a"), approval | {"owner": "finance"}
            )
            eventually(lambda: len(slack.requests) == len(hook.requests) == len(alertmanager.alerts()) == 2)
    assert json.loads(slack.requests[1].body)["text"] == "🔴 Critical: failed in run a"
    exec(example(PAGE, "Webhooks"), handler := {})
    handler["on_request"](hook.requests[1].body, hook.requests[1].headers)
    assert capsys.readouterr().out.startswith("firing b the approval asked of finance")


def test_a_test_send_names_each_failure_but_no_address_and_exits_1(hook, routes):
    with refusing_url() as nowhere:
        routes.write_text(f'[receiver.chat]\nkind = "slack"\nurl = "{nowhere}"\n' + routes.read_text())
        done = run_command("notify", "--routes", routes, "--test")
    assert (done.returncode, done.stdout) == (1, "chat: connection refused\nhook: delivered\n")
    assert done.stderr == "Error: 1 of 2 tests were not delivered\n"
    assert run_command("notify", "--routes", routes, "--test", "hook").returncode == 0
    assert [notice["status"] for notice in hook.notices()] == ["test", "test"]

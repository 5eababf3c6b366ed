"""Against the real Alertmanager."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify import deciding, dispatch, notifier
from runvitals.streams.notify.receivers import alertmanager as sender
from runvitals.streams.notify.receivers.alertmanager import BACKDATE_S
from runvitals.times import parse_time
from tests.support.notifying import (
    TO_HOOK,
    failing,
    failing_on_a_tool,
    incident,
    looping,
    notifying,
    progressing,
    until,
)
from tests.support.receivers import Alertmanager, Mock

pytestmark = pytest.mark.slow


@pytest.fixture
def people():
    with Mock() as mock:
        yield mock


@pytest.fixture
def alertmanager(tmp_path, people):
    with Alertmanager(tmp_path, people) as running:
        yield running


def routes(url, settings=""):
    return f'[receiver.hook]\nkind = "alertmanager"\nurl = "{url}"\nresend_s = 0.2\n{settings}\n{TO_HOOK}'


def heard(people):
    alerts = [alert for request in people.requests for alert in json.loads(request.body)["alerts"]]
    return [(alert["labels"]["alertname"], alert["status"]) for alert in alerts]


async def test_an_alert_is_renewed_while_it_fires_and_resolved_after(tmp_path, alertmanager, people):
    async with notifying(tmp_path, routes(alertmanager.url)) as live:
        await live.send(looping("r", agent="researcher", labels={"team": "search"}))
        (first,) = await until(alertmanager.alerts)
        await until(
            lambda: parse_time(alertmanager.alerts()[0]["endsAt"]) > parse_time(first["endsAt"]) + 0.3
        )
        await until(lambda: heard(people))
        await live.send(progressing("r"))
        await until(lambda: len(heard(people)) > 1)
    assert heard(people) == [("stuck_loop", "firing"), ("stuck_loop", "resolved")]
    assert alertmanager.alerts() == []
    assert "search repeated" in first["annotations"]["summary"]
    assert first["labels"] == {
        "alertname": "stuck_loop",
        "source": "runvitals",
        "severity": "critical",
        "kind": "lasting",
        "run_id": "r",
        "check": "loop",
        "agent": "researcher",
        "team": "search",
    }


async def test_a_failed_run_ends_by_itself_while_a_loop_goes_on_firing(tmp_path, alertmanager):
    def firing():
        return {alert["labels"]["alertname"] for alert in alertmanager.alerts()}

    async with notifying(tmp_path, routes(alertmanager.url, "once_s = 3")) as live:
        await live.send(failing("a") + looping("b"))
        await until(lambda: firing() == {"failed", "stuck_loop"})
        await until(lambda: firing() == {"stuck_loop"})


async def test_an_alert_returns_after_both_sides_restart_and_a_mute_takes_it_back(tmp_path, people):
    alertmanager = Alertmanager(tmp_path, people)
    with alertmanager:
        async with notifying(tmp_path, routes(alertmanager.url)) as live:
            await live.send(looping("r"))
            await live.drained()
    with alertmanager:
        assert alertmanager.alerts() == []
        async with notifying(tmp_path, routes(alertmanager.url)) as live:
            await until(alertmanager.alerts)
            live.notifier.mute([Mute(run_id="r", until=time.time() + 3600)])
            await live.drained()
            await asyncio.sleep(0.5)
            assert alertmanager.alerts() == []


async def test_it_takes_any_label_and_a_clock_that_is_ahead(tmp_path, alertmanager):
    labels = {"k8s.pod": "a", "9": "b", "severity": "c", "__name__": "d", "empty": "", "é": '"\n{{ x }}'}
    async with notifying(tmp_path, routes(f"{alertmanager.url}/api/v2/alerts", "once_s = 30")) as live:
        await live.send([looping("r", time.time() + 50, labels=labels)[0], *failing("r")])
        await live.drained()
    (alert,) = alertmanager.alerts()
    theirs = {
        "k8s_pod": "a",
        "label_9": "b",
        "label_severity": "c",
        "label___name__": "d",
        "label__": labels["é"],
    }
    assert alert["labels"].items() >= (theirs | {"severity": "critical"}).items()


@pytest.mark.parametrize("ahead_s", [0.02, 30, BACKDATE_S + 1])
async def test_a_recovery_resolves_though_our_clock_is_ahead(tmp_path, alertmanager, monkeypatch, ahead_s):
    ahead = SimpleNamespace(time=lambda: time.time() + ahead_s, monotonic=time.monotonic)
    for module in (sender, notifier):
        monkeypatch.setattr(module, "time", ahead)
    async with notifying(tmp_path, routes(alertmanager.url)) as live:
        await live.send(looping("r"))
        await until(alertmanager.alerts)
        await live.send(progressing("r"))
        await until(lambda: alertmanager.alerts() == [])


async def test_an_end_that_is_sent_again_does_not_close_the_next_alert(tmp_path, people):
    async with notifying(tmp_path, routes(people.url)) as live:
        for events in (looping("r"), progressing("r"), looping("r")[1:] * 2):
            await live.send(events)
            await live.drained()
        sent = len(people.requests)
        await until(lambda: len(people.requests) > sent + 2)
    later = [alert for request in people.requests[sent:] for alert in json.loads(request.body)]
    assert {alert["annotations"]["status"] for alert in later} == {"firing"}


async def test_alerts_are_renewed_while_the_disk_is_full(tmp_path, people):
    async with notifying(tmp_path, routes(people.url)) as live:
        await live.send(looping("r"))
        await live.drained()
        with live.disk_full():
            sent = len(people.requests)
            await until(lambda: len(people.requests) > sent + 1)


async def test_an_outage_is_one_alert_and_what_outlasts_it_names_the_tool(
    tmp_path, alertmanager, people, monkeypatch
):
    for module, name in [(dispatch, "BACKLOG_SETTLING_S"), (deciding, "RECOVERY_S")]:
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(deciding, "OUTAGE_WAIT_S", 0.1)
    async with notifying(tmp_path, routes(alertmanager.url)) as live:
        await live.report(incident())
        await live.send([event for n in range(40) for event in failing_on_a_tool(f"r{n}")])
        await until(lambda: heard(people) and live.spared() == 40)
        (outage,) = alertmanager.alerts()
        await live.send([event for n in range(1, 40) for event in progressing(f"r{n}")])
        await live.report(incident("cleared"))
        await until(lambda: len(heard(people)) == 3)
    assert sorted(heard(people)) == [("outage", "firing"), ("outage", "resolved"), ("stuck_loop", "firing")]
    assert outage["labels"].items() >= {"check": "tool", "group": "search", "error_class": "Timeout"}.items()
    (alarm,) = alertmanager.alerts()
    assert alarm["labels"].items() >= {"run_id": "r0", "tool": "search", "error_class": "Timeout"}.items()


@pytest.mark.parametrize(
    ("login", "settings", "header"), [("", 'token = "t0k"', "Bearer t0k"), ("me:pw@", "", "Basic bWU6cHc=")]
)
async def test_credentials_are_sent_for_a_proxy_in_front_of_it(tmp_path, people, login, settings, header):
    async with notifying(tmp_path, routes(people.url.replace("//", f"//{login}"), settings)) as live:
        await live.send(failing("r"))
        await live.drained()
    assert people.requests[0].headers["Authorization"] == header
    assert people.requests[0].path.endswith("/api/v2/alerts")

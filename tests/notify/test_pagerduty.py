"""Against a local mock of the Events API v2."""

import json
import time

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify import delivery
from runvitals.streams.notify.receivers import pagerduty
from runvitals.streams.notify.routes_file import parse_routes
from tests.support.doc_examples import example
from tests.support.notifying import TO_HOOK, Desk, failing, incident, looping, notifying, progressing, until
from tests.support.receivers import Mock

pytestmark = pytest.mark.slow

KEY = "0123456789abcdef" * 2
RECEIVER = f'[receiver.hook]\nkind = "pagerduty"\nrouting_key = "{KEY}"\n'


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_S", 0.01)
    with Mock(answer=202) as mock:
        yield mock


@pytest.fixture
def start(tmp_path, api):
    routes = f'page_url = "http://127.0.0.1:8787"\n{RECEIVER}url = "{api.url}"\n{TO_HOOK}'
    return lambda: notifying(tmp_path, routes)


def events(api):
    return [json.loads(request.body) for request in api.taken()]


async def test_trouble_triggers_and_its_end_resolves_under_the_same_key(start, api):
    long_id = "r" * 256
    async with start() as live:
        await live.send(looping(long_id, agent="scout") + looping("other") + progressing(long_id))
        await live.drained()
    trigger, other, resolve = events(api)
    assert resolve == {"routing_key": KEY, "event_action": "resolve", "dedup_key": trigger["dedup_key"]}
    assert other["dedup_key"] != trigger["dedup_key"]
    assert len(trigger["dedup_key"]) <= 255
    assert (trigger["event_action"], trigger["routing_key"]) == ("trigger", KEY)
    assert trigger["payload"].items() >= {"source": "scout", "severity": "critical"}.items()
    assert trigger["payload"]["summary"].startswith(f"stuck_loop in run {long_id}: search repeated")
    assert other["links"][0]["href"] == "http://127.0.0.1:8787/?run=other"


async def test_an_incident_keeps_its_key_whichever_run_it_names(start, api):
    async with start() as live:
        await live.report(incident(reason="x" * 2000), incident("cleared", run_id="another"))
        await live.drained()
    trigger, resolve = events(api)
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])
    assert (len(trigger["payload"]["summary"]), trigger["payload"]["component"]) == (1024, "search")


async def test_a_mute_resolves_the_alert(start, api):
    async with start() as live:
        await live.send(looping("r"))
        await live.drained()
        live.notifier.mute([Mute(run_id="r", until=time.time() + 3600)])
        await live.drained()
    assert [event["event_action"] for event in events(api)] == ["trigger", "resolve"]


async def test_429_and_5xx_are_tried_again_and_400_is_not(start, api, caplog):
    api.script = [400, 429, 503]
    async with start() as live:
        await live.send(failing("invalid") + failing("taken"))
        await live.drained()
        assert live.metric("dropped_total") == 1
    assert [event["payload"]["custom_details"]["run_id"] for event in events(api)] == ["taken"]
    assert len(api.requests) == 4
    assert KEY not in caplog.text


async def test_a_storm_keeps_to_the_rate_limit_and_an_incident_goes_ahead_of_it(start, api, monkeypatch):
    monkeypatch.setattr(pagerduty, "EVENTS_PER_WINDOW", 5)
    monkeypatch.setattr(pagerduty, "WINDOW_S", 0.5)
    async with start() as live:
        await live.send([event for n in range(14) for event in failing(f"r{n}")])
        await until(lambda: api.requests)
        await live.report(incident())
        await live.drained()
    times = [request.at for request in api.requests]
    assert min(later - earlier for earlier, later in zip(times, times[5:], strict=False)) > 0.49
    assert [event["payload"]["class"] for event in events(api)].index("outage") < 11


def test_trouble_that_grows_worse_pages_again(tmp_path):
    desk = Desk(tmp_path, RECEIVER + TO_HOOK)
    desk.incident("circling", check="chain")
    desk.incident("respawning", check="chain")
    assert desk.told() == [("firing", "circling"), ("changed", "circling"), ("firing", "respawning")]


def test_a_once_stays_open_until_it_is_resolved(tmp_path):
    desk = Desk(tmp_path, RECEIVER + TO_HOOK)
    desk.run.run_stopped(cause="tool_error")
    assert desk.at(100).told() == [("once", "failed")]
    desk.run.resolution(check="stop", by="ana")
    assert desk.told() == [("resolved", "failed")]


def test_the_example_in_the_docs_goes_to_pagerduty(monkeypatch):
    monkeypatch.setenv("PAGERDUTY_KEY", KEY)
    routes = parse_routes(example("docs/notifications.md", "PagerDuty", "toml"))
    assert routes.receivers_of(incident()) == {"on-call"}
    assert routes.receiver["on-call"].url == "https://events.pagerduty.com/v2/enqueue"


def test_a_wrong_key_is_named_and_not_shown():
    with pytest.raises(RunvitalsError, match=r"receiver\.hook\.routing_key: expected the 32") as raised:
        parse_routes(RECEIVER.replace(KEY, KEY[1:]) + TO_HOOK)
    assert KEY[1:] not in str(raised.value)

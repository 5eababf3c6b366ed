"""Links out, in each kind of notice and on the page's API."""

import json
from urllib.parse import unquote

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.links import fill_links, parse_links
from runvitals.streams.notify.notices import Message, Notice
from runvitals.streams.notify.routes_file import parse_routes
from tests.server.scenes import awaiting_approval, outage
from tests.support.doc_examples import example
from tests.support.notifying import TO_HOOK
from tests.support.processes import eventually
from tests.support.receivers import SECRET, Mock
from tests.support.server import Server
from tests.support.timeline import START, Timeline

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def alarm(**identity):
    run = Timeline()
    run.run_started(**identity)
    run.calls("aaaaa", result="nothing")
    return run.last("loop")


def test_the_examples_in_the_docs_fill_and_one_that_lacks_a_value_is_left_out():
    given = example("docs/notifications.md", "Links", "sh").split('"')[1].split()
    filled = fill_links(parse_links(given), alarm(trace_id=TRACE))
    assert filled["langfuse"].endswith(f"/traces/{TRACE}")
    assert unquote(filled["logfire"]).endswith(f"?q=trace_id='{TRACE}'")
    assert filled["logs"].endswith(
        f"var-run=run&from={START * 1000 - 900_000:.0f}&to={START * 1000 + 900_000:.0f}"
    )
    assert fill_links(parse_links(given), alarm()).keys() == {"logs", "runbook"}


@pytest.mark.parametrize(
    ("value", "filled"),
    [("a/b?c=d&e#f|<g> {agent}", "a%2Fb%3Fc%3Dd%26e%23f%7C%3Cg%3E%20%7Bagent%7D"), ("..", None)],
)
def test_a_value_cannot_leave_its_place(value, filled):
    links = fill_links(parse_links(["a=https://h/x/{labels.k}/y"]), alarm(labels={"k": value}))
    assert links == ({"a": f"https://h/x/{filled}/y"} if filled else {})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("a=javascript:alert({run_id})", "expected an http"),
        ("a={labels.url}", "expected an http"),
        ("a=https://{labels.host}/", "host"),
        ("a=https://h/{trace}", "trace_id"),
        ("https://h/?a=b", "NAME=URL"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause(given, cause):
    with pytest.raises(RunvitalsError, match=cause):
        parse_links([given])


@pytest.mark.parametrize(
    "settings",
    [
        'kind = "slack"',
        'kind = "alertmanager"',
        f'kind = "pagerduty"\nrouting_key = "{"k" * 32}"',
        f'kind = "webhook"\nsecret = "{SECRET}"',
        pytest.param('kind = "apprise"', marks=pytest.mark.slow),
    ],
    ids=lambda settings: settings.split('"')[1],
)
async def test_every_kind_of_notice_has_the_links_and_says_what_is_inferred(settings):
    change = alarm(trace_id=TRACE)
    change.evidence |= {"inferred": True, "policy_line": "tool.pay.access = write"}
    with Mock() as mock:
        url = mock.url.replace("http", "json") if "apprise" in settings else mock.url
        routes = parse_routes(f'[receiver.hook]\nurl = "{url}"\n{settings}\n{TO_HOOK}')
        routes.links = parse_links(["trace=https://traces.example/{trace_id}"])
        await routes.receiver["hook"].send(routes, Message("m", [Notice("firing", change)]))
    sent = json.dumps(json.loads(mock.requests[0].body))
    assert f"https://traces.example/{TRACE}" in sent
    assert "tool.pay.access = write" in sent


@pytest.mark.slow
def test_a_run_and_an_incident_have_them(tmp_path):
    links = [
        "--link",
        "approve=https://a.example/{owner}/{lease_id}",
        "--link",
        "book=https://b.example/{verdict}",
    ]
    with Server(tmp_path, *links) as server:
        server.send(*awaiting_approval("run"), *outage("search"))
        approve, _ = server.get("/v1/run", id="run")["links"]
        (incident,) = eventually(lambda: server.get("/v1/incidents")["incidents"])
    assert approve == {"name": "approve", "url": "https://a.example/finance/sign-off"}
    assert incident["links"] == [{"name": "book", "url": "https://b.example/outage"}]

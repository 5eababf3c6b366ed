import json

import pytest

from tests.server.scenes import event, healthy, looping
from tests.support.server import Server

pytestmark = pytest.mark.slow

GUARDED = [
    ("POST", "/v1/events"),
    ("POST", "/v1/traces"),
    ("GET", "/metrics"),
    ("GET", "/v1/runs"),
    ("GET", "/v1/run?id=a"),
    ("GET", "/v1/filters"),
    ("GET", "/v1/status"),
    ("GET", "/v1/verdicts"),
    ("GET", "/v1/verdicts/stream"),
    ("POST", "/v1/resolutions"),
    ("POST", "/v1/mutes"),
]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with Server(folder, "--ingest-token", "sender", token="old new") as server:
        server.token = "new"
        yield server


def status_of(server, method, path, **headers):
    with server.open(method, path, headers=headers) as response:
        return response.status


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer ne", "Basic new", "Bearer néw"])
def test_no_data_goes_in_or_out_without_a_token(guarded, authorization):
    assert {status_of(guarded, *route, Authorization=authorization) for route in GUARDED} == {401}


def test_any_listed_token_opens_every_route(guarded):
    assert {status_of(guarded, *route, Authorization="bearer old") for route in GUARDED}.isdisjoint(
        {401, 403}
    )
    guarded.send(*healthy("a"))


def test_an_ingest_token_only_sends_and_reads_metrics(guarded):
    allowed = [
        path
        for method, path in GUARDED
        if status_of(guarded, method, path, Authorization="Bearer sender") != 403
    ]
    assert allowed == ["/v1/events", "/v1/traces", "/metrics"]


@pytest.mark.parametrize(
    ("kind", "fields", "field"),
    [
        ("resolution", {"check": "loop", "by": "the boss"}, "type"),
        ("resolution", {"check": "tool", "subject": "search", "by": "the boss"}, "type"),
        ("outcome", {"verified": True, "source": "human"}, "source"),
    ],
)
def test_an_ingest_token_cannot_speak_for_a_person_and_loses_nothing_else(guarded, name, kind, fields, field):
    checked = event("outcome", f"{name}-other", verified=True, source="checker")
    body = json.dumps([*looping(name), event(kind, name, **fields), checked])
    answer = guarded.request("POST", "/v1/events", body, {"Authorization": "Bearer sender"})
    assert (answer.status, answer.json["accepted"]) == (200, 6)
    assert [(error["line"], error["field"]) for error in answer.json["errors"]] == [(6, field)]
    assert guarded.get("/v1/run", id=name)["group"] == "critical"
    guarded.send(event(kind, name, **fields))


def test_probes_and_the_empty_page_need_no_token(guarded):
    paths = ["/healthz", "/readyz", "/", "/page/main.js"]
    assert {status_of(guarded, "GET", path, Authorization=None) for path in paths} == {200}


def test_with_a_token_it_answers_under_any_name(guarded):
    assert status_of(guarded, "GET", "/v1/runs", Host="runs.example") == 200


def test_a_token_leaves_the_check_of_names_on_once_they_are_given(tmp_path):
    with Server(tmp_path, "--allowed-host", "Runs.example", token="s3cret") as server:
        hosts = ["runs.example:443", "localhost", "rebound.example"]
        assert [status_of(server, "GET", "/v1/runs", Host=host) for host in hosts] == [200, 200, 403]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example:8787"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "203.0.113.7"},
        {"Forwarded": "for=203.0.113.7"},
    ],
    ids=str,
)
def test_without_a_token_other_sites_are_refused(embedded, headers):
    assert {status_of(embedded, *route, **headers) for route in GUARDED} == {403}


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:8787", "127.0.0.1"])
def test_its_own_page_is_answered_under_any_loopback_name(embedded, host):
    assert status_of(embedded, "GET", "/v1/runs", Host=host, Origin=f"http://{host}") == 200


def test_the_page_may_load_nothing_from_outside_and_cannot_be_framed(embedded):
    policy = embedded.request("GET", "/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy

"""Who may do what, orders on their way to an agent, and the record of it all."""

import json
import re
import time

import pytest

from runvitals.errors import RunvitalsError
from runvitals.events import ORDER_LAPSES_S, Heartbeat, Order
from runvitals.streams.log import Arrival
from runvitals.streams.server.orders import WaitingOrders
from runvitals.streams.server.settings import ServerSettings
from runvitals.times import parse_time
from tests.server.scenes import event, looping
from tests.support.paths import ROOT
from tests.support.processes import eventually, run_command
from tests.support.server import Server

pytestmark = pytest.mark.slow

NAMES = {"read": "rita", "act": "ana", "admin": "root", "ingest": "agents"}
SOURCES = "".join(path.read_text() for path in (ROOT / "streams/server/api").glob("*.py"))
ROUTES = sorted(
    {(verb.upper(), path) for verb, path in re.findall(r'web\.(get|post)\(\s*"(/[^"]+)"', SOURCES)}
)
READING = {route for route in ROUTES if route[0] == "GET"} | {("POST", "/v1/remedies")}
ALLOWED = {
    "read": READING,
    "act": READING | {("POST", f"/v1/{name}") for name in ("mutes", "resolutions", "orders")},
    "admin": set(ROUTES),
    "ingest": {("POST", "/v1/events"), ("POST", "/v1/traces"), ("GET", "/metrics")},
}


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    tokens = [f"--named-token={name}:{role}:{role}-secret" for role, name in NAMES.items()]
    with Server(tmp_path_factory.mktemp("named"), *tokens, "--user-header", "X-User") as server:
        server.token = "admin-secret"
        yield server


def ask(server, role, method, path, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return server.request(
        method, path, json.dumps(body), {"Authorization": f"Bearer {role}-secret"} | headers
    )


def actions(server, **query):
    return [(one["kind"], one["by"], one["details"]) for one in server.get("/v1/actions", **query)["actions"]]


@pytest.mark.parametrize("role", NAMES)
def test_each_role_against_every_route(named, role):
    def status(method, path):
        with named.open(method, path, headers={"Authorization": f"Bearer {role}-secret"}) as response:
            return response.status

    assert len(ROUTES) > 20
    assert {route for route in ROUTES if status(*route) not in (401, 403)} == ALLOWED[role]


def test_the_author_is_the_token_or_the_proxys_person_whatever_is_claimed(named, name):
    named.send(*looping(name))
    mute = {"by": "someone else", "runs": [name], "for_s": 60}

    ask(named, "act", "POST", "/v1/mutes", mute)
    ask(named, "act", "POST", "/v1/mutes", mute | {"for_s": 0}, X_User="bo@example.com")
    named.send(event("resolution", name, check="loop", by="someone else", id="recorded.1"))

    assert [action[:2] for action in actions(named, run=name)] == [
        ("resolution", "root"),
        ("unmute", "bo@example.com"),
        ("mute", "ana"),
    ]
    assert ask(named, "read", "GET", "/v1/me").json == {"name": "rita", "role": "read"}


def test_the_header_counts_only_from_a_trusted_proxy(tmp_path):
    options = (
        "--named-token",
        "ana:act:act-secret",
        "--user-header",
        "X-User",
        "--trusted-proxy",
        "10.0.0.0/8",
    )
    with Server(tmp_path, *options) as server:
        assert ask(server, "act", "GET", "/v1/me", X_User="the boss").json["name"] == "ana"


def test_an_ingest_token_gives_no_order(named, name):
    order = event("order", name, order_id="o", action="stop", by="me")

    refused = ask(named, "ingest", "POST", "/v1/events", order)

    assert (refused.status, refused.json["errors"][0]["field"]) == (400, "type")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"named_tokens": ["ana:boss:hunter2"]}, "named token 1: expected NAME:ROLE:SECRET"),
        ({"named_tokens": ["ana:read:hunter2"], "tokens": ["hunter2"]}, "the same secret"),
        ({"user_header": "X-User"}, "needs RUNVITALS_TOKEN"),
        ({"tokens": ["t"], "user_header": "X-User", "trusted_proxies": ["proxy"]}, "--trusted-proxy"),
    ],
)
def test_a_mistake_in_the_tokens_is_named_without_the_secret(given, complaint):
    with pytest.raises(RunvitalsError, match=complaint) as refusal:
        ServerSettings(**given)
    assert "hunter2" not in str(refusal.value)


def orders_for(server, run_id, *events):
    lines = "\n".join(map(json.dumps, events or [event("heartbeat", run_id)]))
    return server.request("POST", "/v1/events", lines).json.get("orders", [])


def test_an_order_reaches_the_members_that_obey_until_they_have_acted(server, name):
    child, deaf, ended = (f"{name}-{part}" for part in ("child", "deaf", "ended"))
    server.send(event("run_started", name, remote=True), event("run_started", deaf, parent_run_id=name))
    server.send(*(event("run_started", one, parent_run_id=name, remote=True) for one in (child, ended)))
    server.send(event("run_stopped", ended, cause="natural"))
    server.wait_for_run(ended, lambda run: run["ended"])
    for run_id in (name, child, deaf):
        server.wait_for_run(run_id, lambda run: run["changes"] and run["is_exact"])
    time.sleep(1 if server.kafka else 0)  # a run's state follows its first verdict

    answer = server.post("/v1/orders", by="ana", chain=name, action="note", note="try the archive")

    assert (answer["runs"], answer["not_remote"]) == (2, 1)
    (order,) = eventually(lambda: orders_for(server, child))
    assert (order["type"], order["by"], order["note"]) == ("order", "ana", "try the archive")
    assert orders_for(server, deaf) == []
    server.send(event("guard_acted", child, action="note", order_id=answer["order_id"]))
    eventually(lambda: not orders_for(server, child))
    assert eventually(lambda: orders_for(server, name))[0]["order_id"] == answer["order_id"]
    assert eventually(lambda: actions(server, run=child))[0][:2] == ("order", "ana")


def test_an_order_outlasts_a_restart(tmp_path):
    with Server(tmp_path) as server:
        server.send(event("run_started", "run", remote=True))
        server.post("/v1/orders", by="ana", runs=["run"], action="stop")
        server.kill()
        server.start()
        assert [order["action"] for order in orders_for(server, "run")] == ["stop"]


def test_an_order_lapses(monkeypatch):
    orders, now = WaitingOrders(), time.time()
    orders.add([Arrival(Order(run_id="run", ts=now, order_id="o", action="stop", by="ana"), now)])
    assert orders.for_runs_of([Heartbeat(run_id="run", ts=now)])

    monkeypatch.setattr(time, "time", lambda: now + ORDER_LAPSES_S + 1)

    assert orders.for_runs_of([Heartbeat(run_id="run", ts=now)]) == []


def test_another_replica_delivers_the_order_and_lists_all_that_was_done(gateway, name, tmp_path):
    gateway.send(event("run_started", name, remote=True))
    eventually(lambda: gateway.post("/v1/orders", by="ana", runs=[name], action="stop")["runs"])
    gateway.post("/v1/mutes", by="bo", runs=[name], for_s=60)
    eventually(lambda: mutes_of(gateway, name))
    gateway.post("/v1/mutes", by="cy", runs=[name], for_s=0)
    assert run_command("policy", "apply", gateway.folder / "policy.toml", kafka=gateway.kafka).returncode == 0

    with Server(tmp_path, kafka=gateway.kafka) as other:
        assert eventually(lambda: orders_for(other, name))[0]["action"] == "stop"
        eventually(lambda: actions(other)[:1] and actions(other)[0][0] == "policy")
        done = [action[:2] for action in actions(other, run=name)]

    assert done == [("unmute", "cy"), ("mute", "bo"), ("order", "ana")]


def mutes_of(server, name):
    return [one for one in server.get("/v1/mutes")["mutes"] if name in json.dumps(one)]


def test_a_change_of_policy_is_listed_with_its_author(named):
    applied = named.post("/v1/policy", type="policy", v=1, document={"name": "strict"})

    assert actions(named, limit=1) == [("policy", "root", {"policy": applied["policy"], "live": False})]
    first = named.get("/v1/actions")["actions"][-1]
    assert first["by"] == "a start" and parse_time(first["at"]) > time.time() - 86400


def test_a_colleagues_mute_is_kept_and_a_second_click_ends_nothing(embedded, name):
    first = embedded.post("/v1/mutes", by="ana", matching={"agent": name}, for_s=7200)
    embedded.post("/v1/mutes", by="bo", matching={"agent": name}, for_s=60)
    (bos,) = [one["id"] for one in mutes_of(embedded, name) if one["by"] == "bo"]

    ended = [embedded.post("/v1/mutes", by="bo", ids=[bos], for_s=0)["ended"] for _ in range(2)]

    assert first["covers"] == {"runs": 0, "incidents": 0}
    assert (ended, [one["by"] for one in mutes_of(embedded, name)]) == ([1, 0], ["ana"])


def test_a_second_persons_note_is_kept_and_an_alarm_that_is_over_can_be_marked(server, name):
    server.send(*looping(name))
    alarm = server.wait_for_verdict(name, "stuck_loop")
    server.post("/v1/resolutions", by="ana", runs=[name], note="restarted it")
    server.wait_for_verdict(name, "resolved")
    verdicts = server.verdicts(name)

    second = server.post("/v1/resolutions", by="bo", runs=[name], note="it was the index")
    marked = server.post("/v1/resolutions", by="cy", alarms=[alarm["id"]], feedback="false_alarm")

    assert (second, marked) == ({"marked": 1, "runs": 0, "verdicts": 0}, {"marked": 1})
    eventually(lambda: len(actions(server, run=name)) == 3)
    assert actions(server, run=name) == [
        ("mark", "cy", {"feedback": "false_alarm"}),
        ("mark", "bo", {"note": "it was the index"}),
        ("resolution", "ana", {"note": "restarted it"}),
    ]
    assert server.verdicts(name) == verdicts

"""The client against a server that is well, slow, refusing or absent."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

import runvitals
from runvitals.client.delivery import sender, transport
from runvitals.tables.engine import Engine
from runvitals.wire import event_from_fields
from tests.support.local_http import Ingest, closed_port
from tests.support.processes import PATIENCE_S, eventually


@runvitals.tool
def step(number):
    return f"the result of step number {number}"


def work(client, steps, **options):
    with client.run(**options):
        for number in range(steps):
            step(number)


def judged(ingest):
    table = Engine(incidents=False)
    changes = [change for each in ingest.events for change in table.feed(event_from_fields(each), each["ts"])]
    return table, changes


def test_events_arrive_in_order_in_batches_with_ids_and_the_token(ingest):
    with runvitals.Client(f"{ingest.url}/monitor/", token=" secret\n") as client:
        work(client, 200)
    assert [kind for kind in ingest.types() if kind != "action_started"] == [
        *("run_started", *["action"] * 200, "run_stopped")
    ]
    assert len({event["id"] for event in ingest.events}) == len(ingest.events)
    assert len(ingest.requests) < 100
    sent_to = {(path, headers["Authorization"]) for path, headers, _ in ingest.requests}
    assert (sent_to, client.dropped) == ({("/monitor/v1/events", "Bearer secret")}, 0)


def test_events_and_heartbeats_leave_with_no_flush(ingest, monkeypatch):
    monkeypatch.setenv("RUNVITALS_URL", ingest.url.removeprefix("http://") + "/v1/events")
    with runvitals.Client(heartbeat_s=0.02) as client, client.run() as run:
        run.call("slow", {})
        eventually(lambda: ingest.types().count("heartbeat") >= 3)
    assert {"run_started", "action_started"} <= set(ingest.types())
    assert ingest.requests[0][0] == "/v1/events"


def test_many_threads_lose_nothing(ingest):
    with runvitals.Client(ingest.url) as client, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: work(client, 100), range(16)))
        assert client.flush(PATIENCE_S)
    assert (ingest.types().count("action"), ingest.types().count("run_stopped")) == (1600, 16)


def test_a_stalled_server_holds_up_nothing_and_the_loss_is_owned_up_to(ingest, caplog):
    ingest.gate.clear()
    with runvitals.Client(ingest.url, max_queue=20) as client:
        with client.run(expects_outcome=True):
            eventually(lambda: ingest.requests)
            for number in range(1000):
                step(number)
        assert not client.flush(0.01)
        ingest.gate.set()
        assert client.flush(PATIENCE_S)
    assert ingest.types() == ["run_started", "gap", *["action"] * 19, "run_stopped"]
    assert ingest.events[1]["lost"] == client.dropped >= 981
    assert f"dropped {client.dropped} event(s): the destination is slow" in caplog.text
    table, _ = judged(ingest)
    (verdict,) = table.advance(ingest.events[-1]["ts"] + 100)
    assert (verdict.to, verdict.evidence["events_lost"]) == ("false_complete", client.dropped)


@pytest.mark.parametrize(
    ("refusal", "logged"),
    [
        ((503, b"{}"), "answered 503"),
        ((401, b"{}"), "answered 401; check RUNVITALS_TOKEN"),
        ((200, b"<html>Welcome</html>"), "not as runvitals does"),
        ((302, b"", {"Location": "/elsewhere"}), "answered 302"),
    ],
)
def test_a_refusing_server_gets_everything_once_it_relents(ingest, caplog, refusal, logged):
    ingest.refusal = lambda request: refusal
    with runvitals.Client(ingest.url) as client:
        work(client, 3)
        eventually(lambda: len(ingest.requests) >= 4)
        ingest.refusal = lambda request: None
        assert client.flush(PATIENCE_S)
    assert (ingest.types().count("action"), client.dropped) == (3, 0)
    assert caplog.text.count(logged) == 1
    assert "being sent again" in caplog.text


def test_a_flush_cuts_a_long_backoff_short(ingest, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_RETRY_S", 10 * PATIENCE_S)
    ingest.refusal = lambda request: len(ingest.requests) == 1 and (503, b"")
    with runvitals.Client(ingest.url) as client:
        work(client, 1)
        eventually(lambda: ingest.requests)
        assert client.flush(PATIENCE_S)


def test_an_absent_server_costs_only_the_events(caplog):
    with closed_port() as address:
        client = runvitals.Client(address)
        client.run().stop()
        eventually(lambda: "Connection refused" in caplog.text)
        assert not client.close(0.01)
    assert client.dropped == 2
    assert f"dropped 2 event(s): no answer from {address}" in caplog.text


def test_a_batch_whose_reply_was_lost_counts_once(ingest):
    ingest.gate.clear()
    with runvitals.Client(ingest.url) as client:
        run = client.run()
        eventually(lambda: ingest.requests)
        with run.active():
            for number in range(200):
                step(number)
        ingest.refusal = lambda request: setattr(ingest, "loses_replies", len(ingest.requests) == 2)
        ingest.gate.set()
        assert client.flush(PATIENCE_S)
    assert ingest.types().count("action") > 200
    assert judged(ingest)[0].runs.states[run.id].task.steps == 200


def test_a_body_that_is_too_large_is_sent_in_parts(ingest, caplog):
    ingest.refusal = lambda request: len(request.body) > 1000 and (413, b"")
    with runvitals.Client(ingest.url) as client:
        work(client, 20, labels={str(number): "x" * 200 for number in range(8)})
    assert (ingest.types().count("action"), client.dropped) == (20, 1)
    assert "refused them as invalid or too large" in caplog.text


def test_events_after_closing_are_counted(ingest, caplog):
    client = runvitals.Client(ingest.url)
    client.close()
    client.run().stop()
    assert (ingest.events, client.dropped) == ([], 2)
    assert "the client is closed" in caplog.text


def test_an_unused_client_gives_up_its_thread_and_takes_it_back(ingest, monkeypatch):
    monkeypatch.setattr(sender, "IDLE_EXIT_S", 0.01)
    before = set(threading.enumerate())
    with runvitals.Client(ingest.url) as client:
        for runs in (1, 2):
            client.run().stop()
            eventually(lambda: set(threading.enumerate()) <= before)
            assert ingest.types().count("run_stopped") == runs


def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch, caplog):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Ingest().with_tls(context) as ingest:
        wary = runvitals.Client(ingest.url)
        wary.run(run_id="wary").stop()
        eventually(lambda: "certificate verify failed" in caplog.text)
        wary.close(0)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with runvitals.Client(ingest.url) as client:
            client.run(run_id="trusting").stop()
    assert {event["run_id"] for event in ingest.events} == {"trusting"}

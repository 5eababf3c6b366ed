import gzip
import json
import time

import orjson
import pytest

from runvitals.streams.server.api import ingest
from runvitals.streams.server.api.bodies import MAX_BODY_BYTES
from runvitals.streams.server.api.ingest import MAX_LINES, MAX_REPORTED_ERRORS
from runvitals.wire import MAX_EVENT_BYTES
from tests.server.scenes import action, event, healthy, looping
from tests.support.processes import eventually

pytestmark = pytest.mark.slow

TWO = [{"type": "heartbeat", "run_id": "ü", "ts": 1}, {"type": "user_input", "run_id": "b", "ts": 2}]
LINES = [json.dumps(each, ensure_ascii=False) for each in TWO]


def read_batch(body):
    return ingest.read_batch(body, lambda event: event)


def ndjson(events):
    return "".join(f"{json.dumps(each)}\n" for each in events).encode()


def test_a_loop_that_is_posted_gets_its_verdict(server, name):
    answer = server.request("POST", "/v1/events", ndjson(looping(name)))
    assert (answer.status, answer.json) == (200, {"accepted": 5, "rejected": 0, "errors": []})
    assert server.wait_for_verdict(name, "stuck_loop")["evidence"]["period"] == 1


def test_a_silent_run_is_judged_by_its_timer_and_dated_at_the_deadline(server, name):
    server.send(event("run_started", name, deadline_at=time.time() + 0.3))
    change = server.wait_for_verdict(name, "deadline_exceeded")
    assert change["at"] == change["evidence"]["deadline_at"]


def test_a_bad_line_is_named_and_costs_no_other(server, name):
    bad = [b"{oops\n", b"\xff\n", ndjson([event("action", name)]), b'{"type":"tick","v":1}\n', b"[" * 50_000]
    answer = server.request("POST", "/v1/events", ndjson(looping(name)) + b"".join(bad))
    assert (answer.status, answer.json["accepted"], answer.json["rejected"]) == (200, 5, 5)
    places = [(error["line"], error["field"]) for error in answer.json["errors"]]
    assert places == [(6, None), (7, None), (8, "tool"), (9, "type"), (10, None)]
    server.wait_for_verdict(name, "stuck_loop")


def test_a_batch_sent_twice_counts_once(server, name):
    twice = [action(name, "search", "q", "none", id=str(number)) for number in range(3)] * 2
    server.send(*twice, event("run_stopped", name, cause="step_cap"))
    assert server.wait_for_verdict(name, "bounded_stop")["evidence"]["steps"] == 3
    run = server.wait_for_run(name, lambda run: run["total_steps"] >= 3)
    assert (run["total_steps"], len(run["steps"])) == (3, 3)


def test_a_body_may_be_compressed_and_chunked(server, name):
    packed = gzip.compress(ndjson(healthy(name)))
    answer = server.request(
        "POST", "/v1/events", iter([packed[:9], packed[9:]]), {"Content-Encoding": "gzip"}
    )
    assert answer.json["accepted"] == 2


def test_spans_reach_the_fold(server, name):
    trace_id = name.encode().hex().ljust(32, "0")
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    span = {
        "traceId": trace_id,
        "spanId": "1" * 16,
        "parentSpanId": "2" * 16,
        "startTimeUnixNano": time.time_ns(),
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    assert server.request("POST", "/v1/traces", body, {"Content-Type": "application/json"}).status == 200
    assert server.wait_for_run(trace_id, lambda run: run["steps"])["steps"][0]["tool"] == "search"


def test_metrics_count_the_runs_that_each_agent_starts(server, name):
    before = time.time() - 1
    server.send(*healthy(f"{name}-1", agent=name), *healthy(f"{name}-2", agent=name))
    eventually(lambda: server.metrics().get(f'runvitals_runs_started_total{{agent="{name}"}}') == 2)
    assert server.metrics()[f'runvitals_last_run_started_timestamp_seconds{{agent="{name}"}}'] > before


def test_metrics_count_what_ingest_took_and_refused(embedded, name):
    before = embedded.metrics()
    embedded.request("POST", "/v1/events", ndjson(healthy(name)) + b"bad")
    embedded.request("POST", "/v1/events", b"bad")
    grown = {key: value - before[key] for key, value in embedded.metrics().items() if "_ingest" in key}
    assert {key: growth for key, growth in grown.items() if growth} == {
        "runvitals_ingested_events_total": 2,
        "runvitals_ingest_rejects_total": 2,
        'runvitals_ingest_requests_total{status="200"}': 1,
        'runvitals_ingest_requests_total{status="400"}': 1,
    }


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b'{"type":"tick","v":1}', {}, 400, "no line was a valid event"),
        (
            "".join(LINES).encode(),
            {"Content-Type": "application/x-www-form-urlencoded"},
            400,
            "--data-binary",
        ),
        (b"", {"Content-Length": str(MAX_BODY_BYTES + 1)}, 413, "8 MiB"),
        (gzip.compress(b" " * (MAX_BODY_BYTES + 1)), {"Content-Encoding": "gzip"}, 413, "8 MiB"),
        (b"{}\n" * (MAX_LINES + 1), {}, 413, "50,000 lines"),
        (b"this is not gzip", {"Content-Encoding": "gzip"}, 400, "Content-Encoding"),
    ],
    ids=["tick", "joined lines", "declared size", "size when unpacked", "lines", "broken gzip"],
)
def test_a_refusal_names_its_cause(embedded, body, headers, status, cause):
    answer = embedded.request("POST", "/v1/events", body, headers)
    assert answer.status == status
    assert cause in answer.json["error"]
    assert "Traceback" not in embedded.output()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\n\n" + "\n \n".join(LINES),
        json.dumps(TWO),
        "\ufeff " + json.dumps(TWO, indent=2),
    ],
    ids=["BOM and CRLF", "blank lines", "array", "indented array"],
)
def test_a_body_as_people_save_it_reads_like_a_clean_one(text):
    clean = read_batch(ndjson(TWO))
    assert len(clean.events) == 2
    assert read_batch(text.encode()) == clean


def test_one_indented_object_is_an_event():
    assert (
        read_batch(json.dumps(TWO[0], indent=2).encode()).events == read_batch(ndjson(TWO[:1])).events != []
    )


def test_a_broken_array_is_one_error_with_its_line():
    batch = read_batch(f"[\n{LINES[0]}\n{LINES[1]}\n]".encode())
    assert (batch.events, [error.line for error in batch.errors]) == ([], [3])


def test_an_event_that_would_outgrow_the_limit_once_stored_is_refused():
    labels = {str(number) + "\x01" * 160: "\x01" * 170 for number in range(32)}
    start = {"type": "run_started", "run_id": "\x01" * 256, "ts": 1, "labels": labels, "agent": ""}
    room = MAX_EVENT_BYTES - len(orjson.dumps(start))
    (error,) = read_batch(orjson.dumps(start | {"agent": "\x01" * (room // 6)})).errors
    assert "over the limit" in error.problem
    assert read_batch(orjson.dumps(start)).events != []


def test_a_request_that_is_not_http_leaves_no_traceback(embedded):
    assert embedded.request("GET", "/v1/runs?q=" + "a" * 10_000).status == 400
    assert "Traceback" not in embedded.output()


def test_the_list_of_errors_is_bounded_and_quotes_no_input():
    batch = read_batch(b'{"type": "heartbeat", "run_id": "a", "ts": "my secret"}\n' * 500)
    assert (batch.rejected, len(batch.errors)) == (500, MAX_REPORTED_ERRORS)
    assert "secret" not in repr(batch)

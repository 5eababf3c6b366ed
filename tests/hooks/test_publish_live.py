"""`runvitals publish --url`, and `--follow`."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest

from runvitals.streams.importing.hooks.storage import EventSpool
from tests.hooks.hooked import batch
from tests.support.local_http import Ingest, closed_port
from tests.support.paths import EXAMPLE_RUNS
from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, run_command
from tests.support.server import Server
from tests.support.transcripts import START, anthropic, claude_code, json_lines

pytestmark = pytest.mark.slow


@contextmanager
def following(url, *arguments):
    command = command_line("publish", "--url", url, "--follow", *arguments)
    # A shell's background job ignores SIGINT, and its children inherit that.
    command[2] = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {command[2]}"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=clean_environment(), text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(process):
    process.send_signal(signal.SIGINT)
    return process.wait(PATIENCE_S), process.stdout.read(), process.stderr.read()


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def event(run_id, kind="heartbeat", **fields):
    return json.dumps({"type": kind, "run_id": run_id, "ts": time.time()} | fields) + "\n"


def said(role, content, **fields):
    message = {"role": role, "content": content, "id": os.urandom(4).hex()} | fields
    return json.dumps({"type": role, "sessionId": "s", "timestamp": time.time(), "message": message}) + "\n"


def failing_call(number):
    use = {"type": "tool_use", "id": f"c{number}", "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": "failed", "is_error": True}
    return said("assistant", [use]) + said("user", [result])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as started:
        yield started


def test_a_file_reaches_a_server_and_a_bad_line_costs_no_other(server):
    text = EXAMPLE_RUNS.read_text()

    done = run_command("publish", "-", "--url", server.url, stdin=f"{{oops\n{text}")

    assert f"Sent {len(text.splitlines())} events to 127.0.0.1:{server.port}" in done.stdout
    assert (done.returncode, "stdin:1" in done.stderr) == (1, True)
    assert server.wait_for_verdict("market-brief", "stuck_loop")


def test_a_growing_transcript_is_judged_as_it_grows(server, tmp_path):
    transcript, ending = tmp_path / "s.jsonl", said("assistant", "I give up.", stop_reason="end_turn")
    transcript.write_text(said("user", "Build it."))

    with following(server.url, transcript) as process:
        append(transcript, "".join(map(failing_call, range(4))) + ending[:50])
        server.wait_for_verdict("s", "stuck_loop")
        append(transcript, ending[50:])
        server.wait_for_verdict("s", "undelivered")
        status, output, errors = interrupt(process)

    assert (status, output[:5], errors) == (0, "Sent ", "")


@pytest.mark.parametrize("ending", ["close", "interrupt"])
def test_a_quiet_pipe_is_sent_at_once(ending):
    with Ingest() as ingest, following(ingest.url, "-") as process:
        print(said("user", "Build it.") + failing_call(1), end="", file=process.stdin, flush=True)
        eventually(lambda: "action" in ingest.types())
        if ending == "close":
            process.stdin.close()
        else:
            process.send_signal(signal.SIGINT)

        assert (process.wait(PATIENCE_S), process.stderr.read()) == (0, "")


def test_a_folder_gives_its_new_files_and_old_ones_once_they_change(tmp_path):
    (tmp_path / "old.ndjson").write_text(event("old"))
    os.utime(tmp_path / "old.ndjson", (0, 0))

    with Ingest() as ingest, following(ingest.url, tmp_path):
        (tmp_path / "inner").mkdir()
        (tmp_path / "inner/new.ndjson").write_text(event("new", padding="x" * 100))
        eventually(lambda: ingest.types("new"))
        (tmp_path / "inner/new.ndjson").write_text(event("rewritten"))
        eventually(lambda: ingest.types("rewritten"))
        assert ingest.types("old") == []
        append(tmp_path / "old.ndjson", event("old"))
        eventually(lambda: len(ingest.types("old")) == 2)

    assert len(ingest.events) == 4


def test_following_outlasts_a_server_that_is_away(tmp_path):
    (log := tmp_path / "log.ndjson").write_text(event("before"))

    with Ingest() as ingest, following(ingest.url, log) as process:
        eventually(lambda: ingest.events)
        ingest.refusal = lambda request: (503, b"")
        append(log, event("during"))
        assert "503" in process.stderr.readline()
        ingest.refusal = lambda request: None
        eventually(lambda: ingest.types("during"))

    assert [each["run_id"] for each in ingest.events] == ["before", "during"]


def test_a_lost_answer_and_a_second_publish_repeat_only_ids(tmp_path):
    (tmp_path / "s.jsonl").write_text(said("user", "Build it.") + failing_call(1) + failing_call(2))
    (tmp_path / "log.ndjson").write_text(event("log") * 2)

    with Ingest() as ingest:
        ingest.refusal = lambda request: setattr(ingest, "loses_replies", len(ingest.requests) == 2)
        for _ in range(2):
            assert run_command("publish", tmp_path, "--url", ingest.url).returncode == 0

    once = {(each["run_id"], each["id"]): each["type"] for each in ingest.events}
    assert len(ingest.events) > 2 * len(once)
    assert [list(once.values()).count(kind) for kind in ("action", "heartbeat")] == [2, 2]


def test_a_server_counts_a_long_session_once(server, tmp_path):
    lines = claude_code(anthropic([("Read", {"page": n}, f"what page {n} says") for n in range(1100)]))
    (tmp_path / "long.jsonl").write_text(json_lines(line | {"sessionId": "long"} for line in lines))

    for _ in range(2):
        assert run_command("publish", tmp_path, "--url", server.url).returncode == 0
    stop = event("long", "run_stopped", cause="natural", ts=START + len(lines))
    run_command("publish", "-", "--url", server.url, stdin=stop)

    assert server.wait_for_verdict("long", "finished")["evidence"]["steps"] == 1100


def test_an_order_from_a_server_stops_a_hooks_turn(server, hooked):
    hook = hooked("claude-code", "--remote", "--url", server.url)

    def step(number):
        answers = hook.feed(batch(number, f"cat {number}", f"text {number}", session_id="ordered"))
        EventSpool(server.url).send()
        return answers

    step(0)
    eventually(lambda: server.post("/v1/orders", by="Ada", runs=["ordered"], action="stop")["runs"])
    numbers = count(1)
    [answer] = eventually(lambda: step(next(numbers)))

    assert answer["continue"] is False
    server.wait_for_verdict("ordered", "acknowledged")


def test_a_session_that_the_hook_reports_to_that_server_is_left_out(hooked, tmp_path):
    lines = said("user", "Build it.") + failing_call(1)
    (tmp_path / "both.jsonl").write_text(lines + lines.replace('"sessionId": "s"', '"sessionId": "other"'))

    with Ingest() as ingest:
        hooked("claude-code", "--url", ingest.url).feed(batch(1))
        done = run_command("publish", tmp_path / "both.jsonl", "--url", f"{ingest.url}/")

    assert {each["run_id"] for each in ingest.events} == {"other"}
    assert (done.returncode, "hook" in done.stderr) == (0, True)


def test_a_wrong_address_or_token_or_a_second_destination_is_named():
    with closed_port() as nowhere, Ingest() as ingest:
        ingest.refusal = lambda request: (401, b"")
        for options, complaint in [
            ([nowhere], "is `runvitals serve` up?"),
            ([ingest.url], "RUNVITALS_TOKEN"),
            ([ingest.url, "--broker", nowhere], "give one"),
        ]:
            refused = run_command("publish", EXAMPLE_RUNS, "--url", *options)
            assert refused.returncode != 0
            assert complaint in refused.stderr


def test_only_fresh_failures_raise_an_incident_and_a_published_resolution_ends_it(server):
    def publish(*lines):
        assert run_command("publish", "-", "--url", server.url, stdin="".join(lines)).returncode == 0

    def incidents():
        changes = server.get("/v1/verdicts", after="start", limit=1000)
        return [(change["group"], change["to"]) for change in changes["verdicts"] if "group" in change]

    publish(
        *(
            event(f"{tool}-{number}", "action", tool=tool, error_class="Down", ts=time.time() - age_s)
            for tool, age_s in (("history", 3600), ("search", 0))
            for number in range(5)
        )
    )
    eventually(incidents)
    publish(event("search-0", "resolution", check="tool", subject="search", by="on-call"))

    eventually(lambda: len(incidents()) > 1, incidents)
    assert incidents() == [("search", "outage"), ("search", "resolved")]

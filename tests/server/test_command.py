"""`runvitals serve` on a terminal, and `open_server` in a program."""

import asyncio
import json
import signal
import sqlite3
import subprocess
from contextlib import closing

import aiohttp
import pytest
from click.testing import CliRunner

from runvitals.streams.cli.main import main
from runvitals.streams.server.app import ServerSettings, open_server
from tests.server.scenes import event, healthy, looping
from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, run_command
from tests.support.receivers import refusing_url
from tests.support.server import Server

pytestmark = pytest.mark.slow


def refusal(*arguments):
    """Each of these ends before it listens or, with a bad store, straight after."""
    done = run_command("serve", "--port", 0, *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_prints_warnings_and_their_ends_and_stops_cleanly_with_a_stream_open(tmp_path, stop):
    with Server(tmp_path) as server, server.open("GET", "/v1/verdicts/stream"):
        server.send(
            *healthy("quiet"), *looping("a\x1b[2J\nb"), event("progress", "a\x1b[2J\nb", progress="moved")
        )
        eventually(lambda: "loop working" in server.output())
        server.process.send_signal(stop)
        assert server.process.wait(PATIENCE_S) == 0
    _, _, alarm, next_action, recovery = server.output().splitlines()
    assert r"critical  a\x1b[2J\nb loop stuck_loop" in alarm
    assert "->" in next_action
    assert r"a\x1b[2J\nb loop working" in recovery


def test_a_terminal_that_nobody_reads_holds_up_neither_ingest_nor_the_exit(tmp_path):
    client = Server(tmp_path)
    command = command_line("serve", "--port", 0, "--data", client.data)
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as process:
        try:
            client.port = int(process.stdout.readline().rpartition(b":")[2])
            for batch in range(12):
                client.send(*(each for n in range(40) for each in looping(f"{batch}-{n}".ljust(250, "x"))))
            assert client.get("/v1/status")["counts"]["critical"] == 480
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "set RUNVITALS_TOKEN"),
        (["--host", ""], "set RUNVITALS_TOKEN"),
        (["--ingest-token", "a"], "needs RUNVITALS_TOKEN too"),
        (["--token", ""], "printable ASCII"),
        (["--retention-days", "nan"], "retention"),
    ],
)
def test_unsafe_settings_are_refused(arguments, cause):
    # The port of our own is taken, so that nothing listens even if the check were gone.
    with refusing_url() as url:
        port = url.split(":")[2].partition("/")[0]
        result = CliRunner(env={"RUNVITALS_TOKEN": None}).invoke(main, ["serve", "--port", port, *arguments])
    assert result.exit_code == 1
    assert cause in result.output


def test_a_taken_port_or_folder_is_one_line(embedded, tmp_path):
    assert "address already in use" in refusal("--port", embedded.port, "--data", tmp_path)
    assert "another server is using" in refusal("--data", embedded.data)


def test_a_store_that_it_cannot_read_is_named_and_left_alone(tmp_path):
    path = tmp_path / "store.sqlite3"
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 99")
    assert "upgrade runvitals" in refusal("--data", tmp_path)
    path.write_text("my notes\n" * 100)
    assert f"{path}: file is not a database" in refusal("--data", tmp_path)
    assert path.read_text() == "my notes\n" * 100


def test_an_absent_broker_is_one_line():
    with refusing_url() as url:
        assert "cannot reach Kafka" in refusal("--broker", url.split("/")[2])


async def test_a_program_can_run_a_server_and_follow_its_verdicts(tmp_path):
    async with (
        open_server(ServerSettings(port=0, data=tmp_path)) as server,
        aiohttp.ClientSession() as session,
    ):
        changes = server.changes()
        await session.post(f"{server.url}/v1/events", data=json.dumps(looping("run")))
        assert [(await anext(changes)).to for _ in range(3)] == ["working", "uncertain", "stuck_loop"]
        await changes.aclose()
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_stop_leaves_the_store_working_for_requests_that_are_under_way(tmp_path):
    async with (
        open_server(ServerSettings(port=0, data=tmp_path)) as server,
        aiohttp.ClientSession() as session,
    ):
        running = asyncio.create_task(server.run_forever())
        await asyncio.sleep(0)
        running.cancel()
        async with asyncio.timeout(PATIENCE_S):
            answer = await session.post(f"{server.url}/v1/events", data=json.dumps(healthy("run")))
        assert answer.status == 200


def test_the_terminal_names_an_agent_that_cannot_be_judged(tmp_path):
    with Server(tmp_path, "--quiet") as server:
        calls = [event("action", "run", tool="search") for _ in range(8)]
        server.send(event("run_started", "run", agent="sup\x1bport"), *calls, event("run_stopped", "run"))
        eventually(lambda: "the runs of sup\\x1bport cannot be judged. " in server.output(), server.output)

        (blind,) = server.get("/v1/blind")["agents"]
        assert blind["advice"] in server.output()

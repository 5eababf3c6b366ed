"""`runvitals mcp`, between real programs."""

import asyncio
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, run_command
from tests.support.server import Server

pytestmark = pytest.mark.slow
SHOP = [sys.executable, Path(__file__).with_name("shop.py")]


@pytest.fixture
def nobody():
    """The URL of a port of our own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def relayed(url, *server, options=()):
    return command_line("mcp", "--url", url, *options, "--", *server)


async def refund_and_retry(line, ledger):
    program = StdioServerParameters(command=line[0], args=line[1:], env=clean_environment())
    async with stdio_client(program) as streams, ClientSession(*streams) as client:
        await client.initialize()
        await client.list_tools()
        with pytest.raises(Exception, match=r"(?i)timed out"):
            await client.call_tool("give_back", {"order": 17}, read_timeout_seconds=2)
        await asyncio.to_thread(eventually, ledger.exists)
        retry = await client.call_tool("give_back", {"order": 17})
        return retry, (await client.call_tool("refunds")).content[0].text.split()


async def test_a_refund_that_times_out_and_is_retried_is_paid_once_with_hold_and_no_server(nobody, tmp_path):
    ledger = tmp_path / "ledger"
    retry, refunds = await refund_and_retry(relayed(nobody, *SHOP, ledger, options=["--hold"]), ledger)
    assert refunds == ["17"]
    assert retry.is_error and "may already have happened" in retry.content[0].text


async def test_without_hold_it_is_paid_twice_and_raises_a_critical_alarm(tmp_path):
    with Server(tmp_path) as server:
        ledger = tmp_path / "ledger"
        line = relayed(server.url, *SHOP, ledger, options=["--agent", "shop"])
        retry, refunds = await refund_and_retry(line, ledger)
        alarm = server.wait_for_verdict(None, "unsafe_retry")
    assert (retry.is_error, refunds) == (False, ["17", "17"])
    assert (alarm["severity"], alarm["agent"], alarm["evidence"]["tool"]) == ("critical", "shop", "give_back")


def test_every_byte_passes_both_ways_and_the_servers_status_is_kept(nobody):
    echo = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); sys.exit(7)"
    lines = [
        b'{ "jsonrpc":"2.0" , "id":1,"method":"tools/call","params":{"name":"caf\\u00e9"}}\r\n',
        b'{"id": [], "method": "tools/call", "params": 3}\n',
        b"\xff not JSON\n\n",
        b"[" * 100_000 + b"\n",
        b'{"id":2,"result":"' + b"x" * 3_000_000 + b'"}\n',
        b"no line end",
    ]
    line = relayed(nobody, sys.executable, "-c", echo, options=["--hold"])
    done = subprocess.run(line, input=b"".join(lines), capture_output=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout) == (7, b"".join(lines))


def test_sigterm_reaches_the_server_while_the_client_keeps_its_end_open(nobody):
    line = relayed(nobody, sys.executable, "-c", "import time; print(flush=True); time.sleep(300)")
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
        relay.stdout.readline()
        relay.terminate()
        assert relay.wait(PATIENCE_S) == 128 + signal.SIGTERM


def test_a_missing_program_is_named():
    done = run_command("mcp", "--", "no-such-server")
    assert (done.returncode, "'no-such-server'" in done.stderr) == (1, True)

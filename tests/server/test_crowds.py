"""Many idle or slow clients, which must cost the honest ones little."""

import asyncio
import gzip
import json
import resource
import socket
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import pytest

from runvitals.streams import listening
from runvitals.streams.server.api import bodies
from runvitals.streams.server.app import ServerSettings, open_server
from runvitals.streams.storage.store import Store
from tests.server.scenes import healthy, looping
from tests.support.processes import PATIENCE_S
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def crowd():
    """Opens a connection, sends some bytes, and leaves it open."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2500), limits[1]))
    with ExitStack() as stack:

        def connect(url, data):
            connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE_S)
            stack.enter_context(connection).sendall(data)
            return connection

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@asynccontextmanager
async def in_process(folder):
    async with (
        open_server(ServerSettings(port=0, data=folder)) as server,
        aiohttp.ClientSession(server.url) as http,
    ):
        yield server.url, http


def head(path, length, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "Content-Type: application/json", "", ""]).encode()


def read_until(connection, text):
    received = b""
    while text not in received:
        chunk = connection.recv(65536)
        assert chunk, received
        received += chunk
    return received


def test_half_requests_leave_room_for_the_probes_and_a_short_log(tmp_path, crowd):
    with Server(tmp_path, token="t0ken", under=["prlimit", "--nofile=1024"]) as server:
        halves = [crowd(server.url, b"GET /v1/ru") for _ in range(1030)]

        assert server.request("GET", "/healthz").status == 200
        assert is_closed(halves[0])
    assert len(server.output()) < 1000


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


async def test_a_request_that_never_ends_is_cut_off(tmp_path, crowd, monkeypatch):
    monkeypatch.setattr(listening, "FIRST_REQUEST_S", 0.2)
    monkeypatch.setattr(bodies, "DEADLINE_S", 0.2)
    async with in_process(tmp_path) as (url, _):
        half_line = crowd(url, b"GET /v1/ru")
        assert await asyncio.to_thread(is_closed, half_line)

        monkeypatch.setattr(listening, "FIRST_REQUEST_S", PATIENCE_S)
        half_body = crowd(url, head("/v1/events", 100) + b"{")
        assert b" 408 " in await asyncio.to_thread(read_until, half_body, b"did not arrive")


def test_packed_bodies_take_little_memory_whole_or_unfinished(tmp_path, crowd):
    packed = gzip.compress(b" " * 60_000_000)
    request = head("/v1/traces", len(packed), "Content-Encoding: gzip") + packed
    with Server(tmp_path) as server:

        def peak_mb():
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) / 1024

        before = peak_mb()
        connections = [crowd(server.url, request[:-100]) for _ in range(30)]
        server.send(*healthy("honest"))
        assert peak_mb() - before < 30

        for connection in connections[:8]:
            connection.sendall(request[-100:])
        for connection in connections[:8]:
            read_until(connection, b"HTTP/1.1 ")
        assert peak_mb() - before < 400


async def test_bodies_share_a_budget_that_small_ones_pass(tmp_path, crowd, monkeypatch):
    monkeypatch.setattr(bodies, "BUDGET_BYTES", 150_000)
    large = json.dumps(healthy("run")) + " " * 100_000

    async with in_process(tmp_path) as (url, http):

        async def until(status):
            async with asyncio.timeout(PATIENCE_S):
                while (await http.post("/v1/events", data=large)).status != status:
                    await asyncio.sleep(0.05)

        slow = await asyncio.to_thread(crowd, url, head("/v1/events", 200_000) + b" " * 100_000)
        await asyncio.sleep(0.2)
        await until(503)
        assert (await http.post("/v1/events", json=healthy("small"))).status == 200
        slow.close()
        await until(200)


async def test_a_verdict_is_read_once_for_all_streams(tmp_path, crowd, monkeypatch):
    read, verdicts_after = [], Store.verdicts_after
    monkeypatch.setattr(
        Store, "verdicts_after", lambda *args: read.extend(found := verdicts_after(*args)) or found
    )
    request = b"GET /v1/verdicts/stream HTTP/1.1\r\nHost: localhost\r\n\r\n"

    async with in_process(tmp_path) as (url, http):
        streams = await asyncio.to_thread(lambda: [crowd(url, request) for _ in range(500)])
        await asyncio.to_thread(lambda: [read_until(one, b"retry:") for one in streams])
        for number in range(10):
            await http.post("/v1/events", json=looping(f"run-{number}"))
        await http.post("/v1/events", json=healthy("last"))
        received = await asyncio.to_thread(lambda: [read_until(one, b'"last"') for one in streams])

    assert {each.count(b'"to":"stuck_loop"') for each in received} == {10}
    # Streams that come to the head a moment apart may read a batch separately.
    assert len(read) <= 5 * len({stored.position for stored in read})

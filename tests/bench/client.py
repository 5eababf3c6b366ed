"""What the client adds to a tool call."""

import statistics
import tempfile
import time

import runvitals
from tests.bench import tool_output
from tests.bench.figures import Figure, say
from tests.support.server import Server

ROUNDS = 100
CALLS = 500
OUTPUTS = tool_output.samples()


def search(query, page):
    return {"hits": 3, "top": f"{query}, page {page}"}


def read(query, page):
    return OUTPUTS[page % len(OUTPUTS)]


def time_calls(function, first_page):
    """Wall-clock microseconds a call."""
    began = time.perf_counter()
    for page in range(first_page, first_page + CALLS):
        function("refund policy", page=page)
    return 1e6 * (time.perf_counter() - began) / CALLS


def _added(client, function, rounds):
    """What each round added to a call: in the caller's own time, and in CPU time of all threads."""
    reported = runvitals.tool(function)
    in_caller, in_process = [], []
    for first_page in range(0, rounds * CALLS, CALLS):
        bare = time_calls(function, first_page)
        with client.run("bench"):
            cpu_before = time.process_time()
            in_caller.append(time_calls(reported, first_page) - bare)
            assert client.flush(60)
            in_process.append(1e6 * (time.process_time() - cpu_before) / CALLS - bare)
    return in_caller, in_process


def measure(new_stage=None, scale=1):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        with runvitals.Client(server.url) as client:
            rounds = [_added(client, function, max(2, round(ROUNDS * scale))) for function in (search, read)]
        assert not client.dropped and server.metrics()["runvitals_ingested_events_total"]
    figures = []
    for name, each in zip(("a small result", "a 4 KB result"), rounds, strict=True):
        in_caller, in_process = map(statistics.median, each)
        say(f"{name}: {in_caller:.0f} µs in the caller, {in_process:.0f} µs of CPU with the sending thread")
        figures.append(Figure(f"the client, {name}", f"{in_caller:.0f} µs"))
    return figures

"""What the client adds to a tool call."""

import statistics
import tempfile
import time

import runvitals
from tests.bench.figures import Figure, say
from tests.support.server import Server

TARGETS_US = {"a small result": 50, "a 4 KB result": 120}
ROUNDS = 100
CALLS = 500
PAGE = "Orders may be returned within 30 days, and are refunded to the card that paid.\n" * 50


def search(query, page):
    return {"hits": 3, "top": f"{query}, page {page}"}


def read(query, page):
    return f"{query}, page {page}\n{PAGE}"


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
    for (name, target_us), each in zip(TARGETS_US.items(), rounds, strict=True):
        in_caller, in_process = map(statistics.median, each)
        say(f"{name}: {in_caller:.0f} µs in the caller, {in_process:.0f} µs of CPU with the sending thread")
        figures.append(
            Figure(f"the client, {name}", f"{in_caller:.0f} µs", f"{target_us} µs", in_caller <= target_us)
        )
    return figures

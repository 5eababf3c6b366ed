"""The embedded server and its page, with 50,000 live runs: `python -m tests.bench.serve`."""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psutil
from playwright.sync_api import sync_playwright

from tests.server.scenes import action, event, healthy, looping
from tests.support.browser import launch_chromium
from tests.support.server import Server

RUNS = 50_000
RUNS_IN_A_REQUEST = 200
SENDERS = 4


def events_of(number):
    """One run in ten is stuck."""
    identity = {"agent": f"agent-{number % 40}", "labels": {"team": f"team-{number % 7}"}}
    run_id = f"run-{number}"
    if number % 10 == 0:
        return looping(run_id, **identity)
    return [*healthy(run_id, **identity), *(action(run_id, "read", page, str(page)) for page in (2, 3, 4))]


def body_of(first):
    events = (each for number in range(first, first + RUNS_IN_A_REQUEST) for each in events_of(number))
    return "\n".join(map(json.dumps, events))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(title, work, repeats=21):
    print(
        f"| {title} | {statistics.median(seconds(work) for _ in range(repeats)) * 1000:,.0f} ms |", flush=True
    )


def fill(server):
    bodies = [body_of(first) for first in range(0, RUNS, RUNS_IN_A_REQUEST)]
    start = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as senders:
        answers = senders.map(lambda body: server.request("POST", "/v1/events", body), bodies)
        accepted = sum(answer.json["accepted"] for answer in answers)
    print(f"| Ingest, judged and on disk | {accepted / (time.perf_counter() - start):,.0f} events/s |")
    counts = server.get("/v1/status")["counts"]
    assert (counts["critical"], sum(counts.values())) == (RUNS // 10, RUNS), counts


def time_api(server):
    report("One event, until acknowledged", lambda: server.send(event("heartbeat", "run-1")))
    report("A page of the list", lambda: server.get("/v1/runs"))
    report("A page of a search", lambda: server.get("/v1/runs", q="run-4", label="team=team-3"))
    report("One run's view", lambda: server.get("/v1/run", id="run-40"))


def time_page(server):
    numbers = count(41_001)

    def load():
        page.goto(server.url)
        page.wait_for_function("document.querySelectorAll('tr.run').length === 50")

    def search():
        run_id = f"run-{next(numbers)}"
        page.fill("#search", run_id)
        page.wait_for_function("id => document.querySelector('a.name')?.textContent === id", arg=run_id)

    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(bypass_csp=True)  # for Playwright's own predicates
        report("The page in Chromium, from address to rows", load, repeats=7)
        report("From typing to results, with its pause of 150 ms", search, repeats=7)


def main():
    print(f"| With {RUNS:,} live runs | Median |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--quiet") as server:
        fill(server)
        time_api(server)
        time_page(server)
        print(f"| Memory | {psutil.Process(server.process.pid).memory_info().rss / 1e6:,.0f} MB |")
        print(f"| Disk | {sum(file.stat().st_size for file in server.data.iterdir()) / 1e6:,.0f} MB |")
        report("Back after `kill -9`", lambda: (server.kill(), server.start()), repeats=1)
        everything = {"by": "bench", "filter": {"group": "critical"}}
        report(
            f"Resolving {RUNS // 10:,} runs", lambda: server.post("/v1/resolutions", **everything), repeats=1
        )


if __name__ == "__main__":
    main()

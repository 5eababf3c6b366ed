"""A week's trends over 100,000 runs."""

import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from tests.bench.figures import Figure, say
from tests.bench.serve import seconds
from tests.support.browser import launch_chromium
from tests.support.processes import run_command
from tests.support.server import Server
from tests.trends.fleet import LOOP_TOKENS, week, write_store

RUNS = 100_000
QUESTION = "last=7d&compare=version%3Dv1&compare=version%3Dv2"


def measure(_stage=None, scale=1):
    """The server keeps no answer, so each load is worked out afresh."""
    runs, fates = round(RUNS * scale), Counter()

    def history():
        for fate, events in week(runs, time.time()):
            fates[fate] += 1
            yield events

    with tempfile.TemporaryDirectory() as folder:
        data = write_store(Path(folder) / "data", history())
        report_s = seconds(lambda: run_command("report", "--data", data).check_returncode())
        say(f"runvitals report on the store: {report_s:.1f} s")
        began_at = time.perf_counter()
        with Server(folder, "--quiet") as server, sync_playwright() as playwright:
            say(f"the server's start: {time.perf_counter() - began_at:.1f} s")
            trends = server.get(f"/v1/trends?{QUESTION}")
            assert trends["all"]["runs"] == runs
            assert trends["loops"]["total"]["tokens"] == fates["looped"] * LOOP_TOKENS
            page = launch_chromium(playwright).new_page(bypass_csp=True)  # for Playwright's own predicates

            def load():
                page.goto(f"{server.url}/?view=trends&{QUESTION}")
                page.wait_for_function("document.querySelector('.plot-bars a') !== null")

            page_s = [seconds(load) for _ in range(7)]
            api_s = [seconds(lambda: server.get(f"/v1/trends?{QUESTION}")) for _ in range(7)]
            say(f"the API: median {statistics.median(api_s):.2f} s")
            say(f"the server's memory: {psutil.Process(server.process.pid).memory_info().rss / 1e6:,.0f} MB")
    median_s = statistics.median(page_s)
    measured = f"median {median_s:.2f} s, slowest of 7 {max(page_s):.2f} s"
    return [Figure(f"a week's trends in Chromium, {runs:,} runs", measured)]

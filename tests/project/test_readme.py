"""The README's commands, as typed, in a fresh clone. Only the port is changed, to one that is free."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.browser import launch_chromium
from tests.support.doc_examples import example
from tests.support.paths import ROOT
from tests.support.processes import PATIENCE_S, clean_environment, eventually

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@contextmanager
def terminal(commands, folder, **variables):
    """Yields a function that returns all that the commands have printed."""
    screen = folder.parent / f"screen-{len(list(folder.parent.iterdir()))}.txt"
    with screen.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", commands],
            cwd=folder,
            env=clean_environment(PATH=PATH, **variables),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def printed():
        assert shell.poll() in (None, 0), screen.read_text()
        return screen.read_text()

    try:
        yield printed
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def test_the_first_screen_catches_a_double_refund_and_holds_one(clone):
    start, agent, promised = (example("README.md", "Quick start", kind) for kind in ("sh", "python", "text"))
    run_agent = re.search(r"run `(.*agent\.py)`", (ROOT / "README.md").read_text())[1]
    (clone / "agent.py").write_text(agent)

    with terminal(start, clone, RUNVITALS_SERVE_PORT="0") as server, sync_playwright() as playwright:
        url = eventually(lambda: re.search(r"runvitals is at (\S+)\n", server()), server)[1]
        page = launch_chromium(playwright).new_page()
        page.goto(url)
        with terminal(run_agent, clone, RUNVITALS_URL=url) as printed:
            eventually(lambda: printed() == "unguarded: 2 paid\nguarded: 1 paid\n", printed)
            eventually(lambda: promised.strip() in server(), server)
            reason = promised.strip().partition(": ")[2]
            expect(page.get_by_text(reason).first).to_be_visible(timeout=PATIENCE_S * 1000)

    with terminal(example("README.md", "Judge what you already have", "sh"), clone) as history:
        eventually(lambda: "At the end: " in history(), history)
        assert "5 runs needed a person" in history() and "crm_lookup is failing" in history()

    # The quick start's .venv has whatever pip came with Python, which may not know --group.
    with terminal(
        "make .venv/new-pip; .venv/bin/pip install --dry-run --no-deps --group lint; echo installs", clone
    ) as make:
        eventually(lambda: "installs" in make(), make)

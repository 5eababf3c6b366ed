import os
import pty
import re
import socket
import subprocess
from contextlib import contextmanager
from urllib.request import urlopen

import orjson
import pytest

from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually

pytestmark = pytest.mark.slow

FAULTS = {
    "ticket-8841": "stuck_loop",
    "nightly-export": "deadline_exceeded",
    "order-1042": "unsafe_retry",
    "board-report": "false_complete",
}
INCIDENTS = {"carrier_rates": "outage", "release-77": "respawning"}
HEALTHY = {
    "catalog-sync": "verified_complete",
    "fx-rates": "finished",
    "big-refund": "finished",
    "order-1043": "finished",
}


@contextmanager
def demo(folder, *arguments, **streams):
    """With `folder` as both its working and its temporary directory."""
    variables = clean_environment(TMPDIR=str(folder), COLUMNS="200", TERM="xterm")
    with subprocess.Popen(command_line("demo", *arguments), cwd=folder, env=variables, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """One whole demo, off a terminal, whose port is taken."""
    folder = tmp_path_factory.mktemp("demo")
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with demo(folder, "--speed", 10, "--port", port, **streams) as process:
            process.wait(PATIENCE_S)
            process.output, process.errors = process.communicate()
    process.folder, process.taken_port = folder, port
    return process


def test_it_ends_by_itself_and_leaves_nothing_behind(played):
    assert (played.returncode, played.errors) == (0, "")
    assert list(played.folder.iterdir()) == []
    assert "\x1b" not in played.output


def test_it_moves_off_a_taken_port(played):
    assert f"Port {played.taken_port} is not free" in played.output
    assert int(re.search(r"http://127.0.0.1:(\d+)", played.output)[1]) != played.taken_port


def test_the_summary_names_the_runs_that_need_a_person(played):
    rows = re.findall(r"^ (\S+)  .*  (\w+) +(no|warning|critical) *$", played.output, re.M)
    assert {run: verdict for run, verdict, needed in rows if needed != "no"} == FAULTS | INCIDENTS
    assert {run: verdict for run, verdict, needed in rows if needed == "no"} == HEALTHY
    assert "6 of 10 cases need you." in played.output


def test_verdicts_are_printed_as_they_arrive(played):
    lines = re.findall(r"^ *\d+ s  (\S+) +(\w+): ", played.output, re.M)
    assert [verdict for run, verdict in lines if run == "fx-rates"] == ["retrying", "finished"]
    assert [verdict for run, verdict in lines if run == "big-refund"] == ["waiting", "finished"]
    assert {verdict for run, verdict in lines if run == "order-1043"} == {"indeterminate", "held", "finished"}


def test_the_runs_of_an_incident_take_one_line(played):
    lines = re.findall(r"^ *\d+ s  (\S+) +(\w+): ", played.output, re.M)
    assert [line for line in lines if line[0] not in FAULTS | HEALTHY] in (
        [*INCIDENTS.items()],
        [*reversed(INCIDENTS.items())],
    )


def test_on_a_terminal_the_page_stays_up_until_enter(tmp_path):
    ours, theirs = pty.openpty()
    screen = bytearray()

    def prompt():
        screen.extend(os.read(ours, 65536))
        return re.search(rb"stays up at .*?(http://127.0.0.1:\d+).*press Enter", screen)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with open(ours, "wb", 0) as keyboard, demo(tmp_path, "--speed", 10, "--port", 0, **streams) as process:
        os.close(theirs)
        url = eventually(prompt, screen.decode)[1].decode()
        with urlopen(f"{url}/v1/verdicts?limit=1000") as answer:
            served = {(change["run_id"], change["to"]) for change in orjson.loads(answer.read())["verdicts"]}
        assert served >= set(FAULTS.items())
        keyboard.write(b"\n")
        assert process.wait(PATIENCE_S) == 0
    assert b"Live page" in screen


def test_it_cleans_up_when_stopped_midway(tmp_path):
    with demo(tmp_path, "--port", 0, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any("retrying" in line for line in process.stdout)
        process.terminate()
        _, errors = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, errors) == (0, "")
    assert list(tmp_path.iterdir()) == []

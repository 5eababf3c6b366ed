"""Installed outside the checkout, it does the same."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import unavailable
from tests.support.paths import EXAMPLE_RUNS, ROOT
from tests.support.processes import clean_environment, eventually, run_command
from tests.support.workers import Worker


class Installation:
    def __init__(self, folder, python):
        self.folder, self.python, self.runvitals = folder, python, python.with_name("runvitals")

    def install(self, requirement):
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, "--constraint", ROOT / ".ci/constraints.txt", requirement], check=True)

    def run(self, *command):
        return subprocess.run(
            command, cwd=self.folder, env=clean_environment(), capture_output=True, text=True
        )

    def assert_it_judges_on_kafka(self, kafka):
        def alarms(*command):
            records = map(json.loads, self.run(self.runvitals, *command, "--json").stdout.splitlines())
            return {(r["run_id"], r["to"], r["at"]) for r in records if r["severity"] == "critical"}

        topics = ["--broker", kafka.broker, "--prefix", kafka.prefix]
        # A claim of success needs a minute of real time to turn false.
        expected = {alarm for alarm in alarms("replay", EXAMPLE_RUNS) if alarm[1] != "false_complete"}
        assert len(expected) == 3
        with Worker(kafka, self.folder, launcher=[self.runvitals]) as worker:
            assert self.run(self.runvitals, "publish", EXAMPLE_RUNS, *topics).returncode == 0
            eventually(lambda: alarms("watch", "--no-follow", *topics) >= expected, worker.log)


@pytest.fixture
def installation(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return Installation(tmp_path, tmp_path / "venv/bin/python")


def test_from_a_wheel_the_base_has_no_faust_and_an_extra_adds_it(installation, clone, kafka):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "."], cwd=clone, check=True)
    (wheel,) = clone.glob("*.whl")
    installation.install(wheel)
    for absent in ("faust", "aiokafka", "aiohttp", "tables", "streams"):
        assert "No module named" in installation.run(installation.python, "-c", f"import {absent}").stderr
    replayed = installation.run(installation.runvitals, "replay", EXAMPLE_RUNS, "--json")
    assert replayed.stdout == run_command("replay", EXAMPLE_RUNS, "--json").stdout != ""
    assert installation.run(installation.runvitals, "calibrate", EXAMPLE_RUNS).returncode == 0
    for command, extra in (("worker", "worker"), ("serve", "serve"), ("demo", "serve"), ("watch", "kafka")):
        refused = installation.run(installation.runvitals, command)
        assert (refused.returncode, f"pip install '.[{extra}]'" in refused.stderr) == (1, True), (
            refused.stderr
        )

    installation.install(f"{wheel}[worker]")
    installation.assert_it_judges_on_kafka(kafka)


def test_from_a_git_url(installation, repository, kafka):
    installation.install(f"runvitals[all] @ git+{repository}")
    installation.assert_it_judges_on_kafka(kafka)


def test_on_the_newest_python(tmp_path, kafka):
    python = os.environ.get("NEWEST_PYTHON") or unavailable("needs NEWEST_PYTHON, which .ci/run installs")
    installation = Installation(tmp_path, Path(python))
    installation.assert_it_judges_on_kafka(kafka)
    serve = [installation.runvitals, "serve", "--port", "0", "--data", tmp_path / "data"]
    with subprocess.Popen(serve, env=clean_environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert (
                installation.run(installation.runvitals, "publish", EXAMPLE_RUNS, "--url", url).returncode
                == 0
            )
            assert any("stuck_loop" in line for line in server.stdout)
        finally:
            server.kill()

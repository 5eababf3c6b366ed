"""Running the `runvitals` command as a user does, and waiting for what it should bring about."""

import os
import subprocess
import sys
import time
from dataclasses import asdict

PATIENCE_S = 90
COMMAND = [sys.executable, "-c", "from runvitals.streams.cli.main import main; main(prog_name='runvitals')"]


def eventually(find, describe=lambda: ""):
    """The first true value that `find` returns."""
    give_up_at = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < give_up_at, f"waited {PATIENCE_S} s in vain. {describe()}"
        time.sleep(0.05)
    return found


def clean_environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RUNVITALS_")}
    return inherited | variables


def kafka_variables(kafka):
    settings = asdict(kafka) if kafka else {}
    return {f"RUNVITALS_{name.upper()}": str(value) for name, value in settings.items() if value}


def command_line(*arguments, kafka=None):
    line = [*COMMAND, *map(str, arguments)]
    return [*line, "--broker", kafka.broker, "--prefix", kafka.prefix] if kafka else line


def run_command(*arguments, kafka=None, stdin=""):
    """Returns the finished process, with its output as text."""
    line = command_line(*arguments, kafka=kafka)
    return subprocess.run(
        line, input=stdin, env=clean_environment(), capture_output=True, encoding="utf-8", timeout=PATIENCE_S
    )

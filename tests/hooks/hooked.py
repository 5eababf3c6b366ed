"""Hands payloads to the hook: in this process, or in one of its own as an agent does."""

import json
import subprocess
import sys
import time

from runvitals.streams.importing.hooks.handling import handle, parse_options
from tests.hooks.history import History
from tests.support.paths import ROOT
from tests.support.processes import PATIENCE_S

SCRIPT = """
from runvitals.streams.cli.entry import main
from runvitals.streams.importing.hooks import running
running.TIME_LIMIT_S, running.STANDBY_S = {}, {}
running._HAND_OVER_S = running.TIME_LIMIT_S
main()
"""
GUARD = ("--nudge", "--stop-after", "3")


def recorded(name):
    lines = (ROOT / f"tests/hooks/recorded/{name}.ndjson").read_text().splitlines()
    return [json.loads(line) for line in lines]


def until(hook, payloads):
    """Up to and with the first of that hook."""
    return payloads[: [payload["hook_event_name"] for payload in payloads].index(hook) + 1]


def batch(number, command="make", response="failed", **fields):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"call-{number}"}
    calls = [call | {"tool_response": response}]
    return {"session_id": "s", "hook_event_name": "PostToolBatch", "tool_calls": calls} | fields


class Hooked:
    def __init__(self, folder, arguments):
        self.folder = folder
        self.arguments = [str(argument) for argument in arguments]
        self.standby_s = 0
        self.now = time.time() - 100

    def feed(self, *payloads):
        """The answers that were not empty."""
        answers = []
        for payload in payloads:
            self.now += 0.1
            answers.append(handle(parse_options(self.arguments), json.dumps(payload).encode(), self.now)[0])
        return [answer for answer in answers if answer]

    def start(self, *python_options, time_limit_s=PATIENCE_S):
        """With more time than an agent gives it, since the machine may be busy."""
        command = [
            sys.executable,
            *python_options,
            "-c",
            SCRIPT.format(time_limit_s, self.standby_s),
            "hook",
            *self.arguments,
        ]
        return subprocess.Popen(command, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))

    def run(self, payload, *python_options):
        """The exit status, and what it wrote to each stream."""
        process = self.start(*python_options)
        output = process.communicate(payload if isinstance(payload, bytes) else json.dumps(payload).encode())
        return process.returncode, *(stream.decode() for stream in output)

    @property
    def history(self):
        return History.read(self.folder)

"""Hands payloads to the hook: in this process, or in one of its own as an agent does."""

import json
import subprocess
import sys
import time

from runvitals.streams.hooks.handling import handle
from runvitals.streams.hooks.options import parse_options
from tests.hooks.history import History
from tests.support.paths import ROOT

SCRIPT = [sys.executable, "-c", "from runvitals.streams.cli.entry import main; main()"]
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
        self.now = time.time() - 100

    def feed(self, *payloads):
        """The answers that were not empty."""
        answers = []
        for payload in payloads:
            self.now += 0.1
            answers.append(handle(parse_options(self.arguments), json.dumps(payload).encode(), self.now)[0])
        return [answer for answer in answers if answer]

    def start(self, stdin=subprocess.PIPE):
        command = [*SCRIPT, "hook", *self.arguments]
        return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def run(self, payload):
        """The exit status, and what it wrote to each stream."""
        process = self.start()
        output = process.communicate(payload if isinstance(payload, bytes) else json.dumps(payload).encode())
        return process.returncode, *(stream.decode() for stream in output)

    @property
    def history(self):
        return History.read(self.folder)

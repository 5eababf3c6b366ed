"""How long an agent waits for a hook, from its start to its exit."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.figures import Figure, say
from tests.support.processes import clean_environment, eventually
from tests.support.server import Server

ROUNDS = 100
PAGE = "tests/test_orders.py::test_a_refund_goes_to_the_card_that_paid PASSED\n" * 58


def payload(number):
    """The costliest of the usual hooks: a result of 4 KB to digest, fold and decide on."""
    call = {"tool_name": "Bash", "tool_input": {"command": f"pytest -k {number}"}, "tool_use_id": str(number)}
    calls = [call | {"tool_response": f"{PAGE}case {number}"}]
    return json.dumps({"session_id": "bench", "hook_event_name": "PostToolBatch", "tool_calls": calls})


def time_ms(command, text, environment):
    began = time.perf_counter()
    done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, check=True)
    assert not done.stderr, done.stderr
    return 1e3 * (time.perf_counter() - began)


def measure(stage=None, scale=1):
    hook = [Path(sys.executable).with_name("runvitals"), "hook", "claude-code", "--nudge", "--stop-after=3"]
    rounds = max(3, round(ROUNDS * scale))
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        # An installed package has its bytecode, which the first round writes.
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        commands = {
            "bare Python": [sys.executable, "-c", ""],
            "hook": hook,
            "hook, with a server": [*hook, "--url", server.url],
        }
        times = {name: [] for name in commands}
        for number in range(rounds + 1):
            for name, command in commands.items():
                environment = clean_environment(XDG_STATE_HOME=f"{folder}/{name}", **bytecode)
                times[name].append(time_ms(command, payload(number), environment))
            # The sender must be done before the next round is timed. Two events open the run.
            eventually(lambda sent=number + 3: server.metrics()["runvitals_ingested_events_total"] == sent)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    for name, each in times.items():
        slow = statistics.quantiles(each[1:], n=10)[-1]
        say(f"{name}: median {medians[name]:.0f} ms, 90th percentile {slow:.0f} ms, of {rounds}")
    slowest = max(medians.values())
    measured = f"{slowest:.0f} ms (bare Python {medians['bare Python']:.0f} ms)"
    return [Figure("a hook, from start to exit", measured)]

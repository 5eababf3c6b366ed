"""What `runvitals mcp --hold` adds to a call's round trip, with a server taking the events."""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from tests.bench import tool_output
from tests.bench.figures import Figure
from tests.support.processes import clean_environment, command_line
from tests.support.server import Server

CALLS = 3000
ECHO = """
import json, sys
for request in map(json.loads, sys.stdin):
    content = [{"type": "text", "text": request["answer"]}]
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"content": content}}), flush=True)
"""


def _round_trip_ms(command, calls):
    outputs, took = tool_output.samples(), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=clean_environment(), **pipes) as server:
        for number in range(calls):
            params = {"name": "create_ticket", "arguments": {"number": number}}
            request = {"id": number, "method": "tools/call", "params": params}
            line = json.dumps(request | {"answer": outputs[number % len(outputs)]}).encode() + b"\n"
            began = time.perf_counter()
            server.stdin.write(line)
            server.stdin.flush()
            answer = server.stdout.readline()
            took.append(1e3 * (time.perf_counter() - began))
            assert "isError" not in json.loads(answer)["result"]
    return statistics.median(took)


def measure(new_stage, scale):
    echo, calls = [sys.executable, "-c", ECHO], round(CALLS * scale)
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        relayed = command_line("mcp", "--hold", "--url", server.url, "--", *echo)
        added = _round_trip_ms(relayed, calls) - _round_trip_ms(echo, calls)
        assert server.metrics()["runvitals_ingested_events_total"]
    return [Figure("the MCP relay, added to a call", f"{added:.2f} ms")]

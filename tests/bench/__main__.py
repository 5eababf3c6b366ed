"""`make bench`: speed and memory. docs/internals/benchmarks.md has the method."""

import argparse
import os
import platform
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil
from rich.table import Table

from tests.bench import (
    beside,
    capacity,
    client,
    groups,
    guard,
    hook,
    latency,
    mcp_relay,
    replay_memory,
    throughput,
    trends,
)
from tests.bench.figures import console
from tests.bench.stage import Stage
from tests.support.broker import Broker
from tests.support.broker_hosts import CACHE, NoBroker

BENCHMARKS = {
    "throughput": throughput.measure,
    "latency": latency.measure,
    "many-runs": capacity.measure_many_runs,
    "long-runs": capacity.measure_long_runs,
    "groups": groups.measure,
    "replay": replay_memory.measure,
    "client": client.measure,
    "guard": guard.measure,
    "hook": hook.measure,
    "mcp": mcp_relay.measure,
    "trends": trends.measure,
}


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench",
        description="Measure speed and memory. A wrong verdict is an error.",
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default all"
    )
    parser.add_argument("--broker", metavar="HOST:PORT", help="use this broker, and start none")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes, for a quick look")
    parser.add_argument(
        "--beside", metavar="COMMIT", help=f"compare with it instead, in any of {', '.join(beside.TRIALS)}"
    )
    options = parser.parse_args()
    known = beside.TRIALS if options.beside else BENCHMARKS
    options.names = options.names or list(known)
    if unknown := set(options.names) - set(known):
        parser.error(f"no benchmark is called {min(unknown)}; there are {', '.join(known)}")
    if not 0.01 <= options.scale <= 10:
        parser.error("--scale must be from 0.01 to 10")
    if "throughput" in options.names and not find_spec("quixstreams"):
        parser.error("throughput needs Quix Streams, which `make bench` installs")
    return options


def print_figures(figures):
    table = Table(box=None, show_header=False)
    for figure in figures:
        table.add_row(*figure)
    console.print("", table)


def stolen_cpu_s():
    """How long a virtual machine has waited for its host, which spoils figures. Only Linux tells."""
    return getattr(psutil.cpu_times(), "steal", 0.0)


def main():
    options, figures = parse_options(), []
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    CACHE.mkdir(exist_ok=True)
    with ExitStack() as stack:
        # The logs take gigabytes, and the system's temporary folder may be in memory.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=CACHE)))
        address = options.broker or stack.enter_context(Broker(folder / "kafka")).address
        chosen = {name: BENCHMARKS.get(name) for name in options.names}
        if options.beside:
            chosen = {"beside": partial(beside.measure, commit=options.beside, names=options.names)}
        for name, measure in chosen.items():
            print(f"\n{name}", flush=True)
            began_at, stolen_s = time.monotonic(), stolen_cpu_s()
            figures += measure(partial(Stage, address, folder), options.scale)
            took_s, stolen_s = time.monotonic() - began_at, stolen_cpu_s() - stolen_s
            print(f"  took {took_s:.0f} s, in which the host withheld {stolen_s:.1f} CPU-seconds")
    print_figures(figures)


if __name__ == "__main__":
    try:
        main()
    except NoBroker as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")

"""`python -m tests.chaos`: the fault suite, on a broker of its own."""

import argparse
import functools
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.scene import FULL, SHORT
from tests.chaos.suite import FAULTS, run_suite
from tests.support.broker import Broker
from tests.support.broker_hosts import NoBroker


def main():
    parser = argparse.ArgumentParser(description="Run real workers through faults, and check every verdict.")
    parser.add_argument("--seed", type=int, default=1, help="picks the events, the victims and the waits")
    parser.add_argument("--short", action="store_true", help="a few of each fault, as in CI")
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), help="these faults alone")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="runvitals-chaos-"))
    plan = SHORT if options.short else FULL
    report = functools.partial(print, flush=True)
    report(f"Seed {options.seed}. Logs are in {folder}, which is kept if the suite fails.")
    try:
        with Broker(folder / "kafka") as broker:
            results = run_suite(broker, folder, plan, options.seed, report, options.only)
    except NoBroker as error:
        sys.exit(str(error))
    if problems := [f"{name}: {problem}" for name in results for problem in results[name].problems()]:
        sys.exit("\n".join(["Failed.", *problems]))
    shutil.rmtree(folder)
    report("Passed.")


main()

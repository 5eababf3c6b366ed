"""`python -m tests.chaos`: the fault suite, on brokers of its own."""

import argparse
import functools
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.scene import FULL, LONG, SHORT
from tests.chaos.suite import CLUSTER_FAULTS, FAULTS, run_on_a_cluster, run_on_one_broker
from tests.support.broker_hosts import NoBroker

STAGES = [
    ("one broker", FAULTS, run_on_one_broker),
    ("three brokers, with TLS, SASL and serve", CLUSTER_FAULTS, run_on_a_cluster),
]


def main():
    parser = argparse.ArgumentParser(description="Run real workers through faults, and check every verdict.")
    parser.add_argument("--seed", type=int, default=1, help="picks the events, the victims and the waits")
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--short", action="store_true", help="a few of each fault on one broker, as in CI")
    sizes.add_argument("--long", action="store_true", help="over 1,000 faults, which takes about 100 minutes")
    parser.add_argument("--only", nargs="+", choices=FAULTS | CLUSTER_FAULTS, help="these faults alone")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="runvitals-chaos-"))
    plan = SHORT if options.short else LONG if options.long else FULL
    chosen = options.only or (FAULTS if options.short else FAULTS | CLUSTER_FAULTS)
    report, problems = functools.partial(print, flush=True), []
    report(f"Seed {options.seed}. Logs are in {folder}, which is kept if the suite fails.")
    for title, known, run in STAGES:
        if faults := [name for name in chosen if name in known]:
            report(f"\nOn {title}:")
            (place := folder / run.__name__).mkdir()
            try:
                results = run(place, plan, options.seed, report, faults)
            except NoBroker as error:
                sys.exit(str(error))
            problems += [f"{name}: {problem}" for name in results for problem in results[name].problems()]
    if problems:
        sys.exit("\n".join(["Failed.", *problems]))
    shutil.rmtree(folder)
    report("Passed.")


main()

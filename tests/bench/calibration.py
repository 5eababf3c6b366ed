"""Times a whole `runvitals calibrate`: python -m tests.bench.calibration SOURCE... [--labels FILE]"""

import json
import subprocess
import sys
import tempfile
import time

from runvitals.streams.analysis.calibrate.cores import available_cores
from tests.support.processes import clean_environment, command_line

LEAST_POLICIES = 100
LIMIT_S = 30


def main(arguments):
    with tempfile.TemporaryDirectory() as folder:
        outputs = ["--out", f"{folder}/policy.toml", "--report", f"{folder}/report.html", "--json"]
        began_at = time.monotonic()
        done = subprocess.run(
            command_line("calibrate", *arguments, *outputs), stdout=subprocess.PIPE, env=clean_environment()
        )
        wall_s = time.monotonic() - began_at
    if done.returncode:
        return done.returncode
    results = json.loads(done.stdout)
    policies = min(choice["candidates"] for choice in results["choices"])
    is_met = policies >= LEAST_POLICIES and wall_s < LIMIT_S
    print(
        f"{policies} policies over {results['runs']:,} runs in {wall_s:.1f} s on {available_cores()} cores, "
        "with reading and the report.\n"
        f"Target: {LEAST_POLICIES} policies in under {LIMIT_S} s: {'met' if is_met else 'MISSED'}."
    )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)

"""`runvitals replay` on a file, and on one ten times as long with the same number of live runs."""

import itertools
import subprocess
import time
from contextlib import suppress

import psutil

from tests.bench import workload
from tests.bench.figures import Figure, Meter, say
from tests.support.processes import clean_environment, command_line

LIVE_RUNS = 1_000
EVENTS = 100_000


def measure(new_stage, scale):
    with new_stage() as stage:
        small, large = (_peak_mb(stage.folder, round(EVENTS * scale) * times) for times in (1, 10))
    measured = f"{small:.0f} MB, then {large:.0f} MB"
    return [Figure("replay's memory, ten times the file", measured)]


def _peak_mb(folder, count):
    path = folder / "events.ndjson"
    with path.open("wb") as file:
        events = itertools.islice(workload.mixed(LIVE_RUNS, workload.past_clock(count)), count)
        file.writelines(value + b"\n" for _, value in events)
    line = command_line("replay", "--json", path)
    # Sampled, because a child's ru_maxrss begins at its parent's.
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, env=clean_environment()) as replay:
        meter, peak = Meter(replay.pid), 0
        while replay.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak, cost = max(peak, meter.resident_bytes()), meter.cost(count)
            time.sleep(0.02)
    if replay.returncode:
        raise SystemExit(f"replay exited with {replay.returncode}")
    say(
        f"{count:,} events in {path.stat().st_size / 1e6:.0f} MB: at most {peak / 1e6:.0f} MB resident, "
        f"{round(cost.per_cpu_second, -2):,.0f} events per CPU-second"
    )
    return peak / 1e6

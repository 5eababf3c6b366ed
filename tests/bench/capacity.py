"""One worker with many runs, or long ones: its memory, its cost per event, and its return after kill -9."""

import time

import orjson

from runvitals.kafka.clients import partition_of
from runvitals.streams.log.topics import DEFAULT_PARTITIONS
from tests.bench import workload
from tests.bench.figures import Figure, Meter, say
from tests.support.processes import eventually

MANY_RUNS = 100_000
LONG_RUNS = 2_000
FULL_WINDOWS = 64
"""After this many steps only a run's event ids grow, which `long-runs` shows."""


def measure_many_runs(new_stage, scale):
    runs = round(MANY_RUNS * scale)
    few = _cost_of_steps(new_stage, runs // 10, FULL_WINDOWS)
    with new_stage() as stage:
        with stage.worker() as worker:
            many = _feed(stage, worker, runs, FULL_WINDOWS)
            kilobytes = Meter(worker.pid).resident_bytes() / runs / 1000
            killed_at = _kill_at_work(stage, worker, runs)
        away_s = _restart_and_catch_up(stage, runs) - killed_at
    return [
        Figure(f"memory, {runs:,} runs with full windows", f"{kilobytes:.1f} KB a run"),
        _growth("ten times the runs", few, many),
        Figure(f"back after kill -9, {runs:,} runs", f"{away_s:.1f} s"),
    ]


def measure_long_runs(new_stage, scale):
    runs = round(LONG_RUNS * scale)
    short, long = (_cost_of_steps(new_stage, runs, steps) for steps in (FULL_WINDOWS, 10 * FULL_WINDOWS))
    return [_growth("ten times the run length", short, long)]


def _growth(name, before, after):
    ratio = after.microseconds_each / before.microseconds_each
    return Figure(f"cost per event, {name}", f"{ratio:.2f} times")


def _cost_of_steps(new_stage, runs, steps):
    with new_stage() as stage, stage.worker() as worker:
        return _feed(stage, worker, runs, steps)


def _feed(stage, worker, runs, steps):
    meter = Meter(worker.pid)
    stage.send(workload.starts(runs))
    stage.send(workload.steps(runs, range(steps)))
    cost = meter.cost(stage.wait_until_committed(stage.kafka.group))
    say(
        f"{runs:,} runs of {steps} steps: {cost.microseconds_each:.1f} CPU µs an event, "
        f"{meter.resident_bytes() / 1e6:,.0f} MB resident, {cost.wall_s:.0f} s"
    )
    return cost


def _kill_at_work(stage, worker, runs):
    """Halfway through one more step of every run, so that there is unsaved work to do again."""
    judged = worker.metric("runvitals_worker_events_total")
    stage.send(workload.steps(runs, [FULL_WINDOWS]))
    eventually(lambda: worker.metric("runvitals_worker_events_total") >= judged + runs // 2)
    killed_at = time.time()
    worker.kill()
    return killed_at


def _restart_and_catch_up(stage, runs):
    """Stops one old run on each partition. Returns when the last of those verdicts was stored."""
    run_ids = map(workload.stepping_run_id, range(runs))
    probes = set({partition_of(run_id, DEFAULT_PARTITIONS): run_id for run_id in run_ids}.values())
    stop = {"type": "run_stopped", "ts": time.time(), "cause": "natural"}
    stage.send((run_id, orjson.dumps(stop | {"run_id": run_id})) for run_id in probes)
    with stage.worker():
        stage.wait_until_committed(stage.kafka.group)
    stored_at = {}
    for record in stage.stored(stage.kafka.alerts_topic):
        change = orjson.loads(record.value())
        if (change["check"], change["to"]) == ("loop", "ended") and change["evidence"]["step"] > FULL_WINDOWS:
            stored_at[change["run_id"]] = record.timestamp()[1] / 1000
    if stored_at.keys() != probes:
        raise SystemExit(
            f"{len(probes - stored_at.keys())} of {len(probes)} runs came back without all their steps"
        )
    return max(stored_at.values())

"""One worker, two other ways to run the same fold, and the limit: in turn, on one log."""

import itertools
import multiprocessing
import subprocess
import sys
import uuid
from collections import Counter
from importlib.metadata import version

from rich.table import Table

from tests.bench import workload
from tests.bench.baselines.limits import fold_in_memory, read_and_parse
from tests.bench.figures import Figure, Meter, console, median_cost, say
from tests.support.processes import eventually

LIVE_RUNS = 10_000
EVENTS = 400_000
ROUNDS = 3
"""Of all but stock Faust: the others end too soon for the machine's noise to even out."""


def measure(new_stage, scale):
    count = round(EVENTS * scale)
    with new_stage() as stage:
        stage.send(
            itertools.islice(workload.mixed(round(LIVE_RUNS * scale), workload.past_clock(count)), count)
        )
        log = [(each.value(), each.timestamp()[1] / 1000) for each in stage.stored(stage.kafka.events_topic)]
        fold, verdicts = _in_a_fresh_process(fold_in_memory, log)
        say(f"{count:,} events give {len(verdicts):,} verdict changes, which each pipeline must match")
        rounds = [_run_round(stage, count, verdicts) for _ in range(ROUNDS)]
        limit, ours, runs_only, quix = map(median_cost, zip(*rounds, strict=True))
        faust = _run_baseline(stage, "stock_faust", verdicts)
    _print_costs(
        {
            "runvitals worker": ours,
            "the same with --no-incidents": runs_only,
            f"stock Faust {version('faust-streaming')}": faust,
            f"Quix Streams {version('quixstreams')}": quix,
            "the limit: aiokafka and orjson": limit,
            "the fold alone, with no Kafka": fold,
        }
    )
    return [
        Figure("one worker against stock Faust", f"{faust.cpu_s / ours.cpu_s:.1f} times"),
        Figure("one worker against Quix Streams", f"{quix.cpu_s / ours.cpu_s:.2f} times"),
        Figure("one worker against the limit", f"{limit.cpu_s / ours.cpu_s:.1%}"),
        Figure("CPU that incidents add", f"{ours.cpu_s / runs_only.cpu_s - 1:.0%}"),
    ]


def _run_round(stage, count, verdicts):
    return (
        _in_a_fresh_process(read_and_parse, stage.kafka, count),
        _run_worker(stage, "runvitals", verdicts),
        _run_worker(stage, "runvitals --no-incidents", verdicts, "--no-incidents"),
        _run_baseline(stage, "quix_streams", verdicts),
    )


def _in_a_fresh_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _run_worker(stage, name, verdicts, *arguments):
    """Metered from before it joins its group, as by the time it says that it is ready it has begun."""
    worker = stage.worker(*arguments).start()
    try:
        worker.wait_until(lambda: worker.url)
        cost = Meter(worker.pid).cost(stage.wait_until_judged("--no-incidents" not in arguments))
        cost = _checked(stage, name, cost, stage.kafka.alerts_topic, verdicts)
        worker.stop()
    finally:
        worker.kill()
    stage.forget_workers()
    return cost


def _run_baseline(stage, name, verdicts):
    kafka, group = stage.kafka, f"{stage.kafka.prefix}-{uuid.uuid4().hex[:8]}"
    alerts, output = f"{group}.alerts", stage.folder / f"{group}.log"
    stage.create_alerts(alerts)
    arguments = [kafka.broker, kafka.events_topic, alerts, group, stage.folder / group]
    with output.open("w") as log:
        command = [sys.executable, "-m", f"tests.bench.baselines.{name}", *arguments]
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        eventually(lambda: "begun" in output.read_text() or process.poll() is not None, output.read_text)
        if process.returncode is not None:
            sys.exit(f"{name} did not start:\n{output.read_text()}")
        return _checked(
            stage, name, Meter(process.pid).cost(stage.wait_until_committed(group)), alerts, verdicts
        )
    finally:
        process.kill()
        process.wait()


def _checked(stage, name, cost, alerts_topic, verdicts):
    """CPU counts until all offsets are committed; the wall clock runs from the first verdict to the last."""
    stored = stage.stored(alerts_topic)
    found, expected = Counter(record.value() for record in stored), Counter(verdicts)
    if found != expected:
        sys.exit(f"{name} lacks {(expected - found).total()} verdicts, and adds {(found - expected).total()}")
    say(f"{name}: {len(stored):,} verdicts for {cost.cpu_s:.1f} CPU-seconds")
    times_ms = [record.timestamp()[1] for record in stored]
    return cost._replace(wall_s=max(1, max(times_ms) - min(times_ms)) / 1000)


def _print_costs(costs):
    table = Table("pipeline", box=None)
    for heading in ("events per CPU-second", "events per second", "CPU µs an event"):
        table.add_column(heading, justify="right")
    for name, cost in costs.items():
        rates = (f"{round(rate, -2):,.0f}" for rate in (cost.per_cpu_second, cost.per_second))
        table.add_row(name, *rates, f"{cost.microseconds_each:.1f}")
    console.print(table)

"""From an event's creation in one client to its verdict's arrival in another, at a steady rate."""

import statistics
import time

import orjson

from runvitals.times import parse_time
from tests.bench import workload
from tests.bench.figures import Figure, Meter, say

LIVE_RUNS = 10_000
EVENTS_PER_SECOND = 5_000
WARM_UP_S = 10
MEASURED_S = 30
DRAIN_S = 3


def measure(new_stage, scale):
    with new_stage() as stage, stage.worker() as worker, stage.reading(stage.kafka.alerts_topic) as alerts:
        meter = Meter(worker.pid)
        sent, received = _send_and_listen(stage, alerts, WARM_UP_S + MEASURED_S * scale)
        cost = meter.cost(sent)
        stage.wait_until_committed(stage.kafka.group)
        if len(received) != len(stage.stored(stage.kafka.alerts_topic)):
            raise SystemExit(
                f"the worker was over {DRAIN_S} s behind at {EVENTS_PER_SECOND:,} events a second"
            )
    # A verdict is dated by the event that caused it.
    dated = [(parse_time(orjson.loads(value)["at"]), arrived_at) for value, arrived_at in received]
    waits_ms = [1000 * (arrived_at - at) for at, arrived_at in dated if at > meter.began_at + WARM_UP_S]
    percentiles = statistics.quantiles(waits_ms, n=100)
    p50, p99 = percentiles[49], percentiles[98]
    say(f"{len(waits_ms):,} verdicts: p50 {p50:.0f} ms, p99 {p99:.0f} ms, the slowest {max(waits_ms):.0f} ms")
    share = EVENTS_PER_SECOND / cost.per_cpu_second
    return [
        Figure("event to verdict, at 5,000 events/s", f"p50 {p50:.0f} ms, p99 {p99:.0f} ms"),
        Figure("CPU at 5,000 events/s", f"{share:.0%} of a core"),
    ]


def _send_and_listen(stage, alerts, duration_s):
    """Each event is dated when it was due, so that a pause of the sender counts as waiting too."""
    began_at, sent, received = time.time(), 0, []
    events = workload.mixed(LIVE_RUNS, clock=lambda: began_at + sent / EVENTS_PER_SECOND)
    while (now := time.time()) < began_at + duration_s + DRAIN_S:
        while sent < min(now - began_at, duration_s) * EVENTS_PER_SECOND:
            stage.send([next(events)], flush=False)
            sent += 1
        records = alerts.consume(1_000, 0.001)
        received += [(record.value(), time.time()) for record in records]
    return sent, received

"""The second stage with many groups, and with nothing to do."""

import time

import orjson

from tests.bench.figures import Figure, Meter, say

MANY_TEAMS = 50_000
IDLE_S = 30


def measure(new_stage, scale):
    teams = round(MANY_TEAMS * scale)
    few, few_bytes, _ = _cost_of_teams(new_stage, teams // 10, 0)
    many, many_bytes, idle = _cost_of_teams(new_stage, teams, IDLE_S)
    cost, memory = many.microseconds_each / few.microseconds_each, many_bytes / few_bytes
    return [
        Figure("cost per event, ten times the groups", f"{cost:.2f} times"),
        Figure("memory per group, ten times the groups", f"{memory:.2f} times"),
        Figure(f"an idle worker, {3 * teams:,} groups", f"{idle:.1%} of a core"),
    ]


def _teams(count):
    """Each leaves two runs and three groups: a parent's children, a chain and an operation."""
    for number in range(count):
        root, child = f"root-{number}", f"child-{number}"
        for run_id, event in (
            (root, {"type": "run_started", "chain_id": root}),
            (child, {"type": "run_started", "chain_id": root, "parent_run_id": root}),
            (child, {"type": "action", "tool": "read", "signature": "s", "progress": child}),
            (child, {"type": "effect_intent", "operation_id": f"pay:{number}", "request_hash": "h"}),
        ):
            yield run_id, orjson.dumps(event | {"run_id": run_id, "ts": time.time()})


def _cost_of_teams(new_stage, teams, idle_s):
    with new_stage() as stage, stage.worker() as worker:
        meter = Meter(worker.pid)
        before = meter.resident_bytes()
        stage.send(_teams(teams))
        cost = meter.cost(stage.wait_until_judged())
        bytes_each = (meter.resident_bytes() - before) / teams
        say(f"{3 * teams:,} groups: {cost.microseconds_each:.0f} µs an event, {bytes_each:,.0f} bytes a team")
        time.sleep(idle_s / 3)  # for the last checkpoint
        meter = Meter(worker.pid)
        time.sleep(idle_s)
        idle = meter.cost(1)
    return cost, bytes_each, idle.cpu_s / idle.wall_s

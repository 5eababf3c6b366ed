"""Seeded histories of runs that share tools, parents, chains, operations and a schedule."""

import random
from collections import defaultdict

from runvitals.streams.log import Arrival
from runvitals.streams.log.alarms import alarm_key
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.tables.policy import parse_policy
from runvitals.verdicts import Incident, encode_verdict
from runvitals.wire import event_from_fields

FLEET_SETTINGS = """
outage_runs = 3
outage_window_s = 40
outage_clear_s = 4
orphan_grace_s = 3
respawn_runs = 2
circle_runs = 3
circle_depth = 2
chain_budget_tokens = 900
effect_window_s = 30
"""
FLEET_SCHEDULE = '[schedule.job]\nagent = "job"\nevery_s = 12\ngrace_s = 2\n'
FLEET_POLICY = parse_policy(
    f"heartbeat_s = 10\nsilence_s = 20\nretain_s = 60\nretain_stopped_s = 15{FLEET_SETTINGS}{FLEET_SCHEDULE}"
)


def fleet_event(rng, run_ids, now, tag=""):
    """`tag` sets one fleet's groups apart from another's."""
    run_id = rng.choice(run_ids)
    family = run_ids[run_ids.index(run_id) // 4 * 4 :][:4]
    tool, operation = rng.choice(["api", "db"]) + tag, rng.choice(["pay", "mail"]) + tag
    check = rng.choice(list(GROUP_CHECKS))
    group = {"tool": tool, "operation": operation, "schedule": "job"}.get(check, family[0])
    start = {
        "type": "run_started",
        "agent": rng.choice(["coder"] * 5 + ["job"]),
        "chain_id": rng.choice([family[0], family[0], None]),
        "parent_run_id": None if run_id == family[0] else rng.choice(family[: family.index(run_id)]),
        "detached": rng.choice([None] * 9 + [True]),
    }
    failure = {"type": "action", "tool": tool, "signature": "s", "error_class": "down", "tokens": 100}
    stop = {"type": "run_stopped", "cause": rng.choice(["natural", "aborted", "step_cap", "tool_error"])}
    rare = [
        {"type": "action", "tool": tool, "signature": "s", "result": f"r{rng.randrange(3)}"},
        {"type": "progress", "progress": f"p{rng.randrange(5)}"},
        {"type": "user_input"},
        {"type": "model_call"},
        {"type": "effect_intent", "operation_id": operation, "request_hash": "h"},
        {"type": "effect_transport", "operation_id": operation, "status": rng.choice(["ok", "rejected"])},
        {"type": "resolution", "check": check, "subject": group, "by": "on-call"},
    ]
    fields = rng.choice([start, failure, stop] * 4 + rare)
    return event_from_fields({"run_id": run_id, "ts": now - rng.choice([0] * 50 + [700])} | fields)


def random_fleet(seed, length=300):
    rng, now = random.Random(seed), 1_800_000_000.0
    run_ids = [f"run-{number}" for number in range(rng.choice([4, 12]))]
    arrivals = []
    for _ in range(length):
        now += rng.choice([0, 0, 0.25, 0.5, 1, 1, 2] * 12 + [30, 90])
        arrivals.append(Arrival(fleet_event(rng, run_ids, now), now))
    return arrivals


def by_subject(changes):
    """Order is promised only within a run, and within a group."""
    found = defaultdict(list)
    for change in changes:
        found[alarm_key(change) if isinstance(change, Incident) else change.run_id].append(
            encode_verdict(change)
        )
    return dict(found)

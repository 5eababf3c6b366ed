"""Seeded histories that use every event type and field, over so few values that every verdict comes up."""

import random

from runvitals.streams.log import Arrival
from runvitals.tables.checks import RUN_CHECKS
from runvitals.tables.policy import parse_policy
from runvitals.wire import event_from_fields

# Short timers, so that a short history meets them all.
HASTY_POLICY = parse_policy(
    """
    silence_s = 90
    stall_s = 60
    reconcile_s = 60
    retain_s = 900
    retain_stopped_s = 200
    reply_repeats = 3
    restart_runs = 3
    [task_class.export]
    estimated_remaining_s = 50
    budget_tokens = 5000
    timeout_s = 400
    [agent.billing]
    stall_s = 100
    [tool."build*"]
    poll_for_s = 70
    timeout_s = 200
    [tool.list]
    access = "read"
    loop = false
    """
)
_CAUSES = [None, "natural", "natural", "approval", "approval", "step_cap", "timeout", "timeout", "tool_error"]
_GAPS = [0] * 4 + [0.25, 1, 2, 5] * 6 + [30, 35, 64, 100, 1000]


def random_history(seed, length=120, run_ids=("run",)):
    rng = random.Random(seed)
    observed_at, arrivals = 1_800_000_000.0, []
    clockless, variety = rng.random() < 0.1, rng.choice([1, 2, 30])
    routine_share = rng.choice([0, 0, 0.8])
    turn_share, slow_until = rng.choice([0, 0, 0.1, 0.7]), rng.choice([0] * 4 + [rng.randrange(length)])
    for number in range(length):
        observed_at += rng.choice(_GAPS)
        ts = 0 if clockless else observed_at + rng.choice([0] * 20 + [-0.5, -3, -200, 20, 500])
        if ts and number < slow_until:
            ts -= 3 * 3600
        if rng.random() < turn_share:
            fields = _turn(rng)
        elif rng.random() < routine_share:
            fields = _routine(rng)
        else:
            fields = _action(rng, variety) if rng.random() < 0.5 else _other(rng, ts)
        event = event_from_fields(
            {"run_id": rng.choice(run_ids), "ts": ts, "id": f"e{number}", "v": 1} | fields
        )
        arrivals.append(Arrival(event, observed_at))
    return arrivals


def _routine(rng):
    call = {"tool": rng.choice(["read"] * 4 + ["build", "list"]), "call_id": rng.choice(["c1", "c2"])}
    answer = {"result": rng.choice(["same", f"r{rng.random()}"]), "tokens": rng.choice([None, 300])}
    answer |= {
        "progress": rng.choice([None] * 4 + ["p0", f"p{rng.random()}"]),
        "batch": rng.choice([None, 1]),
    }
    return rng.choice(
        [
            {"type": "heartbeat"},
            {"type": "action_started", "timeout_s": rng.choice([1, 300]), **call},
            {"type": "action", "signature": "s", **answer, **call},
            {
                "type": "model_call",
                "input_tokens": 200,
                "cost_usd": 0.01,
                "reply": rng.choice([None, "same"]),
            },
        ]
    )


def _turn(rng):
    return rng.choice(
        [
            {"type": "run_started"},
            {"type": "run_stopped", "cause": rng.choice(["natural"] * 5 + ["aborted"])},
            {"type": "user_input", "automatic": rng.choice([True, True, None]), "signature": "continue"},
            {"type": "model_call", "reply": "same"},
            {"type": "action", "tool": "click", "signature": "next", "result": "ok", "acknowledged": True},
        ]
    )


def _action(rng, variety):
    return {
        "type": "action",
        "tool": rng.choice(["search"] * 6 + ["build", "list", "refund", "refund"]),
        "access": rng.choice([None] * 12 + ["read", "write", "add"]),
        "unanswered": rng.choice([None] * 7 + [True]),
        "slept_s": rng.choice([None] * 12 + [1, 30]),
        "found_nothing": rng.choice([None] * 9 + [True]),
        "detailed": rng.choice([None] * 9 + [True]),
        "count": rng.choice([None] * 15 + [1, 2, 9]),
        "relayed": rng.choice([None] * 20 + [True]),
        "signature": rng.choice([f"s{rng.randrange(variety)}"] * 15 + [None]),
        "progress": rng.choice([None] * 12 + [f"p{rng.randrange(4)}"]),
        "result": rng.choice(["same"] * 6 + [f"r{rng.random()}", None]),
        "error_class": rng.choice([None] * 10 + ["busy"] * 3 + ["permission_lost"]),
        "retry_policy": rng.choice([None, "api"]),
        "call_id": rng.choice([None, "c1", "c2"]),
        "batch": rng.choice([None] * 4 + [1, "two"]),
        "normalizer": rng.choice(["v1"] * 50 + ["v2"]),
        "attempt": rng.choice([None] * 4 + [1, 2]),
        "retry_at": rng.choice([None, 1_800_000_500]),
        "tokens": rng.choice([None, 100]),
        "acknowledged": rng.choice([None] * 5 + [True]),
    }


def _other(rng, now):
    def maybe(*values):
        return rng.choice([*values, *values, None])

    soon, operation = now + rng.choice([5, 40, 300]), rng.choice(["pay", "mail"])
    options = {
        "run_started": {
            "task_class": maybe("export"),
            "deadline_at": maybe(soon),
            "estimated_remaining_s": maybe(10),
            "cleanup_margin_s": maybe(5),
            "expects_outcome": maybe(False),
            "labels": maybe({"team": "búsqueda"}),
            "agent": maybe("triage", "triage", "billing"),
            "parent_run_id": maybe("parent"),
            "trace_id": maybe("trace"),
            "chain_id": maybe("chain"),
            "detached": maybe(False, True),
            "max_steps": maybe(4),
            "max_tokens": maybe(2000),
            "budget_tokens": maybe(3000),
            "budget_usd": maybe(0.1),
            "budget_steps": rng.choice([None, None, 30]),
            "remote": maybe(True),
            "relayed": rng.choice([None] * 9 + [True]),
            "done_tool": maybe("done"),
            "stop_policy_version": maybe(2),
        },
        "model_call": {
            "model": maybe("small"),
            "input_tokens": maybe(900),
            "cached_tokens": maybe(500),
            "output_tokens": maybe(100),
            "cost_usd": maybe(0.045),
            "reply": maybe("same", f"r{rng.random()}"),
            "error_class": rng.choice([None, None, "overloaded"]),
        },
        "guard_acted": {
            "action": rng.choice(["nudge", "stop", "hold", "note"]),
            "order_id": maybe("order"),
            "verdict": maybe("stuck_loop"),
            "shadow": maybe(True),
        },
        "order": {
            "order_id": "order",
            "action": rng.choice(["stop", "note"]),
            "by": "ana",
            "note": maybe("hi"),
        },
        "action_started": {
            "call_id": rng.choice(["c1", "c2"]),
            "tool": rng.choice(["build", "refund"]),
            "timeout_s": maybe(120),
            "signature": maybe("s0"),
            "access": maybe("add"),
            "relayed": rng.choice([None] * 9 + [True]),
        },
        "progress": {
            "progress": maybe(f"p{rng.randrange(9)}"),
            "estimated_remaining_s": maybe(5, 200),
            "normalizer": maybe("v1"),
        },
        "heartbeat": {},
        "user_input": {"automatic": maybe(False, True), "signature": maybe("continue")},
        "retry_policy": {
            "name": "api",
            "errors": ["busy"],
            "max_attempts": 3,
            "interval_s": 1,
            "backoff_rate": maybe(1),
            "max_delay_s": maybe(2),
            "jitter": maybe(0.5),
        },
        "lease": {
            "lease_id": rng.choice(["l1", "l2"]),
            "kind": rng.choice(["approval", "dependency"]),
            "owner": maybe("ci", "ci", "finance"),
            "expires_at": maybe(soon),
            "resume_ref": maybe("token"),
            "batch": maybe("children"),
        },
        "lease_released": {"lease_id": rng.choice(["l1", "l2"])},
        "effect_intent": {
            "operation_id": operation,
            "request_hash": "h",
            "idempotency_key": maybe("k", "k"),
            "key_expires_at": maybe(soon),
            "repeat_safe": maybe(False, True),
            "attempt": maybe(1, 2),
        },
        "effect_transport": {
            "operation_id": operation,
            "status": rng.choice(["ok", "rejected", "timeout", "error"]),
            "receipt_hash": rng.choice([None, None, None, "h", "other"]),
            "attempt": rng.choice([None] * 4 + [1, 2]),
        },
        "effect_probe": {
            "operation_id": operation,
            "matches": rng.choice([0, 0, 1, 2]),
            "authoritative": True,
            "request_hash": maybe("h"),
            "as_of": maybe(now),
            "method": maybe("read"),
        },
        "cancel_requested": {"target": "child"},
        "cancel_acknowledged": {"target": "child"},
        "run_stopped": {
            "cause": rng.choice(_CAUSES),
            "detail": maybe("why"),
            "steps": maybe(4),
            "last_tools": maybe(["done"]),
        },
        "outcome": {
            "verified": rng.random() < 0.6,
            "source": rng.choice(["checker", "model"]),
            "receipt_ref": maybe("receipt"),
        },
        "resolution": {
            "check": rng.choice(list(RUN_CHECKS)),
            "by": "on-call",
            "subject": rng.choice([None, None, operation]),
            "note": maybe("seen"),
            "feedback": maybe("real", "false_alarm"),
            "raised_at": rng.choice([None] * 9 + [now]),
        },
        "gap": {"lost": 1},
    }
    event_type = rng.choice([*options, "run_started"])
    return {"type": event_type} | options[event_type]

"""Runs in each kind of trouble, as events. Times are given in seconds before now."""

import hashlib
import time

QUICK_POLICY = "tick_grace_s = 0.2\n"


def event(type_, run_id, ago=0, **fields):
    return {"type": type_, "run_id": run_id, "ts": round(time.time() - ago, 3), **fields}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def action(run_id, tool, arguments, result, ago=0, **fields):
    evidence = {"result": digest(result)} if result else {}
    return event(
        "action", run_id, ago, tool=tool, signature=digest(f"{tool} {arguments}"), **evidence, **fields
    )


def healthy(run_id, **start):
    return [event("run_started", run_id, **start), action(run_id, "read", 1, "first page")]


def looping(run_id, **start):
    """Critical."""
    return [event("run_started", run_id, **start), *(action(run_id, "search", "q", "none") for _ in range(4))]


def capped(run_id, **start):
    """A warning."""
    return [*healthy(run_id, **start), event("run_stopped", run_id, cause="step_cap")]


def finished(run_id, **start):
    return [*healthy(run_id, expects_outcome=False, **start), event("run_stopped", run_id, cause="natural")]


def researcher(run_id="brief-7f3a"):
    """Eight useful steps and four laps of three, with a deadline, a lease, an effect and a child."""
    now = time.time()
    useful = ["plan", "search", "fetch", "search", "fetch", "read", "fetch", "read"]
    lap = ["search", "fetch", "read"]
    return [
        event(
            "run_started",
            run_id,
            400,
            agent="researcher",
            task_class="brief",
            labels={"team": "search"},
            deadline_at=now + 500,
            estimated_remaining_s=700,
            cleanup_margin_s=60,
        ),
        event("lease", run_id, 395, lease_id="index", kind="dependency", owner="indexer", expires_at=now),
        event("lease_released", run_id, 390, lease_id="index"),
        *(action(run_id, tool, n, f"fact {n}", 380 - 20 * n) for n, tool in enumerate(useful)),
        event(
            "effect_intent",
            run_id,
            230,
            operation_id="save-draft",
            request_hash="h",
            idempotency_key=digest("k"),
        ),
        event("effect_transport", run_id, 229, operation_id="save-draft", status="timeout"),
        event("effect_probe", run_id, 225, operation_id="save-draft", matches=1, authoritative=True),
        *(action(run_id, tool, "again", f"stale {tool}", 200 - 15 * n) for n, tool in enumerate(lap * 4)),
        event("heartbeat", run_id),
        *finished(f"{run_id}-sources", agent="fetcher", parent_run_id=run_id),
    ]


def failing(run_id, tool, **start):
    """A loop on a tool that is down. Five of them make an outage."""
    calls = (action(run_id, tool, "q", None, error_class="http_503") for _ in range(4))
    return [event("run_started", run_id, **start), *calls]


def outage(tool, runs=6):
    return [each for number in range(runs) for each in failing(f"{tool}-{number}", tool, agent=tool)]


def respawning(root):
    """A supervisor whose planner starts the same doomed child three times."""
    events = [
        event("run_started", root, agent="supervisor", chain_id=root),
        event("run_started", f"{root}-plan", agent="planner", parent_run_id=root, chain_id=root),
    ]
    for number in range(3):
        child = f"{root}-try-{number}"
        events.append(event("run_started", child, agent="coder", parent_run_id=f"{root}-plan", chain_id=root))
        events.append(event("run_stopped", child, cause="model_error"))
    return events


def laps(run_id, tools, count, **fields):
    return [action(run_id, tool, "again", f"stale {tool}", **fields) for tool in tools * count]


def good_steps(run_id, count, first=0):
    return [action(run_id, "read", page, f"page {page}") for page in range(first, first + count)]


def double_charge(run_id="order-20418"):
    # A request of its own, or two of these on one server would be a `repeated_effect`.
    charge = {"operation_id": "charge", "request_hash": digest(run_id)}
    return [
        event("run_started", run_id, 90, agent="checkout", task_class="order", labels={"team": "payments"}),
        event("effect_intent", run_id, 80, **charge, attempt=1, idempotency_key=digest("first")),
        event("effect_transport", run_id, 70, operation_id="charge", status="timeout"),
        event("effect_intent", run_id, 60, **charge, attempt=2, idempotency_key=digest("second")),
        event("effect_transport", run_id, 59, operation_id="charge", status="ok"),
        event("effect_probe", run_id, 5, **charge, matches=2, authoritative=True, method="list charges"),
    ]


def awaiting_approval(run_id="refund-311"):
    lease = {"lease_id": "sign-off", "kind": "approval", "owner": "finance", "resume_ref": "r"}
    return [
        *healthy(run_id, agent="support", task_class="refund", labels={"team": "payments"}),
        event("lease", run_id, **lease, expires_at=time.time() + 3600),
    ]

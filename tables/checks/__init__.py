"""The registry of checks, and what each gives. A check of one run is judged by the module of its name."""

from typing import Any, NamedTuple

from msgspec import Struct

from runvitals.tables.compact import plain_stores
from runvitals.tables.waits import HeldLease
from runvitals.times import format_time
from runvitals.verdicts import Severity


class Check(NamedTuple):
    rows: dict[str, Severity]
    """Default severities. A row is a verdict, or `verdict:case` where a verdict has two severities."""
    final: tuple[str, ...] = ()
    """Verdicts that nothing the run goes on to do will clear, so that nobody should wait for it."""
    ledger: str | None = None
    """For a check that judges each of many subjects, the field of `Run` that holds them."""
    rank: int = 9
    """Among equal severities, the lowest says most about a run."""


# In the order in which the changes of one instant are written.
RUN_CHECKS = {
    "loop": Check(
        {
            "ended": "ok",
            "blocked": "critical",
            "unreachable": "warning",
            "waiting": "ok",
            "uncertain": "info",
            "retrying": "ok",
            "stuck_loop": "critical",
            "stuck_loop:stale": "warning",
            "stuck_loop:acknowledged": "warning",
            "stuck_loop:natural_restarts": "warning",
            "stuck_loop:talk": "warning",
            "working": "ok",
        },
        rank=2,
    ),
    "deadline": Check(
        {
            "complete": "ok",
            "deadline_exceeded": "critical",
            "ended": "ok",
            "timeout_risk": "warning",
            "stalled": "warning",
            "working": "ok",
            "uncertain": "info",
        },
        rank=3,
    ),
    "effect": Check(
        {
            "duplicate_effect": "critical",
            "duplicate_effect:twice": "warning",
            "unsafe_retry": "critical",
            "verified_applied": "ok",
            "false_success": "critical",
            "verified_not_applied": "info",
            "accepted": "info",
            "indeterminate": "warning",
            "indeterminate:overdue": "critical",
            "indeterminate:inferred": "info",
            "pending": "ok",
        },
        final=("unsafe_retry", "duplicate_effect"),
        ledger="effects",
        rank=0,
    ),
    "stop": Check(
        {
            "failed": "critical",
            "waiting": "ok",
            "waiting_unrouted": "warning",
            "stuck": "critical",
            "uncertain": "info",
            "bounded_stop": "warning",
            "verified_complete": "ok",
            "false_complete": "critical",
            "undelivered": "warning",
            "finished": "ok",
            "verifying": "ok",
            "running": "ok",
        },
        final=("failed", "stuck", "bounded_stop", "false_complete", "undelivered"),
        rank=1,
    ),
    "cancel": Check(
        {"pending": "ok", "acknowledged": "ok", "unacknowledged": "warning"}, ledger="cancels", rank=4
    ),
    "spend": Check(
        {"over_budget": "critical", "budget_risk": "warning", "unpriced": "warning", "within_budget": "ok"},
        final=("over_budget", "unpriced"),
        rank=5,
    ),
}

# Judged in across/. Their records are incidents.
GROUP_CHECKS = {
    "tool": Check({"outage": "critical", "cleared": "ok"}),
    "children": Check({"orphaned": "warning", "cleared": "ok"}),
    "chain": Check(
        {
            "over_budget": "critical",
            "respawning": "critical",
            "circling": "warning",
            "unpriced": "warning",
            "cleared": "ok",
        },
        final=("over_budget", "unpriced"),
    ),
    "operation": Check({"repeated_effect": "critical"}, final=("repeated_effect",)),
    "schedule": Check({"missed": "critical", "cleared": "ok"}),
}

CHECKS = RUN_CHECKS | GROUP_CHECKS


@plain_stores
class Status(Struct, array_like=True, gc=False):
    """Where one check stands."""

    row: str | None = None
    """The row that last held. It differs from `verdict` under a resolution."""
    verdict: str | None = None
    """What subscribers were last told."""
    severity: Severity = "ok"


class Finding(Struct, frozen=True, gc=False):
    """A verdict in words and figures."""

    reason: str
    next_action: str
    evidence: dict[str, Any]
    rests_on_absence: bool = False
    """True if an event that never came could have changed it."""


NOTHING_TO_DO = "Nothing to do."
UNWATCHED = "It is no longer watched. If it still matters, follow it up by hand."
REPORT_USAGE = "Have the model report its usage, and send cost_usd for one that has no known price."


def figures(**values: Any) -> dict[str, Any]:
    """Evidence with no empty fields: `*_at` as RFC 3339, and `*_s` to the millisecond."""
    evidence = {}
    for name, value in values.items():
        if value is None:
            continue
        if name.endswith(("_s", "_at")):
            value = round(float(value), 3) if name[-1] == "s" else format_time(value)
        evidence[name] = value
    return evidence


def lease_figures(lease: HeldLease) -> dict[str, Any]:
    return figures(
        lease_id=lease.lease_id,
        kind=lease.kind,
        owner=lease.owner,
        expires_at=lease.expires_at or None,
        lease_flaw=lease.flaw,
    )


def past_deadline(deadline_at: float | None, wait_ends_at: float) -> str | None:
    """The advice for a wait that the run's deadline leaves no room for."""
    if deadline_at is None or wait_ends_at <= deadline_at:
        return None
    deadline = format_time(int(deadline_at))
    return f"The wait outlasts the run's deadline, {deadline}. Get an answer sooner, or tell whoever waits."

"""The registry of checks. A check of one run is judged by the module of its name."""

from typing import NamedTuple

from msgspec import Struct

from runvitals.tables.compact import plain_stores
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
            "unsafe_retry": "critical",
            "verified_applied": "ok",
            "false_success": "critical",
            "verified_not_applied": "info",
            "accepted": "info",
            "indeterminate": "warning",
            "indeterminate:overdue": "critical",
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
            "finished": "ok",
            "verifying": "ok",
            "running": "ok",
        },
        final=("failed", "stuck", "bounded_stop", "false_complete"),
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

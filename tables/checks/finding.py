from typing import Any

from msgspec import Struct

from runvitals.tables.waits import HeldLease
from runvitals.times import format_time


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
        if name.endswith(("_at", "_s")):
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

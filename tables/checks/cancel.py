"""Did what was told to stop say that it has?"""

from typing import Literal

from msgspec import Struct, field

from runvitals.events import ORDER_LAPSES_S
from runvitals.tables.checks import NOTHING_TO_DO, Finding, Status, figures
from runvitals.tables.clock import Clock, RunTime
from runvitals.tables.policy.rules import Rules
from runvitals.times import format_duration


class Cancel(Struct, array_like=True, gc=False):
    """One target's cancellation, or one order."""

    status: Status = field(default_factory=Status)
    requested_at: RunTime | None = None
    acknowledged: bool = False
    order: Literal["stop", "note"] | None = None
    by: str | None = None

    def request(self, now: float) -> None:
        """Asking again buys no time, and an acknowledgement that overtook its request still answers it."""
        if self.requested_at is None:
            self.requested_at = now
        elif self.acknowledged:
            self.requested_at, self.acknowledged = now, False


def row(cancel: Cancel, clock: Clock, rules: Rules) -> str:
    if cancel.acknowledged or cancel.requested_at is None:
        return "acknowledged"
    if clock.passed(cancel.requested_at + (ORDER_LAPSES_S if cancel.order else rules.cancel_grace_s)):
        return "unacknowledged"
    return "pending"


def explain(cancel: Cancel, row: str, now: float) -> Finding:
    waited_s = 0.0 if cancel.requested_at is None else now - cancel.requested_at
    evidence = figures(requested_at=cancel.requested_at, waited_s=waited_s, order=cancel.order, by=cancel.by)
    if cancel.order:
        asked = (
            f"{cancel.by} {'ordered the run to stop' if cancel.order == 'stop' else 'sent the run a note'}"
        )
        if row == "unacknowledged":
            advice = "The order has lapsed. Reach the run by other means."
            reason = f"{asked} {format_duration(waited_s)} ago, and it was not taken up"
            return Finding(reason, advice, evidence, rests_on_absence=True)
        return Finding(asked + ", which is done" * (row == "acknowledged"), NOTHING_TO_DO, evidence)
    match row:
        case "unacknowledged":
            return Finding(
                f"it was told to stop {format_duration(waited_s)} ago and has not answered",
                "Assume that it is still running and writing. Stop it by other means.",
                evidence,
                rests_on_absence=True,
            )
        case "acknowledged":
            return Finding("it has stopped", NOTHING_TO_DO, evidence)
    return Finding("it was told to stop", NOTHING_TO_DO, evidence)

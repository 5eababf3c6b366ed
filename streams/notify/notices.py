"""What one receiver should be told when a verdict changes. No clock and no I/O."""

import hashlib
from typing import Literal, NamedTuple

from msgspec import Struct

from runvitals.tables.checks import CHECKS
from runvitals.verdicts import SEVERITY_RANK, VerdictChange

Status = Literal[
    "firing", "once", "recovered", "covered", "ended", "changed", "resolved", "expired", "muted", "test"
]

# A late receipt can still overturn a final verdict, and that is worth hearing.
_VERIFIED = {"verified_complete", "verified_applied"}
_UNPROVEN = {"pending", "accepted", "verifying"}


class Notice(Struct):
    """One piece of news. `closes` is the alert that it ends or replaces."""

    status: Status
    change: VerdictChange
    closes: VerdictChange | None = None
    queued_at: float = 0

    @property
    def id(self) -> str:
        closed = self.closes.id if self.closes else ""
        return hashlib.sha256(f"{self.status}/{self.change.id}/{closed}".encode()).hexdigest()[:24]

    @property
    def opens(self) -> bool:
        return self.status in ("firing", "once", "test")

    @property
    def alert(self) -> VerdictChange:
        """The trouble that the notice is about."""
        return self.change if self.opens or self.closes is None else self.closes


class Message(NamedTuple):
    """Notices sent as one request. Its id stays the same through retries and restarts."""

    id: str
    notices: list[Notice]
    is_full: bool = False


class AlertState(Struct):
    """One check of a run or a group, as one receiver knows it. `held` is trouble it has yet to hear of."""

    told: VerdictChange | None = None
    held: VerdictChange | None = None
    wait_until: float = 0
    """Until then an outage may yet come to explain `held`."""
    muted: bool = False
    """`told` is under a mute, or was until a moment ago."""

    @property
    def firing(self) -> VerdictChange | None:
        return self.told if self.told and stays_firing(self.told) else None


def is_trouble(change: VerdictChange) -> bool:
    return SEVERITY_RANK[change.severity] >= SEVERITY_RANK["warning"]


def stays_firing(change: VerdictChange) -> bool:
    """Below warning no `expired` record is promised, so nothing would be sure to close the alert."""
    final = CHECKS[change.check].final if change.check in CHECKS else ()
    return is_trouble(change) and change.to not in (*final, "test")


def announce(standing: AlertState, change: VerdictChange) -> tuple[AlertState, Notice]:
    """The receiver is to hear of this verdict now."""
    notice = Notice("firing" if stays_firing(change) else "once", change, standing.firing)
    return AlertState(told=change if is_trouble(change) else None), notice


def close(standing: AlertState, change: VerdictChange) -> tuple[AlertState, Notice | None]:
    """This verdict is not for the receiver, so whatever it was told before is over."""
    told, held = standing.told, standing.held
    # A run that starts again has still failed, so a `once` that is waiting keeps its turn.
    is_owed = held and not stays_firing(held) and change.to not in ("resolved", *_VERIFIED)
    after = AlertState(held=held, wait_until=standing.wait_until) if is_owed else AlertState()
    if told and (standing.firing or change.to in _VERIFIED):
        return after, Notice(_ending(told, change), change, told)
    return after, None


def _ending(told: VerdictChange, change: VerdictChange) -> Status:
    cleared_by = change.evidence.get("cleared_by")
    if change.to == "expired":
        return "expired"
    if change.to == "resolved":
        return "resolved"
    if is_trouble(change) or change.to == told.to or change.to in _UNPROVEN:
        return "changed"
    if change.to == "ended" or (change.check, change.to) == ("stop", "uncertain"):
        return "ended"
    if cleared_by == "lease" or (told.to == "stuck_loop" and cleared_by not in ("progress", "results")):
        return "covered"
    return "recovered"

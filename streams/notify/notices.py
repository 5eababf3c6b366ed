"""The notifier's records: what a receiver knows of an alert, and the news that it is sent."""

import hashlib
from typing import Literal, NamedTuple

from msgspec import Struct

from runvitals.tables.checks import CHECKS
from runvitals.verdicts import Incident, VerdictChange, needs_a_person

Status = Literal[
    "firing", "once", "recovered", "covered", "ended", "changed", "resolved", "expired", "muted", "test"
]
EXPLAINING = {"outage": "tool", "respawning": "chain", "circling": "chain"}
"""The incidents that stand in for their runs' alarms, each with its check."""


class AlertKey(NamedTuple):
    """What a verdict is about. An incident has no run, and its group is the subject."""

    run_id: str
    check: str
    subject: str

    @classmethod
    def of(cls, change: VerdictChange) -> "AlertKey":
        if isinstance(change, Incident):
            return cls("", change.check, change.group)
        return cls(change.run_id, change.check, change.subject or "")


class Alert(Struct):
    """One check of a run or a group, as one receiver knows it. `held` is trouble it has yet to hear of."""

    told: VerdictChange | None = None
    held: VerdictChange | None = None
    late_s: float = 0
    """How late the events behind `held` came."""
    wait_until: float = 0
    """Until then an outage may yet come to explain `held`."""
    muted: bool = False
    """`told` is under a mute, or was until a moment ago."""

    @property
    def firing(self) -> VerdictChange | None:
        return self.told if self.told and stays_firing(self.told) else None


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
    def trouble(self) -> VerdictChange:
        """What the notice is about."""
        return self.change if self.opens or self.closes is None else self.closes


class Message(NamedTuple):
    """Notices sent as one request. Its id stays the same through retries and restarts."""

    id: str
    notices: list[Notice]
    is_full: bool = False


def stays_firing(change: VerdictChange) -> bool:
    """Below warning no `expired` record is promised, so nothing would be sure to close the alert."""
    final = CHECKS[change.check].final if change.check in CHECKS else ()
    return needs_a_person(change.severity) and change.to not in (*final, "test")


def evidence_text(change: VerdictChange, name: str) -> str | None:
    value = change.evidence.get(name)
    return value if isinstance(value, str) else None

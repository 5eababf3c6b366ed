"""What the list of runs knows of one run. It is built from verdict changes alone."""

from typing import Any, Literal, get_args

import msgspec

from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.tables.checks import CHECKS, Check
from runvitals.times import format_time
from runvitals.verdicts import SEVERITY_RANK, Severity

Group = Literal["critical", "warning", "muted", "running", "ended"]
GROUPS: tuple[Group, ...] = get_args(Group)

Term = tuple[str, str]
"""A filter's name, and a value under which it finds a run."""


class CurrentVerdict(msgspec.Struct, gc=False):
    """The current verdict of one check."""

    position: int
    observed_at: float
    check: str
    subject: str | None
    verdict: str
    severity: Severity
    at: str
    reason: str
    next_action: str

    @property
    def needs_attention(self) -> bool:
        return SEVERITY_RANK[self.severity] >= SEVERITY_RANK["warning"]

    def describe(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__struct_fields__[2:]}


class RunSummary(msgspec.Struct, eq=False, gc=False):
    run_id: str
    agent: str | None = None
    task_class: str | None = None
    parent_run_id: str | None = None
    labels: dict[str, str] = {}
    standing: list[CurrentVerdict] = []
    """Worst first. Effects and cancellations, of which there may be thousands, only at warning or above."""
    ended: bool = True
    """Until `loop` says otherwise: a run first seen in mid-life is one that had ended and left the list."""
    changed_at: float = 0

    def apply(self, stored: StoredVerdict) -> None:
        change = stored.change
        if change.seq == 1 or "run_closed" in change.evidence:  # a forgotten id is back, or its fold failed
            self.standing = []
        self.agent, self.task_class = change.agent, change.task_class
        self.parent_run_id, self.labels = change.parent_run_id, change.labels
        self.changed_at = stored.observed_at
        if change.check == "loop" and change.to != "resolved":
            self.ended = change.to == "ended"
        if change.to == "expired" and change.subject is None:
            self.ended = True
        kept = [old for old in self.standing if (old.check, old.subject) != (change.check, change.subject)]
        new = standing_of(stored)
        if new.subject is None or new.needs_attention:
            kept.append(new)
        self.standing = sorted(kept, key=_worst_first)

    @property
    def needs_attention(self) -> bool:
        return bool(self.standing) and self.standing[0].needs_attention

    @property
    def may_be_forgotten(self) -> bool:
        """An open verdict is closed by a last record, and a lease may outlast any retention."""
        return not self.needs_attention and all(one.verdict != "waiting" for one in self.standing)

    @property
    def since(self) -> float:
        """When its worst verdict arrived or, for a run in no trouble, its latest."""
        return self.standing[0].observed_at if self.needs_attention else self.changed_at

    def group(self, *, muted: bool) -> Group:
        if not self.needs_attention:
            return "ended" if self.ended else "running"
        if muted:
            return "muted"
        return "critical" if self.standing[0].severity == "critical" else "warning"

    def terms(self) -> set[Term]:
        named = {"agent": self.agent, "task_class": self.task_class, "parent": self.parent_run_id}
        return {
            *((name, value) for name, value in named.items() if value),
            *(("label", f"{key}={value}") for key, value in self.labels.items()),
            *(("verdict", standing.verdict) for standing in self.standing),
        }

    def searchable_text(self) -> str:
        words = [self.run_id, *(value for _, value in self.terms())]
        words += (f"{one.subject or ''} {one.reason}" for one in self.standing if one.needs_attention)
        return "\n".join(words).casefold()

    def describe(self, max_verdicts: int) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            "agent": self.agent,
            "task_class": self.task_class,
            "parent_run_id": self.parent_run_id,
            "labels": self.labels,
            "severity": self.standing[0].severity if self.standing else "ok",
            "ended": self.ended,
            "since": format_time(self.since),
            "open_verdicts": sum(standing.needs_attention for standing in self.standing),
            "verdicts": [standing.describe() for standing in self.standing[:max_verdicts]],
        }


def standing_of(stored: StoredVerdict) -> CurrentVerdict:
    change = stored.change
    return CurrentVerdict(
        stored.position,
        stored.observed_at,
        change.check,
        change.subject,
        change.to,
        change.severity,
        change.at,
        change.reason,
        change.next_action,
    )


def _worst_first(standing: CurrentVerdict) -> tuple[int, int, int]:
    rank = CHECKS.get(standing.check, Check({})).rank
    return -SEVERITY_RANK[standing.severity], rank, -standing.position

"""What the list of runs knows of one run: its verdicts, its latest start, and the tools that it called."""

from typing import Any, Literal, get_args

import msgspec

from runvitals.events import RunStarted
from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.streams.trends.ledger import ANY, alarm_terms
from runvitals.tables.checks import CHECKS, Check
from runvitals.times import format_time
from runvitals.verdicts import SEVERITY_RANK, Severity, VerdictChange

Group = Literal["critical", "warning", "muted", "running", "ended"]
GROUPS: tuple[Group, ...] = get_args(Group)

Term = tuple[str, str]
"""A filter's name, and a value under which it finds a run."""

_IDENTITY_FIELDS = ("agent", "task_class", "parent_run_id", "trace_id", "labels")
# A start comes this long, at most, before the first verdict of the life that it belongs to.
_JUDGING_DELAY_S = 60
_REMEMBERED_ALARMS = 500
_UNKNOWN_CHECK = Check({})


class CurrentVerdict(msgspec.Struct, gc=False):
    """The current verdict of one check."""

    position: int
    observed_at: float
    alarm: VerdictChange | None
    """The whole record, at warning or above."""
    check: str
    subject: str | None
    verdict: str
    severity: Severity
    at: str
    reason: str
    next_action: str

    @property
    def needs_attention(self) -> bool:
        return self.alarm is not None

    def describe(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__struct_fields__[3:]}


class RunSummary(msgspec.Struct, eq=False, gc=False):
    run_id: str
    agent: str | None = None
    task_class: str | None = None
    parent_run_id: str | None = None
    trace_id: str | None = None
    chain_id: str | None = None
    labels: dict[str, str] = {}
    tools: tuple[str, ...] = ()
    standing: list[CurrentVerdict] = []
    """Worst first. Effects and cancellations, of which there may be thousands, only at warning or above."""
    raised: dict[Term, tuple[float, ...]] = {}
    """When its alarms were raised, by their verdicts and by the tools that they name."""
    ended: bool = True
    """Until `loop` says otherwise: a run first seen in mid-life is one that had ended and left the list."""
    first_at: float = 0
    changed_at: float = 0
    started_at: float = 0
    """Starts that were observed before this are out of date."""
    has_start: bool = False
    group: Group = "ended"
    """Kept by the index, which knows the mutes."""

    def apply(self, stored: StoredVerdict) -> None:
        change, at = stored.change, stored.observed_at
        if change.seq == 1 and self.standing:  # a forgotten run id has returned
            self.standing, self.has_start = [], False
            self.started_at = max(self.started_at, at - _JUDGING_DELAY_S)
        if is_closed := bool(change.evidence.get("run_closed")):
            self.standing = []
        for name in _IDENTITY_FIELDS:
            # A later start changes no verdict, so it knows better than the last of them.
            if not (self.has_start and getattr(self, name)):
                setattr(self, name, getattr(change, name))
        self.first_at, self.changed_at = self.first_at or at, at
        if change.check == "loop" and change.to != "resolved":
            self.ended = change.to == "ended"
        if is_closed or (change.to == "expired" and change.subject is None):
            self.ended = True
        kept = [old for old in self.standing if (old.check, old.subject) != (change.check, change.subject)]
        new = standing_of(stored)
        for term in alarm_terms(change):
            self.raised[term] = (*self.raised.get(term, ()), at)[-_REMEMBERED_ALARMS:]
        if new.subject is None or new.needs_attention:
            kept.append(new)
        self.standing = sorted(kept, key=_worst_first)

    def is_changed_by(self, start: RunStarted) -> bool:
        given = ((name, getattr(start, name)) for name in (*_IDENTITY_FIELDS, "chain_id"))
        return any(value not in (None, getattr(self, name)) for name, value in given)

    def take_identity(self, start: RunStarted) -> None:
        for name in (*_IDENTITY_FIELDS, "chain_id"):
            if (value := getattr(start, name)) is not None:
                setattr(self, name, value)

    @property
    def alarms(self) -> list[VerdictChange]:
        return [one.alarm for one in self.standing if one.alarm]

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

    def falls_in(self, since: float, until: float, terms: tuple[Term, ...]) -> bool:
        """Whether it raised the alarms among `terms` in that time or, given none, ran or changed in it."""
        if raised := [self.raised[term] for term in terms if term in self.raised]:
            return all(any(since <= at <= until for at in times) for times in raised)
        return self.first_at <= until and (self.changed_at >= since or not self.ended)

    def terms(self) -> set[Term]:
        named = {
            "agent": self.agent,
            "task_class": self.task_class,
            "parent": self.parent_run_id,
            "chain": self.chain_id or self.trace_id or self.parent_run_id,
        }
        blamed = (value for name, value in self.raised if name == "blamed")
        return {
            *((name, value) for name, value in named.items() if value),
            *(("label", f"{key}={value}") for key, value in self.labels.items()),
            *(("verdict", standing.verdict) for standing in self.standing),
            *self.raised,
            *(("tool", tool) for tool in (*self.tools, *blamed)),
        }

    def searchable_text(self, terms: set[Term]) -> str:
        words = [self.run_id, *(value for _, value in terms)]
        words += (f"{alarm.subject or ''} {alarm.reason}" for alarm in self.alarms)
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
            "open_verdicts": len(self.alarms),
            "verdicts": [standing.describe() for standing in self.standing[:max_verdicts]],
            "first_at": format_time(self.first_at or self.changed_at),
            "had": [value for name, value in self.raised if name == "had" and value != ANY],
        }


def is_alarm(change: VerdictChange) -> bool:
    return SEVERITY_RANK[change.severity] >= SEVERITY_RANK["warning"]


def standing_of(stored: StoredVerdict) -> CurrentVerdict:
    change = stored.change
    return CurrentVerdict(
        stored.position,
        stored.observed_at,
        change if is_alarm(change) else None,
        change.check,
        change.subject,
        change.to,
        change.severity,
        change.at,
        change.reason,
        change.next_action,
    )


def _worst_first(standing: CurrentVerdict) -> tuple[int, int, int]:
    rank = CHECKS.get(standing.check, _UNKNOWN_CHECK).rank
    return -SEVERITY_RANK[standing.severity], rank, -standing.position

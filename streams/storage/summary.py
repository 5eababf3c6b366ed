"""One row of the table of runs: where a run's checks stand, who it is and has been, and what it called."""

from operator import itemgetter
from typing import Any, Literal, get_args

from msgspec import Struct

from runvitals.events import RunStarted
from runvitals.streams.storage.store import StoredVerdict
from runvitals.streams.storage.terms import LOOP, Term, identity_terms
from runvitals.tables.checks import CHECKS
from runvitals.times import parse_time
from runvitals.verdicts import RECOVERED_BY, SEVERITY_RANK, Severity, VerdictChange, needs_a_person

Group = Literal["critical", "warning", "muted", "running", "ended"]
GROUPS: tuple[Group, ...] = get_args(Group)

MAX_TOOLS = 64
MAX_STINTS = 64
MAX_FINDINGS = 256
_CHECK_RANKS = {name: check.rank for name, check in CHECKS.items()}


class CurrentVerdict(Struct, array_like=True, gc=False):
    """Of one check. Its record is at `position` in the log."""

    position: int
    observed_at: float
    check: str
    subject: str | None
    verdict: str
    severity: Severity
    alarm: int | None = None
    """Its row among the alarms. Only an alarm has this, and the fields below."""
    reason: str = ""
    tool: Any = None
    mute: dict[str, Any] | None = None


class Stint(Struct, array_like=True, gc=False):
    """When a run went by one agent and one set of labels. A handoff or a rerun may begin another."""

    agent: str | None
    labels: dict[str, str]
    first_at: float
    last_at: float

    @property
    def terms(self) -> list[Term]:
        return identity_terms(self.agent, self.labels)

    def is_named_as(self, other: "Stint") -> bool:
        return self.agent == other.agent and self.labels == other.labels

    def is_part_of(self, other: "Stint") -> bool:
        return self.agent in (None, other.agent) and self.labels.items() <= other.labels.items()


class RunSummary(Struct, array_like=True, gc=False):
    """Fields are stored by position: add new ones last, with a default."""

    number: int
    run_id: str
    first_at: float | None = None
    """Of its first verdict. Until then it is not listed."""
    changed_at: float = 0
    seq: int = 0
    ended: bool = True
    """Until `loop` says otherwise: a run first seen in mid-life is one that had ended and left the list."""
    group: Group = "ended"
    mute: dict[str, Any] | None = None
    """Its own, or else one of those that between them cover all its alarms."""
    stints: list[Stint] = []
    """The present one last."""
    started_at: float = -1
    """Of its latest start, by its own clock."""
    life_from: int = 0
    """The position of the verdict with which it last began."""
    task_class: str | None = None
    parent_run_id: str | None = None
    trace_id: str | None = None
    chain_id: str | None = None
    tools: list[str] = []
    standing: list[CurrentVerdict] = []
    """Worst first. Effects and cancellations, of which there may be thousands, only at warning or above."""
    findings: list[Term] = []
    """The terms of the alarms that it has had."""
    loop_verdict: str = ""
    loop: int | None = None
    """The alarm that began a loop which may still go on: a lease or a resolution only covers one."""
    unjudged: int | None = None
    """How many of its calls could not be judged. None until a record has told of one."""
    not_judged: bool = False

    @property
    def identity(self) -> Stint:
        return self.stints[-1] if self.stints else Stint(None, {}, 0, 0)

    @property
    def alarms(self) -> list[CurrentVerdict]:
        return [one for one in self.standing if one.alarm]

    @property
    def needs_its_state(self) -> bool:
        """No record tells what a loop goes on to cost, or when most calls come to be unjudged."""
        return self.loop is not None or self.unjudged is not None

    @property
    def since(self) -> float:
        """When its worst verdict arrived or, for a run in no trouble, its latest."""
        return alarms[0].observed_at if (alarms := self.alarms) else self.changed_at

    def note_start(self, start: RunStarted, at: float) -> list[Term] | None:
        """Returns as `_go_by` does. A later start may change no verdict, so the verdicts would not tell."""
        self.started_at, present = start.ts, self.identity
        self._take_names(start)
        self.chain_id = start.chain_id or self.chain_id
        labels = present.labels if start.labels is None else start.labels
        return self._go_by(Stint(start.agent or present.agent, labels, at, at))

    def note_identity(self, change: VerdictChange, at: float) -> list[Term] | None:
        """Returns as `_go_by` does. With a broker, a later start may have been copied before this record."""
        if has_returned := change.seq == 1 and self.seq > 0:  # the fold had forgotten it
            self.task_class = self.parent_run_id = self.trace_id = None
        self._take_names(change)
        present = self.identity
        if self.stints and present.agent == change.agent and present.labels == change.labels:
            if not present.first_at <= at <= present.last_at:
                present.first_at, present.last_at = min(present.first_at, at), max(present.last_at, at)
        elif has_returned or parse_time(change.at) > self.started_at:
            return self._go_by(Stint(change.agent, change.labels, at, at))
        else:
            self.stints.insert(-1, self._widened(Stint(change.agent, change.labels, at, at)))
        return None

    def _take_names(self, source: RunStarted | VerdictChange) -> None:
        self.task_class = source.task_class or self.task_class
        self.parent_run_id = source.parent_run_id or self.parent_run_id
        self.trace_id = source.trace_id or self.trace_id

    def _go_by(self, stint: Stint) -> list[Term] | None:
        """If this only fills in what a live run lacked, as a root span does, returns its old terms."""
        if not self.stints:
            self.stints.append(stint)
            return None
        lacking, present = None, self.stints[-1]
        if not self.ended:
            present.last_at = max(present.last_at, stint.last_at)
            if present.is_part_of(stint) and not present.is_named_as(stint):
                lacking, present.agent, present.labels = present.terms, stint.agent, stint.labels
        self.stints.append(self._widened(stint))
        return lacking

    def _widened(self, stint: Stint) -> Stint:
        """Over an earlier stint under the same name, or the oldest of too many, which it takes out."""
        same = filter(stint.is_named_as, reversed(self.stints))
        if old := next(same, self.stints[0] if len(self.stints) >= MAX_STINTS else None):
            self.stints.remove(old)
            stint.first_at, stint.last_at = min(old.first_at, stint.first_at), max(old.last_at, stint.last_at)
        return stint

    def note_verdict(self, stored: StoredVerdict) -> tuple[list[int], bool]:
        """Returns the alarms that it ends, and whether it raises one."""
        change, at = stored.change, stored.observed_at
        is_closed = "run_closed" in change.evidence
        if change.seq == 1 or is_closed:
            over, self.standing, self.loop = self.standing, [], None
        else:
            over = [
                old for old in self.standing if old.check == change.check and old.subject == change.subject
            ]
            for old in over:
                self.standing.remove(old)
        new = CurrentVerdict(stored.position, at, change.check, change.subject, change.to, change.severity)
        if needs_a_person(change.severity):
            is_said_again = over and change.evidence.get("on_time")  # as its run is no longer late
            new.alarm = (is_said_again and over.pop().alarm) or stored.position
            new.reason, new.tool = change.reason, change.evidence.get("tool")
        if change.subject is None or new.alarm:
            self.standing.append(new)
        self.first_at = at if self.first_at is None else self.first_at
        self.seq, self.changed_at = change.seq, max(self.changed_at, at)
        if change.to == "expired" and change.subject is None:
            self.ended = True
        elif change.check == "loop" and change.to != "resolved":
            self.life_from = stored.position if self.ended else self.life_from
            self.ended = change.to == "ended"
        return [old.alarm for old in over if old.alarm] if over else [], new.alarm == stored.position

    def follow_loop(self, stored: StoredVerdict) -> int | None:
        """Given a record of `loop`, returns the alarm that holds the cost of the loop it tells of, if any."""
        change, was_ended = stored.change, self.loop_verdict == "ended"
        self.loop_verdict = change.to
        if was_ended and change.evidence.get("rule") != "restart":
            self.loop = None
        if self.loop is None and change.to == LOOP and needs_a_person(change.severity):
            self.loop = stored.position
        loop = self.loop
        if change.to == "working" or change.evidence.get("cleared_by") in RECOVERED_BY:
            self.loop = None
        return loop

    def terms(self) -> list[Term]:
        terms = self.identity.terms + self.findings
        if self.task_class:
            terms.append(("task_class", self.task_class))
        if self.not_judged:
            terms.append(("verdict", "not_judged"))
        for one in self.standing:
            terms.append(("verdict", one.verdict))
        for tool in self.tools:
            terms.append(("tool", tool))
        for name, tool in self.findings:
            if name == "blamed":
                terms.append(("tool", tool))
        return list(dict.fromkeys(terms))

    @property
    def chain(self) -> str | None:
        return self.chain_id or self.trace_id or self.parent_run_id

    def words(self, terms: list[Term], alarms: list[CurrentVerdict]) -> str:
        """What a search looks in."""
        words = [self.run_id, *map(itemgetter(1), terms), *filter(None, (self.parent_run_id, self.chain))]
        for alarm in alarms:
            words.append(
                f"{'muted ' if alarm.mute else ''}{alarm.severity} {alarm.subject or ''} {alarm.reason}"
            )
        return "\n".join(words).casefold()


def worst_first(one: CurrentVerdict) -> tuple[int, int, int]:
    return -SEVERITY_RANK[one.severity], _CHECK_RANKS.get(one.check, len(CHECKS)), -one.position

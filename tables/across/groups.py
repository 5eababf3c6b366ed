"""The second fold: a group's state and one signal in; the new state, incidents and next due time out."""

from collections.abc import Callable
from math import inf
from typing import Any

from msgspec import Struct, field, msgpack
from xxhash import xxh3_64_hexdigest

from runvitals.tables.across.chain import ChainWatch
from runvitals.tables.across.children import ChildrenWatch
from runvitals.tables.across.operation import OperationWatch
from runvitals.tables.across.schedule import ScheduleWatch
from runvitals.tables.across.signals import NO_RUN, ChildChanged, ParentChanged, Resolved, RunName, Signal
from runvitals.tables.across.tool import ToolWatch
from runvitals.tables.across.watch import GroupWatch
from runvitals.tables.checks import GROUP_CHECKS, NOTHING_TO_DO, UNWATCHED, Finding, figures
from runvitals.tables.clock import Clock
from runvitals.tables.codec import Codec
from runvitals.tables.compact import plain_stores
from runvitals.tables.keyed import CAUSES
from runvitals.tables.policy import DEFAULT_POLICY, Policy, Rules
from runvitals.times import format_duration, format_time
from runvitals.verdicts import Incident, IncidentUpdate, Member, Severity, VerdictChange

GROUP_VERSION = 2

AnyWatch = ToolWatch | ChildrenWatch | ChainWatch | OperationWatch | ScheduleWatch
_WATCHES: dict[str, type[AnyWatch]] = {
    "tool": ToolWatch,
    "children": ChildrenWatch,
    "chain": ChainWatch,
    "operation": OperationWatch,
    "schedule": ScheduleWatch,
}


@plain_stores
class Group(Struct, array_like=True, gc=False):
    """Fields are stored by position: add new ones last, with a default."""

    check: str
    name: str
    opened_at: float
    watch: AnyWatch
    policy: Policy
    ruled_by: RunName = NO_RUN
    """The run whose section of the policy applies."""
    clock: Clock = field(default_factory=Clock)
    heard_at: float = 0.0
    row: str | None = None
    """The trouble that holds. Under a resolution, subscribers were told that it is over."""
    verdict: str | None = None
    evidence: dict[str, Any] | None = None
    seq: int = 0
    told_at: float = -inf
    due_at: float = inf
    opened_by: str = ""
    """The id of the record that opened the latest incident."""
    updates: int = 0

    @property
    def rules(self) -> Rules:
        return self.policy.rules_for(self.ruled_by.task_class, self.ruled_by.agent)

    @property
    def is_open(self) -> bool:
        return self.row is not None and self.verdict == self.row


class GroupFold(Codec[Group]):
    """Signals must come in order."""

    def __init__(self, on_update: Callable[[IncidentUpdate], None]) -> None:
        super().__init__(Group, GROUP_VERSION, "a group's state")
        self._on_update = on_update

    def apply(
        self, group: Group | None, signal: Signal, at: float, changes: list[VerdictChange]
    ) -> Group | None:
        if group is not None and group.due_at < at:
            group = self.tick(group, at, changes)
        if group is None:
            if type(signal) is Resolved or (type(signal) is ParentChanged and signal.stopped_by is None):
                return None  # it could only end something
            group = Group(signal.check, signal.group, at, _WATCHES[signal.check](), DEFAULT_POLICY)
        group.clock.arrive(at, at)
        if signal.policy is not None:
            group.heard_at = at
            if not group.is_open:
                group.policy, group.ruled_by = signal.policy, signal.run
        watch: GroupWatch = group.watch
        joined = None
        if type(signal) is not Resolved:
            joined = watch.note(signal, group.rules)
        elif group.is_open:
            said = figures(by=signal.by, note=signal.note, feedback=signal.feedback)
            _end(group, "resolved", "ok", f"{signal.by} has dealt with {group.row}", said, at, changes)
            group.watch.resolve(group.clock, group.rules)
        dated = at - signal.noticed_after_s if type(signal) is ChildChanged else at
        return self._judge(group, dated, joined or [], changes)

    def tick(self, group: Group, now: float, changes: list[VerdictChange]) -> Group | None:
        while group.due_at < now:
            group.clock.fire()
            if self._judge(group, group.clock.now, [], changes) is None:
                return None
        return group

    finish = tick

    def close(self, key: str, group: Group | None, cause: str, at: float) -> list[VerdictChange]:
        if group is None:
            check, _, name = key.partition(":")
            group = Group(check, name, at, _WATCHES[check](), DEFAULT_POLICY, seq=-1)
        elif not group.is_open:
            return []
        changes: list[VerdictChange] = []
        _end(group, "expired", "info", f"closed, as {CAUSES[cause]}", {"group_closed": cause}, at, changes)
        return changes

    def _judge(
        self, group: Group, dated: float, joined: list[str], changes: list[VerdictChange]
    ) -> Group | None:
        """Writes what has changed, and sets the timer. Returns None if nothing is left to watch."""
        watch, clock, rules = group.watch, group.clock, group.rules
        clock.wake_at = inf
        if type(watch) is ScheduleWatch and watch.schedule is None:
            return _expire(group, "the policy no longer has this schedule", {}, changes)
        if (row := watch.row(clock, rules)) is not None:
            self._follow_trouble(group, row, dated, joined, changes)
        elif group.is_open:
            reason, latest = watch.explain_clearing(group.name, rules)
            _end(group, "cleared", _severity(group, "cleared"), reason, latest, dated, changes)
        elif group.row is not None:
            self._update(group, Finding("it is over", NOTHING_TO_DO, {}), [], dated, is_over=True)
        group.row = row
        until = watch.needed_until(group.heard_at, rules)
        if row is not None and until < inf:
            until = group.heard_at + rules.retain_s
        elif group.seq:
            until = max(until, group.told_at + rules.retain_stopped_s)  # a relapse carries on the count
        if clock.passed(until):
            reason = (
                f"forgotten {format_duration(rules.retain_s)} after it last heard of a run" if row else ""
            )
            return _expire(group, reason, figures(retain_s=rules.retain_s) if row else {}, changes)
        group.due_at = clock.wake_at
        return group

    def _follow_trouble(
        self, group: Group, row: str, dated: float, joined: list[str], changes: list[VerdictChange]
    ) -> None:
        """A record if it is news, and an update if it has grown."""
        watch, opens = group.watch, row != group.row and not group.is_open
        joined = watch.gains(joined, opens)
        if row == group.row and not joined:
            return
        is_news = row != group.row or watch.each_member_is_news
        finding = watch.explain(group.name, row, group.rules)
        if is_news:
            _write(group, row, _severity(group, row), finding, dated, changes)
        elif group.is_open:
            group.evidence = finding.evidence
        if opens:
            group.opened_by = changes[-1].id
        self._update(group, finding, joined, dated)

    def _update(
        self, group: Group, finding: Finding, joined: list[str], dated: float, is_over: bool = False
    ) -> None:
        known = group.watch.names if isinstance(group.watch, ToolWatch) else {}
        runs = [known[run_id] for run_id in joined if run_id in known]
        group.updates += 1
        update = IncidentUpdate(
            incident=group.opened_by,
            check=group.check,
            group=group.name,
            number=group.updates,
            at=format_time(max(dated, group.told_at)),
            reason=finding.reason,
            evidence=finding.evidence,
            run_ids=joined,
            root=group.watch.root_run(group.name),
            names=[
                Member(one.run_id, one.agent, one.task_class, one.trace_id, one.labels or {}) for one in runs
            ],
            is_over=is_over,
        )
        self._on_update(update)


def _severity(group: Group, row: str) -> Severity:
    return group.rules.severity.get(group.check, {}).get(row) or GROUP_CHECKS[group.check].rows[row]


def _expire(group: Group, reason: str, said: dict[str, Any], changes: list[VerdictChange]) -> Group | None:
    if group.is_open:
        _end(group, "expired", "info", f"{reason}, while still {group.row}", said, group.clock.now, changes)
    return None


def _end(
    group: Group,
    verdict: str,
    severity: Severity,
    reason: str,
    latest: dict[str, Any],
    at: float,
    changes: list[VerdictChange],
) -> None:
    evidence = (group.evidence or {"runs": 0, "run_ids": []}) | latest
    finding = Finding(reason, UNWATCHED if verdict == "expired" else NOTHING_TO_DO, evidence)
    _write(group, verdict, severity, finding, at, changes)
    group.evidence = None


def _write(
    group: Group, verdict: str, severity: Severity, finding: Finding, at: float, changes: list[VerdictChange]
) -> None:
    run = group.watch.run
    group.seq += 1
    group.told_at = max(at, group.told_at)
    incident = Incident(
        id="",
        run_id=run.run_id,
        seq=group.seq,
        at=format_time(group.told_at),
        check=group.check,
        subject=None,
        previous=group.verdict,
        to=verdict,
        severity=severity,
        run_severity=severity,
        agent=run.agent,
        task_class=run.task_class,
        parent_run_id=run.parent_run_id,
        trace_id=run.trace_id,
        labels=dict(run.labels or ()),
        reason=finding.reason,
        next_action=finding.next_action,
        evidence=finding.evidence,
        policy=group.policy.id,
        group=group.name,
    )
    incident.id = xxh3_64_hexdigest(msgpack.encode((incident, round(group.opened_at * 1000))))
    group.verdict, group.evidence = verdict, finding.evidence
    changes.append(incident)

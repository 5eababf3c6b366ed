"""Runs the checks over a run, ends verdicts that no row would end, and writes the records."""

from collections.abc import Iterator
from importlib import import_module
from math import inf
from operator import attrgetter
from types import ModuleType
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from runvitals.events import Resolution
from runvitals.tables.checks import (
    NOTHING_TO_DO,
    RUN_CHECKS,
    UNWATCHED,
    Finding,
    Status,
    figures,
    loop,
)
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import MAX_SUBJECTS, SETTLED, Ledger, Run
from runvitals.times import format_duration, format_time
from runvitals.verdicts import SEVERITY_RANK, Severity, VerdictChange, needs_a_person

_JUDGES = [
    (name, import_module(f"runvitals.tables.checks.{name}"), attrgetter(check.ledger or name))
    for name, check in RUN_CHECKS.items()
]
_OF_SUBJECTS = [one for one in _JUDGES if RUN_CHECKS[one[0]].ledger]
_OF_THE_RUN = [one for one in _JUDGES if one not in _OF_SUBJECTS]
_RECORD_ORDER = {name: place for place, name in enumerate(RUN_CHECKS)}
_EXPIRED: tuple[str, Severity] = "expired", "info"
_pack = msgpack.Encoder().encode
_FIELDS: dict[str, Any] = dict.fromkeys(VerdictChange.__struct_fields__, "") | {"v": 1}
_BLANK = VerdictChange(**_FIELDS)
"""Filled in by halves, since Python passes more than 15 keywords through a dict."""


class PendingChange(Struct, frozen=True, gc=False):
    """A change that is made but not yet written, as `run_severity` waits for the other checks."""

    check: str
    subject: str | None
    previous: str | None
    verdict: str
    severity: Severity
    finding: Finding


def judge(run: Run, rules: Rules) -> list[PendingChange]:
    """Returns what changed, and leaves the next timer in the run's clock."""
    task, clock = run.task, run.clock
    pending: list[PendingChange] = []
    clock.wake_at = inf
    if task.leases.next_expiry is not None and clock.passed(task.leases.next_expiry):
        task.leases.lapse(clock)
        task.follow_leases(clock.now)
    # Subjects come first, because a newly verified effect is evidence for the other checks.
    for name, check, ledger_of in _OF_SUBJECTS:
        if (ledger := ledger_of(run)).timers:
            _judge_ledger(run, name, check, ledger, pending)
    for name, check, status_of in _OF_THE_RUN:
        if (row := check.row(run, rules)) is None:
            continue
        status = status_of(run)
        if row != (earlier := status.row) and (to := _news(run, name, status, row)):
            finding = check.explain(run, row)
            if status.verdict == "resolved" and (earlier or "").startswith("stuck_loop"):
                finding.evidence.update(loop.cost_figures(task))  # it went on, with no record
            pending.append(_change_to(run, name, None, status, to, finding))
    if len(pending) > 1:
        pending.sort(key=lambda made: _RECORD_ORDER[made.check])
    return pending


def explain(run: Run, name: str, subject: str | None, row: str) -> Finding:
    """Where one check stands, with the present figures."""
    _, check, of_run = _JUDGES[_RECORD_ORDER[name]]
    asked = (run, row) if subject is None else (of_run(run).entries[subject], row, run.clock.now)
    finding: Finding = check.explain(*asked)
    return finding


def repeat_alarms(run: Run, pending: list[PendingChange]) -> list[PendingChange]:
    """Each alarm that stands and is not among `pending`, for those who took it for history."""
    told, again = {(made.check, made.subject) for made in pending}, []
    for name, subject, status in statuses(run):
        if needs_a_person(status.severity) and status.row and status.verdict and (name, subject) not in told:
            finding = explain(run, name, subject, status.row)
            finding.evidence["on_time"] = True
            again.append(_change_to(run, name, subject, status, (status.verdict, status.severity), finding))
    return again


def _judge_ledger(
    run: Run, name: str, check: ModuleType, ledger: Ledger[Any], pending: list[PendingChange]
) -> None:
    clock, timers = run.clock, ledger.timers
    if not clock.passed(min(timers.values())):
        return
    wake_at = clock.wake_at
    due = [subject for subject, at in timers.items() if at < clock.horizon]
    for subject in due:
        entry = ledger.entries[subject]
        clock.wake_at = inf  # so that the rule's questions give this entry's own timer
        row = check.row(entry, clock, run.rules)
        timers[subject] = clock.wake_at
        if clock.wake_at == inf:
            del timers[subject]
        if row == entry.status.row:
            continue
        if row == "verified_applied":
            run.task.note_progress(clock.now, steps_excused=1)
        if to := _news(run, name, entry.status, row):
            pending.append(_change_to(run, name, subject, entry.status, to, explain(run, name, subject, row)))
    if len(ledger.entries) > MAX_SUBJECTS:
        subject, entry = ledger.drop_one(keep=due)
        status = entry.status
        if status.verdict not in SETTLED or needs_a_person(status.severity):
            reason = (
                f"dropped while still {status.verdict}: the run has more than {MAX_SUBJECTS} open {name}s"
            )
            finding = Finding(reason, UNWATCHED, {"dropped": True, "limit": MAX_SUBJECTS})
            pending.append(_change_to(run, name, subject, status, _EXPIRED, finding))
        _forget_severity(run, status)
    clock.wake_at = min(wake_at, min(timers.values(), default=inf))


def resolve(run: Run, event: Resolution) -> list[PendingChange]:
    """With no subject, an `effect` or `cancel` resolution covers all that are at warning or above."""
    pending = []
    for check, subject, status in statuses(run):
        if check != event.check or status.verdict == "resolved":
            continue
        if subject in (None, event.subject) or (not event.subject and needs_a_person(status.severity)):
            said = figures(by=event.by, note=event.note, feedback=event.feedback)
            finding = Finding(f"{event.by} has dealt with {status.verdict}", NOTHING_TO_DO, said)
            pending.append(_change_to(run, check, subject, status, ("resolved", "ok"), finding))
    return pending


def retention_s(run: Run, rules: Rules) -> float:
    if run.task.stop.final is not None and not needs_a_person(run_severity(run)):
        return rules.retain_stopped_s
    return rules.retain_s


def expire(run: Run) -> list[PendingChange]:
    """A last record for each check that subscribers would otherwise keep open for ever."""
    kept_s = retention_s(run, run.rules)
    pending = []
    for check, subject, status in statuses(run):
        if needs_a_person(status.severity):
            reason = f"forgotten {format_duration(kept_s)} after its last event, while still {status.verdict}"
            finding = Finding(reason, UNWATCHED, figures(retain_s=kept_s))
            pending.append(_change_to(run, check, subject, status, _EXPIRED, finding))
    return pending


def close(run: Run, cause: str, words: str) -> list[PendingChange]:
    """As `expire`, but `loop` always comes, and last: on `run_closed` a reader ends all the run's alarms."""
    ended = [one for one in statuses(run) if needs_a_person(one[2].severity) and one[0] != "loop"]
    pending = []
    for check, subject, status in [*ended, ("loop", None, run.loop)]:
        finding = Finding(f"closed, as {words}", UNWATCHED, {"run_closed": cause})
        pending.append(_change_to(run, check, subject, status, _EXPIRED, finding))
    return pending


def statuses(run: Run) -> Iterator[tuple[str, str | None, Status]]:
    """Every check that has begun, with its subject if it has one."""
    for name, check in RUN_CHECKS.items():
        if check.ledger:
            for subject, entry in getattr(run, check.ledger).entries.items():
                yield name, subject, entry.status
        elif getattr(run, name).verdict is not None:
            yield name, None, getattr(run, name)


def _news(run: Run, check: str, status: Status, row: str) -> tuple[str, Severity] | None:
    """Note that `row` holds now. Returns its verdict and severity if subscribers must be told."""
    earlier_row, status.row = status.row or "", row
    verdict = row.partition(":")[0]
    if status.verdict == "resolved" and earlier_row.partition(":")[0] == verdict:
        return None
    severity = run.severity_of(check, row)
    return None if verdict == status.verdict and severity == status.severity else (verdict, severity)


def _change_to(
    run: Run, check: str, subject: str | None, status: Status, to: tuple[str, Severity], finding: Finding
) -> PendingChange:
    previous = status.verdict
    _forget_severity(run, status)
    status.verdict, status.severity = verdict, severity = to
    run.checks_by_severity[SEVERITY_RANK[severity]] += 1
    return PendingChange(check, subject, previous, verdict, severity, finding)


def _forget_severity(run: Run, status: Status) -> None:
    if status.verdict is not None:
        run.checks_by_severity[SEVERITY_RANK[status.severity]] -= 1


def run_severity(run: Run) -> Severity:
    _, info, warning, critical = run.checks_by_severity
    return "critical" if critical else "warning" if warning else "info" if info else "ok"


def write(run: Run, pending: list[PendingChange], changes: list[VerdictChange]) -> None:
    identity = run.identity
    of_the_run = replace(
        _BLANK,
        run_id=run.run_id,
        at=format_time(run.clock.now),
        run_severity=run_severity(run),
        agent=identity.agent,
        task_class=identity.task_class,
        parent_run_id=identity.parent_run_id,
        trace_id=identity.trace_id,
        policy=run.policy.id,
    )
    for made in pending:
        run.seq += 1
        finding = _completed(run, made)
        change = replace(
            of_the_run,
            seq=run.seq,
            check=made.check,
            subject=made.subject,
            previous=made.previous,
            to=made.verdict,
            severity=made.severity,
            labels=dict(identity.labels or ()),
            reason=finding.reason,
            next_action=finding.next_action,
            evidence=finding.evidence,
        )
        # The id covers every other byte, so two records with one id cannot disagree.
        change.id = xxh3_64_hexdigest(_pack((change, round(run.opened_at * 1000))))
        changes.append(change)
        if needs_a_person(made.severity) and run.clock.is_late():
            run.alarmed_late = True


def _completed(run: Run, made: PendingChange) -> Finding:
    task, finding = run.task, made.finding
    evidence = finding.evidence
    if made.check == "loop":
        evidence |= loop.common_figures(task, made.previous, made.verdict)
    is_alarm = needs_a_person(made.severity)
    if is_alarm and made.check in ("loop", "stop") and "tool" not in evidence:
        # An outage of that tool explains the alarm.
        failure = task.recent_failure(run.rules.max_period)
        evidence |= {"tool": failure.tool, "error_class": failure.error_class} if failure else {}
    if is_alarm and run.identity.parent_run_id and made.check in ("loop", "stop", "spend"):
        evidence["chain"] = run.chain  # whose incident may explain the alarm
    if task.leases.held and made.subject is None and "lease_id" not in evidence:
        # Alerts can be routed to whoever the run waits on, or last waited on.
        owners = [lease.owner for lease in task.leases.held.values() if lease.owner]
        if owners:
            evidence["owner"] = owners[-1]
    if finding.rests_on_absence and task.events_lost:
        evidence["events_lost"] = task.events_lost
        caveat = f" (events were lost: the client dropped {task.events_lost}, so this may be wrong)"
        return replace(finding, reason=finding.reason + caveat)
    return finding

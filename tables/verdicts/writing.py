"""Turns a check's new standing into the record that subscribers get."""

from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from runvitals.tables.checks import CHECKS, loop
from runvitals.tables.checks.finding import Finding
from runvitals.tables.run import Run
from runvitals.tables.state.status import Status
from runvitals.times import format_time
from runvitals.verdicts import SEVERITY_RANK, Severity, VerdictChange, needs_a_person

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


def news(run: Run, check: str, status: Status, row: str) -> tuple[str, Severity] | None:
    """Note that `row` holds now. Returns its verdict and severity if subscribers must be told."""
    earlier_row, status.row = status.row or "", row
    verdict = row.partition(":")[0]
    if status.verdict == "resolved" and earlier_row.partition(":")[0] == verdict:
        return None
    chosen = run.rules.severity.get(check)
    severity = chosen[row] if chosen and row in chosen else CHECKS[check].rows[row]
    return None if verdict == status.verdict and severity == status.severity else (verdict, severity)


def change_to(
    run: Run, check: str, subject: str | None, status: Status, to: tuple[str, Severity], finding: Finding
) -> PendingChange:
    previous = status.verdict
    forget_severity(run, status)
    status.verdict, status.severity = verdict, severity = to
    run.checks_by_severity[SEVERITY_RANK[severity]] += 1
    return PendingChange(check, subject, previous, verdict, severity, finding)


def forget_severity(run: Run, status: Status) -> None:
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
        if run.clock.is_late() and needs_a_person(made.severity):
            run.alarmed_late = True


def _completed(run: Run, made: PendingChange) -> Finding:
    task, finding = run.task, made.finding
    evidence = finding.evidence
    if made.check == "loop":
        evidence |= loop.common_figures(task, made.previous, made.verdict)
    if made.check in ("loop", "stop") and needs_a_person(made.severity) and "tool" not in evidence:
        # An outage of that tool explains the alarm.
        failure = task.recent_failure(run.rules.max_period)
        evidence |= {"tool": failure.tool, "error_class": failure.error_class} if failure else {}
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

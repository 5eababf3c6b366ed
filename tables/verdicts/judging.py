"""Runs every check over a run's tables at its present instant."""

from importlib import import_module
from math import inf
from operator import attrgetter
from types import ModuleType
from typing import Any

from runvitals.tables.checks import RUN_CHECKS, stuck
from runvitals.tables.checks.finding import Finding
from runvitals.tables.checks.ledger import MAX_SUBJECTS, SETTLED, Ledger
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.verdicts.closing import drop_finding, statuses
from runvitals.tables.verdicts.writing import PendingChange, change_to, forget_severity, needs_a_person, news

_JUDGES = [
    (name, import_module(f"runvitals.tables.checks.{name}"), attrgetter(check.ledger or name))
    for name, check in RUN_CHECKS.items()
]
_OF_SUBJECTS = [one for one in _JUDGES if RUN_CHECKS[one[0]].ledger]
_OF_THE_RUN = [one for one in _JUDGES if one not in _OF_SUBJECTS]
_RECORD_ORDER = {name: place for place, name in enumerate(RUN_CHECKS)}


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
        if row != (earlier := (status := status_of(run)).row) and (to := news(run, name, status, row)):
            finding = check.explain(run, row)
            if status.verdict == "resolved" and (earlier or "").startswith("stuck_loop"):
                finding.evidence.update(stuck.cost_figures(task))  # it went on, with no record
            pending.append(change_to(run, name, None, status, to, finding))
    if len(pending) > 1:
        pending.sort(key=lambda made: _RECORD_ORDER[made.check])
    return pending


def explain(run: Run, name: str, subject: str | None, row: str) -> Finding:
    """Where one check stands, with the present figures."""
    _, check, of_run = _JUDGES[_RECORD_ORDER[name]]
    held = run if subject is None else of_run(run).entries[subject]
    finding: Finding = (
        check.explain(held, row) if subject is None else check.explain(held, row, run.clock.now)
    )
    return finding


def repeat_alarms(run: Run, pending: list[PendingChange]) -> list[PendingChange]:
    """Each alarm that stands and is not among `pending`, for those who took it for history."""
    told, again = {(made.check, made.subject) for made in pending}, []
    for name, subject, status in statuses(run):
        if needs_a_person(status.severity) and status.row and status.verdict and (name, subject) not in told:
            finding = explain(run, name, subject, status.row)
            finding.evidence["on_time"] = True
            again.append(change_to(run, name, subject, status, (status.verdict, status.severity), finding))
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
        if to := news(run, name, entry.status, row):
            pending.append(
                change_to(run, name, subject, entry.status, to, check.explain(entry, row, clock.now))
            )
    if len(ledger.entries) > MAX_SUBJECTS:
        subject, entry = ledger.drop_one(keep=due)
        status = entry.status
        if status.verdict not in SETTLED or needs_a_person(status.severity):
            pending.append(
                change_to(run, name, subject, status, ("expired", "info"), drop_finding(name, status))
            )
        forget_severity(run, status)
    clock.wake_at = min(wake_at, min(timers.values(), default=inf))

"""The ways in which a verdict ends other than by its rows: a resolution, being forgotten, and a failure."""

from collections.abc import Iterator

from runvitals.events import Resolution
from runvitals.tables.checks import RUN_CHECKS
from runvitals.tables.checks.finding import NOTHING_TO_DO, Finding, figures
from runvitals.tables.checks.ledger import MAX_SUBJECTS
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.state.status import Status
from runvitals.tables.verdicts.writing import PendingChange, change_to, needs_a_person, run_severity
from runvitals.times import format_duration

UNWATCHED = "It is no longer watched. If it still matters, follow it up by hand."


def resolve(run: Run, event: Resolution) -> list[PendingChange]:
    """With no subject, an `effect` or `cancel` resolution covers all that are at warning or above."""
    pending = []
    for check, subject, status in statuses(run):
        if check != event.check or status.verdict == "resolved":
            continue
        if subject in (None, event.subject) or (not event.subject and needs_a_person(status.severity)):
            said = figures(by=event.by, note=event.note, feedback=event.feedback)
            finding = Finding(f"{event.by} has dealt with {status.verdict}", NOTHING_TO_DO, said)
            pending.append(change_to(run, check, subject, status, ("resolved", "ok"), finding))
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
            pending.append(change_to(run, check, subject, status, ("expired", "info"), finding))
    return pending


def close(run: Run, cause: str, words: str) -> list[PendingChange]:
    """As `expire`, but `loop` always comes, and last: on `run_closed` a reader ends all the run's alarms."""
    ended = [one for one in statuses(run) if needs_a_person(one[2].severity) and one[0] != "loop"]
    pending = []
    for check, subject, status in [*ended, ("loop", None, run.loop)]:
        finding = Finding(f"closed, as {words}", UNWATCHED, {"run_closed": cause})
        pending.append(change_to(run, check, subject, status, ("expired", "info"), finding))
    return pending


def drop_finding(check: str, status: Status) -> Finding:
    reason = f"dropped while still {status.verdict}: the run has more than {MAX_SUBJECTS} open {check}s"
    return Finding(reason, UNWATCHED, {"dropped": True, "limit": MAX_SUBJECTS})


def statuses(run: Run) -> Iterator[tuple[str, str | None, Status]]:
    """Every check that has begun, with its subject if it has one."""
    for name, check in RUN_CHECKS.items():
        if check.ledger:
            for subject, entry in getattr(run, check.ledger).entries.items():
                yield name, subject, entry.status
        elif getattr(run, name).verdict is not None:
            yield name, None, getattr(run, name)

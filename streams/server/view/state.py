"""A run's state as the fold has it, and the figures that it gives at this moment."""

from importlib import import_module
from typing import Any

from msgspec.structs import replace

from runvitals.events import Event, Resolution
from runvitals.streams.server.storage.store import Store
from runvitals.tables.checks import GROUP_CHECKS, RUN_CHECKS
from runvitals.tables.checks import loop as stuck
from runvitals.tables.checks.finding import Finding
from runvitals.tables.codec import UnreadableState, decode_run
from runvitals.tables.fold import apply_event, finish
from runvitals.tables.judging import statuses
from runvitals.tables.loop.window import Cycle
from runvitals.tables.run import Run
from runvitals.times import format_time


def when(ts: float | None) -> str | None:
    """None for a run with no clock."""
    return format_time(ts) if ts else None


def is_of_its_run(event: Event) -> bool:
    """An incident's resolution names a run, and leaves it alone."""
    return not (isinstance(event, Resolution) and event.check in GROUP_CHECKS)


def saved_run(store: Store, run_id: str) -> Run | None:
    """Workers save a run every few seconds, so the events since then are folded in here."""
    state, offset = store.last_state(run_id)
    try:
        run = decode_run(state) if state else None
    except UnreadableState:
        return None
    if run and offset is not None:
        for event, observed_at in store.arrivals_past_offset(run_id, offset):
            if is_of_its_run(event):
                run = apply_event(run, event, observed_at, run.policy, [])
    return run


def bring_to(run: Run, now: float) -> None:
    clock = run.clock
    if clock.ticking and finish(run, now, []):
        clock.now = max(clock.now, clock.now_at_arrival + now - clock.arrived_at)


def present_findings(run: Run) -> dict[tuple[str, str | None], dict[str, Any]]:
    """By check and subject, where each stands, in words that have the present figures."""
    findings = {}
    for name, subject, status in statuses(run):
        if status.row is None:
            continue
        check, ledger = import_module(f"runvitals.tables.checks.{name}"), RUN_CHECKS[name].ledger
        if ledger:
            finding = check.explain(getattr(run, ledger).entries[subject], status.row, run.clock.now)
        else:
            finding = check.explain(run, status.row)
        holds = status.row.partition(":")[0] == status.verdict
        if name == "loop" and status.verdict == "stuck_loop":
            finding = _with_all_laps(run, finding)
        findings[name, subject] = {
            "verdict": status.verdict,
            "severity": status.severity,
            "reason": finding.reason if holds else None,
        }
    return findings


def _with_all_laps(run: Run, finding: Finding) -> Finding:
    """The rule's own count goes no further than its window."""
    loop, so_far = run.task.standing_loop(), stuck.loop_so_far(run.task)
    if so_far and isinstance(loop, Cycle):
        return stuck.explain(run.task, replace(loop, laps=so_far["laps"]))
    return finding


def budget_of(run: Run) -> dict[str, Any] | None:
    task = run.task
    if task.budget.deadline_at is None or not run.clock.ticking:
        return None
    final = task.stop.final
    now = final.at if final else run.clock.now
    return {
        "started_at": when(task.started_at),
        "deadline_at": when(task.budget.deadline_at),
        "stopped": final is not None,
        "total_s": task.budget.deadline_at - task.started_at,
        "used_s": now - task.started_at,
        "estimate_s": None if final else task.budget.needed_s(now),
        "margin_s": run.rules.cleanup_margin_s if task.budget.margin_s is None else task.budget.margin_s,
    }


def spend_of(run: Run) -> dict[str, Any] | None:
    task, rules = run.task, run.rules
    tokens, usd = task.allowance.budget_tokens, task.allowance.budget_usd
    spend = {
        "tokens": task.tokens or None,
        "usd": task.usd or None,
        "budget_tokens": rules.budget_tokens if tokens is None else tokens,
        "budget_usd": rules.budget_usd if usd is None else usd,
        "max_tokens": task.stop.max_tokens,
    }
    return spend if task.tokens or task.usd else None

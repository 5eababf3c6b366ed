"""Why did the agent's loop return, and did it deliver?"""

from typing import Any

from runvitals.tables.access import correction
from runvitals.tables.checks import NOTHING_TO_DO, Finding, figures, lease_figures, past_deadline
from runvitals.tables.limits import FinalStop
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.waits import HeldLease
from runvitals.times import format_duration, format_time

_FAILURES = {"tool_error": "a tool error ended the run", "model_error": "a model error ended the run"}
_BOUNDS = {
    "step_cap": "the run hit its step cap",
    "token_cap": "the run used up its tokens",
    "stop_condition": "a stop condition ended the run",
    "aborted": "the run was aborted",
    "timeout": "the run timed out while it was still making progress",
}
_CLAIMS = ("natural", "done_tool")
_LOOK = "Look for the deliverable yourself, and treat the task as not done until you find it."
_FLAWS = {
    "no_owner": "has no owner",
    "no_expiry": "has no expiry",
    "lapsed": "expired unanswered",
    "owner_changed": "changed owner",
    "too_many_renewals": "was asked for too often with no progress between",
    None: "has no resume_ref, so an answer could not resume the run",
}


def row(run: Run, rules: Rules) -> str | None:
    """None until the check has begun."""
    own_row, receipt = _row_of_task(run, rules), run.task.stop
    if not receipt.disputed:
        return own_row
    # Under a resolution there is nothing to tell until this task has something of its own.
    if run.stop.verdict == "resolved" and (own_row != "running" or run.stop.row != "false_complete"):
        receipt.disputed = False
    return "false_complete" if receipt.disputed and own_row not in ("failed", "stuck") else own_row


def _row_of_task(run: Run, rules: Rules) -> str | None:
    task = run.task
    if task.stop.final is not None:
        return _final_row(run, task.stop.final, rules)
    if task.leases.held and (approvals := task.leases.approvals()):
        return "waiting" if any(map(_is_routed, approvals)) else "waiting_unrouted"
    if task.stop.paused:
        return "waiting_unrouted"
    if not run.agent_is_known and (outcome := task.stop.outcome):  # its run was forgotten
        if not outcome.verified:
            return "false_complete"
        if run.stop.row is not None:
            return "verified_complete"
    return None if run.stop.row is None else "running"


def _final_row(run: Run, final: FinalStop, rules: Rules) -> str:
    receipt = run.task.stop
    if final.cause in _FAILURES:
        return "failed"
    if final.cause == "timeout" and (final.evidence_age_s or 0.0) > _stuck_after_s(run, final):
        return "stuck"
    if _doubt(run, final) is not None:
        return "uncertain"
    if final.cause in _BOUNDS:
        return "bounded_stop"
    if receipt.outcome is not None:
        return "verified_complete" if receipt.outcome.verified else "false_complete"
    if not (rules.expects_outcome if receipt.expects_outcome is None else receipt.expects_outcome):
        return (
            "undelivered" if (run.undeclared and run.undeclared.undone) or _left_a_loop(run) else "finished"
        )
    return "false_complete" if run.clock.passed(final.at + rules.outcome_grace_s) else "verifying"


def _left_a_loop(run: Run) -> bool:
    """While a loop outlasts the stop it is the alarm, or each of many lives would page."""
    until = run.task.loop_stands_until
    return run.task.stop.left_a_loop and (until is None or run.clock.passed(until))


def _is_routed(lease: HeldLease) -> bool:
    return lease.flaw is None and lease.can_resume


def _stuck_after_s(run: Run, final: FinalStop) -> float:
    return min(run.rules.stall_s, (final.at - run.task.started_at) / 2)


def _doubt(run: Run, final: FinalStop) -> str | None:
    """Why the stated cause cannot be taken at its word."""
    max_steps, done_tool = run.task.stop.max_steps, run.task.stop.done_tool
    match final.cause:
        case None:
            return "the run stopped with no cause given"
        case "timeout" if final.evidence_age_s is None:
            return "the run timed out without ever showing evidence, so it may have been slow or stuck"
        case "step_cap" if None not in (final.steps, max_steps) and final.steps != max_steps:
            return f"the run claims its step cap of {max_steps}, but made {final.steps} steps"
        case "done_tool" if done_tool and final.last_tools is not None and done_tool not in final.last_tools:
            return f"the run claims that {done_tool} ended it, but its last step did not call that"
        case cause if cause not in _BOUNDS and cause not in _CLAIMS:
            return f"the run stopped with an unknown cause, {cause}"
    return None


def explain(run: Run, row: str) -> Finding:
    final, receipt = run.task.stop.final, run.task.stop
    outcome = receipt.outcome
    if row == "false_complete" and receipt.disputed:
        return Finding("an earlier task of this run claimed success, and nothing has verified it", _LOOK, {})
    if final is None and outcome and row in ("false_complete", "verified_complete"):
        evidence = figures(source=outcome.source, receipt_ref=outcome.receipt_ref)
        if outcome.verified:
            return Finding(f"the run's outcome is verified ({outcome.source})", NOTHING_TO_DO, evidence)
        reason = f"the outcome check failed ({outcome.source}), for a run of which nothing else is remembered"
        return Finding(reason, _LOOK, evidence)
    if final is None:
        return _explain_open(run, row)
    evidence = figures(
        cause=final.cause,
        detail=final.detail,
        steps=run.task.steps if final.steps is None else final.steps,
        max_steps=receipt.max_steps,
        tokens=run.task.tokens or None,
        max_tokens=receipt.max_tokens,
        stop_policy_version=receipt.stop_policy_version,
        evidence_age_s=final.evidence_age_s if final.cause == "timeout" else None,
        source=outcome and outcome.source,
        receipt_ref=outcome and outcome.receipt_ref,
    )
    if row == "undelivered":
        return _explain_undelivered(run, evidence)
    rests_on_absence = row == "stuck" or (row == "false_complete" and outcome is None)
    return Finding(*_final_words(run, final, row), evidence, rests_on_absence)


def _explain_undelivered(run: Run, evidence: dict[str, Any]) -> Finding:
    if undone := run.undeclared and run.undeclared.undone:
        correct, inferred = correction(undone.tool, undone.known_by, "read")
        reason = f"the run ended after its last write, {undone.tool}, failed with {undone.error_class}"
        return Finding(
            reason, f"{_LOOK} {correct}", evidence | inferred | {"error_class": undone.error_class}
        )
    return Finding("the run ended by itself, still in a loop", _LOOK, evidence | {"inferred": True})


def _final_words(run: Run, final: FinalStop, row: str) -> tuple[str, str]:
    receipt, cause = run.task.stop, final.cause or ""
    detail = f" ({final.detail})" if final.detail else ""
    match row:
        case "failed":
            return _FAILURES[cause] + detail, "Mend the cause, and check its effects before you run it again."
        case "stuck":
            idle = format_duration(final.evidence_age_s or 0.0)
            return (
                f"the run timed out {idle} after its last new evidence",
                "Find where it stood still. More time alone is unlikely to help.",
            )
        case "uncertain":
            return (
                f"{_doubt(run, final)}{detail}",
                "Check the result by hand, and what the agent reports at a stop.",
            )
        case "bounded_stop":
            return _BOUNDS[cause] + detail, "The task may be unfinished. Decide whether to resume it."
        case "verified_complete" if receipt.outcome:
            return f"the run finished, and its outcome is verified ({receipt.outcome.source})", NOTHING_TO_DO
        case "false_complete" if receipt.outcome:
            return f"the run claims success, but the outcome check failed ({receipt.outcome.source})", _LOOK
        case "false_complete":
            whose = "only the model confirmed it" if receipt.model_claimed_success else "nothing confirmed it"
            return (
                f"the run claims success, but {whose} in {format_duration(run.rules.outcome_grace_s)}",
                _LOOK,
            )
        case "finished":
            return "the run finished, and no outcome check was expected", NOTHING_TO_DO
    return "the run claims success; its outcome check is awaited", NOTHING_TO_DO


def _explain_open(run: Run, row: str) -> Finding:
    approvals = run.task.leases.approvals()
    if row == "running":
        return Finding("the run is under way again", NOTHING_TO_DO, {})
    if row == "waiting":
        lease = [lease for lease in approvals if _is_routed(lease)][-1]
        return Finding(
            f"waiting for approval from {lease.owner} until {format_time(int(lease.expires_at))}",
            past_deadline(run.task.budget.deadline_at, lease.expires_at)
            or "The owner should answer before it expires.",
            lease_figures(lease) | {"approvals": len(approvals)},
        )
    route = "Find someone to answer it, or stop the run."
    if not approvals:
        return Finding("the run paused for approval, but nobody was asked", route, {}, rests_on_absence=True)
    lease = approvals[-1]
    asked = f"the approval asked of {lease.owner}" if lease.owner else "the approval"
    return Finding(
        f"{asked} {_FLAWS[lease.flaw]}", route, lease_figures(lease) | {"approvals": len(approvals)}
    )

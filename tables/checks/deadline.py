"""Will the run finish in time?"""

from typing import Any

from runvitals.tables.checks import NOTHING_TO_DO, Finding, figures
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.times import format_duration, format_time


def row(run: Run, rules: Rules) -> str:
    task, clock = run.task, run.clock
    budget, final = task.budget, task.stop.final
    if final is not None:
        if task.stop.outcome is not None and task.stop.outcome.verified:
            return "complete"
        return "deadline_exceeded" if final.after_deadline else "ended"
    if (
        rules.timeout_s
        and (budget.deadline_at is None or budget.is_the_policys)
        and clock.ticking
        and run.agent_is_known
    ):
        budget.deadline_at, budget.is_the_policys = task.started_at + rules.timeout_s, True
    has_deadline = budget.deadline_at is not None
    if budget.deadline_at is not None and clock.passed(budget.deadline_at):
        return "deadline_exceeded"
    # Both latch, so both are weighed even when a row above hides them.
    at_risk = has_deadline and budget.weigh_risk(clock, _margin_s(run, rules), rules.risk_slack_s)
    stalled = _weigh_stall(run, rules)
    if clock.skewed:
        return "uncertain"
    if at_risk:
        return "timeout_risk"
    if stalled:
        return "stalled"
    if has_deadline and budget.estimate_s is not None and task.evidence.moved_at is not None:
        return "working"
    return "uncertain"


def can_stall(run: Run) -> bool:
    """Before its first result, and once it has shown evidence. Between, its steps may merely lack digests."""
    task = run.task
    return task.evidence.moved_at is not None or (
        run.starts > 0 and not (task.steps or task.has_called_a_model)
    )


def _weigh_stall(run: Run, rules: Rules) -> bool:
    task = run.task
    if not can_stall(run) or task.stop.paused or task.is_waiting() or not run.agent_is_known:
        return False
    if task.polling_since is not None and task.poll_under_way(run.clock):
        return False
    if not task.stalled and run.clock.passed(task.idle_since + rules.stall_s):
        task.stalled = task.no_call_in_flight(run.clock)
    return task.stalled


def _margin_s(run: Run, rules: Rules) -> float:
    margin_s = run.task.budget.margin_s
    return rules.cleanup_margin_s if margin_s is None else margin_s


def explain(run: Run, row: str) -> Finding:
    task = run.task
    deadline_at = task.budget.deadline_at
    match row:
        case "complete" if task.stop.outcome:
            source = task.stop.outcome.source
            evidence = figures(source=source, deadline_at=deadline_at)
            return Finding(
                f"the run stopped, and its outcome is verified ({source})", NOTHING_TO_DO, evidence
            )
        case "ended":
            how = "stopped" if deadline_at is None else "stopped in time"
            evidence = figures(deadline_at=deadline_at)
            return Finding(f"the run {how}, with no verified outcome", "See the stop check.", evidence)
        case "deadline_exceeded" if deadline_at is not None:
            return Finding(
                f"the deadline, {format_time(int(deadline_at))}, passed before the run stopped",
                "Tell whoever waits for it, and check which effects are still in flight.",
                figures(deadline_at=deadline_at, steps=task.steps),
                rests_on_absence=task.stop.final is None,
            )
        case "timeout_risk":
            return _explain_budget(
                run, "Cut the task down or hand it over now, while there is time to clean up."
            )
        case "stalled":
            return _explain_stall(run)
        case "working":
            return _explain_budget(run, NOTHING_TO_DO)
    return _explain_uncertain(run)


def _explain_stall(run: Run) -> Finding:
    task, idle_s = run.task, run.clock.now - run.task.idle_since
    what = "no result" if task.evidence.moved_at is None else "no new evidence"
    reason = f"{what} for {format_duration(idle_s)}"
    evidence = figures(idle_s=idle_s, last_evidence_at=task.evidence.moved_at, stall_s=run.rules.stall_s)
    if call := next((call for call in reversed(task.calls.values()) if call.tool), None):
        reason += f", and {call.tool} has been in flight for {format_duration(run.clock.now - call.since)}"
        evidence |= figures(in_flight=call.tool, in_flight_s=run.clock.now - call.since)
    elif task.last_action and task.last_action.is_paced:
        reason += f" of waiting on {task.last_action.tool}"
    advice = "See what the run is doing. If it waits on purpose, have it take a lease."
    return Finding(reason, advice, evidence, rests_on_absence=True)


def _explain_uncertain(run: Run) -> Finding:
    budget = run.task.budget
    if run.clock.skewed:
        return Finding(
            f"the agent's clock is more than {format_duration(run.rules.max_skew_s)} ahead",
            "Set the clock of the agent's host.",
            figures(missing="sound_clock", max_skew_s=run.rules.max_skew_s),
        )
    if budget.deadline_at is None:
        return Finding("the run has no deadline", "Send deadline_at if it has one.", {"missing": "deadline"})
    if budget.estimate_s is None:
        return Finding(
            "the run has a deadline but no estimate to weigh against it",
            "Send estimated_remaining_s, or give the task class one in the policy.",
            figures(missing="estimate", deadline_at=budget.deadline_at),
        )
    return Finding(
        "the run has shown no evidence yet",
        "Nothing to do yet.",
        {"missing": "evidence"} | _budget_figures(run),
    )


def _budget_figures(run: Run) -> dict[str, Any]:
    budget, now = run.task.budget, run.clock.now
    return figures(
        deadline_at=budget.deadline_at,
        time_left_s=(budget.deadline_at or now) - now,
        estimate_s=budget.needed_s(now),
        margin_s=_margin_s(run, run.rules),
    )


def _explain_budget(run: Run, advice: str) -> Finding:
    budget = _budget_figures(run)
    left, needed, margin = (format_duration(budget[key]) for key in ("time_left_s", "estimate_s", "margin_s"))
    return Finding(f"{left} left for an estimated {needed} of work and {margin} of cleanup", advice, budget)

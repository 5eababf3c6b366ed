"""Is the run keeping to its budget?"""

from runvitals.amounts import dollars
from runvitals.tables.checks import NOTHING_TO_DO, REPORT_USAGE, Finding, figures
from runvitals.tables.limits import Limit
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.task import Task

_ROUNDING = 1e-12


def row(run: Run, rules: Rules) -> str | None:
    """None until it is first in trouble."""
    allowance, at_risk = run.task.allowance, False
    budgets = _budgets(run.task, rules)
    allowance.is_limited = bool(budgets) or run.task.stop.max_tokens is not None
    for limit, spent, budget in budgets:
        if spent > budget:
            allowance.broken = allowance.broken or limit
        elif spent and spent / budget + _ROUNDING >= rules.budget_warn:
            at_risk = True
    if allowance.broken:
        return "over_budget"
    if at_risk and run.task.stop.final is None:
        return "budget_risk"
    if budgets and _uncounted(run.task, rules):
        return "unpriced"
    return None if run.spend.row is None else "within_budget"


def _budgets(task: Task, rules: Rules) -> list[tuple[Limit, float, float]]:
    """Each budget that applies, with what has been spent of it."""
    tokens, usd = task.allowance.budget_tokens, task.allowance.budget_usd
    budgets: list[tuple[Limit, float, float]] = []
    if tokens is not None or (tokens := rules.budget_tokens) is not None:
        budgets.append(("budget_tokens", task.tokens, tokens))
    if usd is not None or (usd := rules.budget_usd) is not None:
        budgets.append(("budget_usd", task.usd, usd))
    if (steps := task.allowance.budget_steps) is not None or (steps := rules.budget_steps) is not None:
        budgets.append(("budget_steps", task.steps, steps))
    return budgets


def _uncounted(task: Task, rules: Rules) -> tuple[Limit, str] | None:
    """A budget that cannot be checked, and the tool or model that is the cause."""
    lacking = {"budget_tokens": task.allowance.no_tokens_from, "budget_usd": task.allowance.no_usd_from}
    for limit, _, _ in _budgets(task, rules):
        if tool := lacking.get(limit):
            return limit, tool
    return None


def explain(run: Run, row: str) -> Finding:
    task, budgets = run.task, _budgets(run.task, run.rules)
    evidence = figures(
        limit=task.allowance.broken,
        tokens=task.tokens or None,
        usd=task.usd or None,
        max_tokens=task.stop.max_tokens,
        **{limit: budget for limit, _, budget in budgets},
    )
    if row == "within_budget":
        return Finding("the run is within its budget", NOTHING_TO_DO, evidence)
    if row == "unpriced" and (uncounted := _uncounted(task, run.rules)):
        limit, tool = uncounted
        lacked = "usage" if tool == task.allowance.no_tokens_from else "cost"
        reason = f"the run's {limit} cannot be checked: a call of {tool} came with no {lacked}"
        return Finding(reason, REPORT_USAGE, evidence | {"limit": limit, "tool": tool, "missing": lacked})
    if task.allowance.broken == "max_tokens":
        return Finding(
            f"the run went on past its cap of {task.stop.max_tokens:,} tokens, and has spent {task.tokens:,}",
            "Stop it, and find out why its own cap did not.",
            evidence,
        )
    limit, spent, budget = max(budgets, key=lambda each: each[1] / (each[2] or _ROUNDING))
    amounts = f"{spent:,} of {budget:,} {limit.removeprefix('budget_')}"
    if limit == "budget_usd":
        is_blurred = spent != budget and dollars(spent) == dollars(budget)
        amounts = f"{f'${spent:,.9f}'.rstrip('0') if is_blurred else dollars(spent)} of {dollars(budget)}"
    if row == "budget_risk":
        advice = "Check that it is near its end. If it is not, cut the task down or raise its budget."
        return Finding(f"the run has spent {amounts}", advice, evidence)
    advice = "Stop it if it is still running, unless the task is worth more."
    return Finding(f"the run is over its budget: it has spent {amounts}", advice, evidence)

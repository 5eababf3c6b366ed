"""A confirmed loop in words and figures."""

from typing import Any

from runvitals.tables.checks.finding import Finding, figures
from runvitals.tables.state.lives import Restart
from runvitals.tables.state.window import Cycle, Loop, Reply, Stale
from runvitals.tables.task import Task
from runvitals.times import format_duration

_REDIRECT = "Look at the run, and redirect or stop it. It has recovered only when its evidence moves."
_UNCHANGED = {"progress": "no new progress", "result": "no new result", "error_class": "the same error"}


def explain(task: Task, loop: Loop | Restart) -> Finding:
    match loop:
        case Cycle():
            return _explain_cycle(task, loop)
        case Stale():
            return _explain_stale(loop)
        case Reply():
            return Finding(
                f"the model gave the same reply {loop.repeats} times, with no new evidence between",
                "Look at what keeps prompting it, and redirect or stop it.",
                figures(rule="reply", repeats=loop.repeats),
            )
    poller = " If it polls on purpose, give it a [schedule] in the policy." if loop.all_natural else ""
    return Finding(
        f"started {loop.starts} times in {format_duration(loop.within_s)}, and got no further",
        f"Stop whatever restarts it, and see why each attempt ends.{poller}",
        figures(rule="restart", starts=loop.starts, within_s=loop.within_s),
    )


def cost_figures(task: Task) -> dict[str, Any]:
    """What the latest loop has cost, in the units that the run reports.

    While it stands, that is all since the last new evidence. Once it is over, its laps are known, first to
    last, and the steps that got the run out are none of them.
    """
    loop, span, lives, end = task.standing_loop(), task.span, task.lives, None
    if isinstance(loop, Restart) or span is None:
        before, end = lives.at_news, None if loop else lives.at_last_start
    elif loop is None:
        before, end = span.before_first_lap or span.before, span.at_last_repeat
    else:
        before = span.before
    cost = (end or task.totals()).less(before)
    return figures(
        tokens_since_evidence=cost.tokens if task.tokens or before.tokens else None,
        usd_since_evidence=cost.usd if task.usd or before.usd else None,
    )


def loop_so_far(task: Task) -> dict[str, Any] | None:
    """The figures of the loop that stands, even under a lease, a stop or a resolution."""
    loop, span = task.standing_loop(), task.span
    if loop is None:
        return None
    found = explain(task, loop).evidence | cost_figures(task)
    if span is not None and not isinstance(loop, Restart):
        found |= {"first_step": max(1, span.first_step), "last_step": max(0, span.last_step)}
    return found


def _explain_cycle(task: Task, loop: Cycle) -> Finding:
    tools = ", ".join(dict.fromkeys(loop.tools))
    if len(set(loop.tools)) < loop.period:
        tools = f"the same {loop.period} calls of {tools}"
    reason = f"{tools} repeated {loop.laps} times with {_UNCHANGED[loop.basis]}"
    evidence = figures(
        rule="cycle", period=loop.period, basis=loop.basis, laps=loop.laps, tools=list(loop.tools)
    )
    failure = task.recent_failure(loop.period)
    if failure is not None and failure.tool in loop.tools:
        return _of_failures(failure.tool, failure.error_class, reason, evidence)
    if loop.only_acknowledged:
        advice = "Look at the run. Calls that are only acknowledged may be work, such as paging by clicks."
        return Finding(reason, advice, evidence | {"acknowledged": True})
    return Finding(reason, _REDIRECT, evidence)


def _explain_stale(loop: Stale) -> Finding:
    reason = f"{loop.repeats} of the last {loop.steps} steps got an answer already seen"
    if loop.despite_writes:
        reason = f"the same answer came {loop.repeats} times, though the run wrote something new each time"
    evidence = figures(
        rule="stale",
        basis="error_class" if loop.error_class else "result",
        repeats=loop.repeats,
        window=loop.steps,
        tool=loop.tool,
        error_class=loop.error_class,
        despite_writes=loop.despite_writes or None,
    )
    if loop.error_class:
        return _of_failures(loop.tool, loop.error_class, reason, evidence)
    advice = "Look at what keeps coming back: other calls are not getting the run past it."
    return Finding(f"{reason} (latest: {loop.tool})", advice, evidence)


def _of_failures(tool: str, error_class: str, reason: str, evidence: dict[str, Any]) -> Finding:
    advice = f"See whether {tool} is down or is being called wrongly. Mend that, or redirect or stop the run."
    return Finding(f"{tool} is failing with {error_class}: {reason}", advice, evidence)

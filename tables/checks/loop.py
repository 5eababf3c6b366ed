"""Is the run getting anywhere, and if it is not, does something explain that?"""

from typing import Any

from runvitals.tables.checks import NOTHING_TO_DO, Finding, figures, lease_figures, past_deadline
from runvitals.tables.loop.lives import Restart
from runvitals.tables.loop.window import Cycle, Loop, Reply, Stale
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.task import Task
from runvitals.times import format_duration, format_time

_COVERS = {"ended": "stop", "waiting": "lease", "resolved": "resolution"}
_REDIRECT = "Look at the run, and redirect or stop it. It has recovered only when its evidence moves."
_UNCHANGED = {"progress": "no new progress", "result": "no new result", "error_class": "the same error"}


def row(run: Run, rules: Rules) -> str:
    task = run.task
    action, loop = task.last_action, task.standing_loop()
    if task.stop.final is not None:
        until = task.loop_stands_until
        return "ended" if loop is None or until is None or run.clock.passed(until) else loop.row
    if action is not None and action.error_class is not None and action.error_class in rules.fatal_errors:
        return "blocked"
    if task.is_waiting():
        return "waiting"  # above `unreachable` here only because a valid lease rules that out
    if (
        run.agent_is_known
        and not task.stop.paused
        and run.clock.passed(run.heard_at + rules.silence_s)
        and task.no_call_in_flight(run.clock)
    ):
        return "unreachable"
    if action is not None and action.missing is not None and loop is None:
        return "uncertain"
    if action is not None and action.retry is not None and not isinstance(loop, Reply):
        return "retrying"
    if loop is not None:
        return loop.row
    if (action is not None and action.is_paced) or (
        (poll := task.poll_under_way(run.clock)) and poll.is_repeat
    ):
        return "waiting"
    return "working"


def explain(run: Run, row: str) -> Finding:
    task = run.task
    action, loop = task.last_action, task.standing_loop()
    match row:
        case "ended":
            return Finding("the run came to a final stop", NOTHING_TO_DO, figures(not_judged=not_judged(run)))
        case "blocked" if action:
            return Finding(
                f"{action.tool} failed with {action.error_class}, which no retry can mend",
                "Restore what the run has lost, or stop it.",
                figures(tool=action.tool, error_class=action.error_class),
            )
        case "unreachable":
            silent_s = run.clock.now - run.heard_at
            return Finding(
                f"no event for {format_duration(silent_s)}, and no lease or call in flight explains it",
                "Check that the agent's process is alive and that it can publish.",
                figures(silent_s=silent_s, last_event_at=run.heard_at, silence_s=run.rules.silence_s),
                rests_on_absence=True,
            )
        case "waiting" if action and action.is_paced and not task.is_waiting():
            return Finding(
                f"it pauses between repeats of {action.tool}, so it seems to be waiting",
                "Nothing to do unless it stalls. If such pauses are no waits, raise paced_s in the policy.",
                {"inferred": True, "tool": action.tool},
            )
        case "waiting" if action and (poll := action.poll) and not task.is_waiting():
            return Finding(
                f"polling {poll.tool}, which the policy allows until {format_time(int(poll.until))}",
                past_deadline(task.budget.deadline_at, poll.until) or "Nothing to do before then.",
                figures(tool=poll.tool, expires_at=poll.until),
            )
        case "waiting":
            lease = task.leases.valid()[-1]
            return Finding(
                f"waiting on {lease.owner} ({lease.kind}) until {format_time(int(lease.expires_at))}",
                past_deadline(task.budget.deadline_at, lease.expires_at)
                or "Nothing to do before the lease expires.",
                lease_figures(lease) | {"renewals": task.leases.renewals},
            )
        case "uncertain" if action:
            return Finding(
                f"the last call of {action.tool} came with no {action.missing}, so a loop would not show",
                "Send a signature with each action, and a progress or result digest.",
                figures(tool=action.tool, missing=action.missing),
            )
        case "retrying" if action and (retry := action.retry) and not retry.policy:
            return Finding(
                f"{action.tool} failed with {action.error_class} {retry.attempt} times, and is backing off",
                f"Nothing to do for up to {retry.max_attempts} attempts.",
                figures(
                    inferred=True, tool=action.tool, error_class=action.error_class, attempt=retry.attempt
                ),
            )
        case "retrying" if action and (retry := action.retry):
            return Finding(
                f"{action.tool} failed with {action.error_class} on attempt {retry.attempt} of "
                f"{retry.max_attempts}, within its retry policy",
                "Nothing to do while it keeps to the policy.",
                figures(
                    tool=action.tool,
                    error_class=action.error_class,
                    retry_policy=retry.policy,
                    attempt=retry.attempt,
                    max_attempts=retry.max_attempts,
                    retry_at=retry.retry_at,
                ),
            )
        case _ if row.startswith("stuck_loop") and loop:
            return _explain_loop(task, loop)
    return Finding("no sign of a loop", NOTHING_TO_DO, {})


def not_judged(run: Run) -> str | None:
    """What its calls lacked, "signature" or "evidence", if over half of them did."""
    task, lives = run.task, run.task.lives
    unjudged = task.unjudged + lives.unjudged
    if 2 * unjudged <= task.steps_in_all():
        return None
    return "signature" if 2 * (task.unsigned + lives.unsigned) >= unjudged else "evidence"


def common_figures(task: Task, previous: str | None, verdict: str) -> dict[str, Any]:
    """What every `loop` record carries, whichever row or resolution made it."""
    if "stuck_loop" not in (previous, verdict):
        return {"step": task.steps}
    cleared_by = None
    if previous == "stuck_loop":
        cleared_by = _COVERS.get(verdict) or (None if task.standing_loop() else task.window.cleared_by)
    return figures(step=task.steps, cleared_by=cleared_by) | cost_figures(task)


def _explain_loop(task: Task, loop: Loop | Restart) -> Finding:
    match loop:
        case Cycle():
            return _explain_cycle(task, loop)
        case Stale():
            return _explain_stale(loop)
        case Reply(is_talk=True):
            return Finding(
                f"{loop.repeats} automatic turns in a row made no call",
                "Look at what keeps prompting it, and redirect or stop it.",
                figures(rule="talk", repeats=loop.repeats),
            )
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
    found = _explain_loop(task, loop).evidence | cost_figures(task)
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

"""Is the run getting anywhere, and if it is not, does something explain that?"""

from typing import Any

from runvitals.tables.checks import stuck
from runvitals.tables.checks.finding import NOTHING_TO_DO, Finding, figures, lease_figures, past_deadline
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.state.window import Reply
from runvitals.tables.task import Task
from runvitals.times import format_duration, format_time

_COVERS = {"ended": "stop", "waiting": "lease", "resolved": "resolution"}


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
    if (poll := task.poll_under_way(run.clock)) and poll.is_repeat:
        return "waiting"
    return "working"


def explain(run: Run, row: str) -> Finding:
    task = run.task
    action, loop = task.last_action, task.standing_loop()
    match row:
        case "ended":
            return Finding("the run came to a final stop", NOTHING_TO_DO, {})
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
            return stuck.explain(task, loop)
    return Finding("no sign of a loop", NOTHING_TO_DO, {})


def common_figures(task: Task, previous: str | None, verdict: str) -> dict[str, Any]:
    """What every `loop` record carries, whichever row or resolution made it."""
    if "stuck_loop" not in (previous, verdict):
        return {"step": task.steps}
    cleared_by = None
    if previous == "stuck_loop":
        cleared_by = _COVERS.get(verdict) or (None if task.standing_loop() else task.window.cleared_by)
    return figures(step=task.steps, cleared_by=cleared_by) | stuck.cost_figures(task)

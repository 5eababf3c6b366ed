"""Spares the checks the commonest event: a healthy run's heartbeat, or its next sound call.

Such an event changes no row, and can only put a timer back. A handler that finds more in it unsets
`run.untroubled`. This only saves time: a property test holds it to the verdicts that judging every event
gives.
"""

from runvitals.events import Action, ActionStarted, Heartbeat, ModelCall
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run

ROUTINE_EVENTS = frozenset({ActionStarted, Action, Heartbeat, ModelCall})


def is_untroubled(run: Run, rules: Rules) -> bool:
    """Of a run that was just judged. Neither of its timers may be waiting on a call in flight."""
    task, clock = run.task, run.clock
    return (
        run.loop.row == "working"
        and run.deadline.row in ("working", "uncertain")
        and run.agent_is_known
        and task.evidence.moved_at is not None
        and clock.ticking
        and task.polling_since is None
        and not (task.stop.paused or clock.skewed)
        and not clock.passed(task.idle_since + rules.stall_s)
        and not clock.passed(run.heard_at + rules.silence_s)
    )

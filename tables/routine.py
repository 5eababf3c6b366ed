"""Spares the checks the commonest events: those of a run that goes on as it was.

Such an event changes no row, and can only put a timer back. A handler that finds more in one unsets
`run.untroubled`. All this only saves time: a property test holds it to what judging every event gives.
"""

from runvitals.events import Action, ActionStarted, Heartbeat, ModelCall
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run

ROUTINE_EVENTS = frozenset({ActionStarted, Action, Heartbeat, ModelCall})


def is_untroubled(run: Run, rules: Rules) -> bool:
    """Of a run that was just judged: no routine event would end its verdicts, as one ends a silence."""
    task, clock = run.task, run.clock
    return (
        task.stop.final is None
        and (
            run.loop.row == "working"
            or (task.window.loop is not None and run.loop.row == task.window.loop.row)
        )
        and run.deadline.row in ("working", "uncertain")
        and run.agent_is_known
        and clock.ticking
        and task.polling_since is None
        and not (task.stop.paused or clock.skewed)
        # Neither of its timers may be waiting on a call in flight.
        and (task.evidence.moved_at is None or not clock.passed(task.idle_since + rules.stall_s))
        and not clock.passed(run.heard_at + rules.silence_s)
    )

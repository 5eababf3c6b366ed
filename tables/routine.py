"""Spares the checks the commonest events: those of a run that goes on as it was.

Such an event changes no row, and can only put a timer back. A handler that finds more in one unsets
`run.untroubled`. All this only saves time: a property test holds it to what judging every event gives.
"""

from xxhash import xxh3_64_digest

from runvitals.events import Action, ActionStarted, Heartbeat, ModelCall
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.state.rings import KEPT
from runvitals.tables.task import LastAction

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


def take_plain_step(run: Run, event: Action, rules: Rules) -> bool:
    """A short way for an untroubled run's call that brings a new result. False leaves the run as it was."""
    task = run.task
    answers, window = task.evidence.answers, task.window
    if not (event.result and event.signature and rules.use_results) or (
        event.error_class
        or event.acknowledged
        or window.loop
        or answers.baseline_left
        or run.retries.attempts
        or run.policy.tools
    ):
        return False
    result = xxh3_64_digest(event.result.encode())
    if answers.values.rfind(result) >= 0 or window.stale.results.rfind(result) >= 0:
        return False
    if event.progress:
        progress, memory = xxh3_64_digest(event.progress.encode()), task.evidence.progress
        if memory.baseline_left or memory.values.rfind(progress) >= 0:
            return False
        memory.values = (memory.values + progress)[KEPT:]
    answers.values = (answers.values + result)[KEPT:]
    task.last_action = LastAction(event.tool, None, None, None)
    window.add_news(event.tool, xxh3_64_digest(event.signature.encode()), result, event.batch, rules)
    if event.progress:
        task.note_progress(run.clock.now, 0, progress)
    else:
        task.note_new_evidence(run.clock.now, result)
    return True

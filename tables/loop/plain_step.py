"""A short way for most calls, which bring news and nothing else. A test holds it to the long way."""

from functools import lru_cache

from xxhash import xxh3_64_digest

from runvitals.events import Action
from runvitals.tables.access import access_by_name
from runvitals.tables.compact import KEPT
from runvitals.tables.loop.pace import Pace
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.task import Flight, LastAction


def take_plain_step(run: Run, event: Action, at: float, flight: Flight | None, rules: Rules) -> bool:
    """Of an untroubled run. If it returns False, the run is as it was."""
    task = run.task
    evidence, window, stale = task.evidence, task.window, task.window.stale
    if not (
        event.signature
        and event.result
        and not (event.error_class or event.acknowledged or event.found_nothing or event.slept_s)
        and event.count is None
        and rules.use_results
        and evidence.moved_at
        and not (window.loop or stale.repeats or run.policy.tools or run.undeclared)
        and (action := _plain_action(event.tool))
        and event.access != "add"
        and not (run.retries.attempts and event.signature in run.retries.attempts)
    ):
        return False
    answers, result = evidence.answers, xxh3_64_digest(event.result.encode())
    if answers.baseline_left or answers.values.rpartition(result)[1] or stale.results.rpartition(result)[1]:
        return False
    if progress := event.progress and xxh3_64_digest(event.progress.encode()):
        if evidence.progress.baseline_left or evidence.progress.values.rpartition(progress)[1]:
            return False
        evidence.progress.values = (evidence.progress.values + progress)[KEPT]
    answers.values = (answers.values + result)[KEPT]
    signature = xxh3_64_digest(event.signature.encode())
    if (paused := task.has_paused(at, flight, rules.paced_s)) or task.pace:
        pace = task.pace or Pace(window.cycle.signatures)
        pace.since_pause, pace.slept_s = 0 if paused else pace.since_pause, 0.0
        task.pace = pace.after(signature, progress or result)
    task.last_action, task.stepped_at = action, at
    window.add_news(event.tool, signature, result, event.batch, rules)
    if progress:
        task.note_progress(run.clock.now, 0, progress)
    else:
        task.note_new_evidence(run.clock.now, result)
    return True


@lru_cache(maxsize=1024)
def _plain_action(tool: str) -> LastAction | None:
    return None if access_by_name(tool) == "add" else LastAction(tool, None, None, None)

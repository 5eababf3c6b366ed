"""What an action, a model call or a progress report does to a run's evidence and window."""

from runvitals.events import Action, ModelCall, Progress
from runvitals.tables.checks import spend
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.state.rings import ABSENT, fingerprint
from runvitals.tables.state.window import Basis, Cycle, Step
from runvitals.tables.task import LastAction, Task


def on_action(run: Run, event: Action, at: float, rules: Rules) -> None:
    task, now = run.task, run.clock.now
    task.steps += 1
    if event.tokens:
        _add_spend(run, event.tokens, None, rules)
    if event.error_class or task.failure is not None:
        task.note_call(event.tool, event.error_class)
    if event.call_id:
        task.calls.pop(event.call_id, None)
    if task.stop.paused:
        task.stop.paused = False
        task.restart_stall_timer(now)
    if event.normalizer and event.normalizer != task.evidence.normalizer:
        _switch_normalizer(task, event.normalizer)

    step = _weigh(task, event, rules)
    retry = run.retries.explain(event, at, task.idle_since) if run.retries.policies else None
    missing = "signature" if not event.signature else "evidence" if step.basis is None else None
    last = task.last_action
    if last is None or last.batch is None or last.batch != event.batch:
        is_fatal = event.error_class is not None and event.error_class in rules.fatal_errors
        batch = event.batch if is_fatal else None
        task.last_action = LastAction(event.tool, event.error_class, missing, retry, batch)
    if retry is None:
        window = task.window
        earlier = window.loop
        window.add(step, rules)
        if window.loop is not None and (steps := window.steps_in_loop()):
            task.extend_loop(earlier is None, steps)
    if step.is_new and step.basis == "progress":
        task.note_progress(now, steps_excused=0)
    elif step.is_new:
        task.note_new_evidence(now)


def model_tool(event: ModelCall) -> str:
    """The tool of which a model call counts as a call."""
    return f"model:{event.model or ''}"


def on_model_call(run: Run, event: ModelCall, at: float, rules: Rules) -> None:
    task = run.task
    _add_spend(
        run,
        (event.input_tokens or event.cached_tokens or 0) + (event.output_tokens or 0),
        event.cost_usd,
        rules,
    )
    if event.error_class or task.failure is not None:
        task.note_call(model_tool(event), event.error_class)


def on_progress(run: Run, event: Progress, at: float, rules: Rules) -> None:
    task, now = run.task, run.clock.now
    if event.normalizer and event.normalizer != task.evidence.normalizer:
        _switch_normalizer(task, event.normalizer)
    if event.estimated_remaining_s is not None:
        task.budget.estimate(event.estimated_remaining_s, now)
    if event.progress and task.evidence.progress.is_new(fingerprint(event.progress)):
        # The next step stands for the one that brought this progress, as if it had carried it.
        task.note_progress(now, steps_excused=1)


def _add_spend(run: Run, tokens: int, usd: float | None, rules: Rules) -> None:
    task = run.task
    # A framework looks at its cap between calls, so the call that passes it is no fault.
    if tokens and task.stop.max_tokens is not None and task.tokens > task.stop.max_tokens:
        task.allowance.broken = task.allowance.broken or "max_tokens"
    task.tokens = min(task.tokens + tokens, 2**53)
    if usd:
        task.usd = round(task.usd + usd, 9)
    if spend.row(run, rules) != run.spend.row:
        run.untroubled = False


def _weigh(task: Task, event: Action, rules: Rules) -> Step:
    result = fingerprint(event.result) if event.result and rules.use_results else ABSENT
    error = fingerprint(event.error_class) if event.error_class else ABSENT
    basis: Basis | None = None
    is_new = False
    if result is not ABSENT:
        basis, is_new = "result", task.evidence.answers.is_new(result)
    elif error is not ABSENT:
        basis, is_new = "error_class", task.evidence.answers.is_new(error)
    if event.progress:
        basis, is_new = "progress", task.evidence.progress.is_new(fingerprint(event.progress))
    signature = fingerprint(event.signature) if event.signature else ABSENT
    return Step(event.tool, event.batch, signature, result, error, event.error_class, basis, is_new)


def _switch_normalizer(task: Task, normalizer: str) -> None:
    # A whole lap of a known cycle comes back under new digests, and none of it is recovery.
    loop = task.window.loop
    if task.evidence.switch_normalizer(normalizer, baseline=loop.period if isinstance(loop, Cycle) else 1):
        task.start_fresh_window()

"""What an action, a model call or a progress report does to a run's evidence and window."""

from xxhash import xxh3_64_digest

from runvitals.digests.sealing import key_of
from runvitals.events import Action, ModelCall, Progress
from runvitals.tables.access import Add, Undeclared
from runvitals.tables.checks import inferred, spend
from runvitals.tables.compact import ABSENT, WIDTH, fingerprint, shared_name
from runvitals.tables.loop.evidence import Basis, LoopSpan, Step, Tally, read_normalizer
from runvitals.tables.loop.pace import LEAST_SLEEP_S, Pace
from runvitals.tables.loop.plain_step import take_plain_step
from runvitals.tables.loop.window import Cycle, Loop, Reply
from runvitals.tables.policy.rules import Rules, ToolRules
from runvitals.tables.run import Run
from runvitals.tables.task import Flight, LastAction, Poll, Task

_NOTHING_UNDECLARED = Undeclared()


def on_action(run: Run, event: Action, at: float, rules: Rules) -> None:
    task = run.task
    flight = task.calls.pop(event.call_id, None) if event.call_id else None
    if event.relayed:  # a relay cannot see the agent's other work, so it says nothing of loops
        inferred.note_call(run, event, at, is_declared=False)
        return
    task.steps += 1
    if event.tokens:
        if not task.allowance.actions_carry_tokens:
            task.allowance.note_tokens_of_action(event.tool)
        _add_spend(run, event.tokens, None, rules)
    elif task.allowance.is_limited:
        _add_spend(run, 0, None, rules)
    if event.error_class or task.failure is not None:
        task.note_call(event.tool, event.error_class)
    if event.normalizer and event.normalizer != task.evidence.normalizer:
        _follow_normalizer(task, event.normalizer)
    if run.untroubled and take_plain_step(run, event, at, flight, rules):
        return
    step = _weigh(task, event, _note_effect(run, event, at, flight), rules)
    if _is_unexcused(run, event, step, at, flight, rules):
        earlier = task.window.loop
        task.window.add(step, rules)
        if earlier is not None or task.window.loop is not None:
            _follow_loop(run, step, earlier, at)
    if step.is_new:
        if step.basis == "progress":
            task.note_progress(run.clock.now, 0, step.evidence)
        else:
            task.note_new_evidence(run.clock.now, step.evidence)
        run.untroubled &= run.loop.row == "working"
        task.polling_since = run.clock.now if task.last_action and task.last_action.poll else None


def _note_effect(run: Run, event: Action, at: float, flight: Flight | None) -> Add | None:
    task = run.task
    if run.undeclared and event.progress and fingerprint(event.progress) not in task.evidence.progress.values:
        run.undeclared.forget_successes()
    add = inferred.note_call(
        run, event, at, flight.is_declared if flight else task.intent_after == task.steps - 1
    )
    if run.undeclared == _NOTHING_UNDECLARED:
        run.undeclared = None
    return add


def _is_unexcused(
    run: Run, event: Action, step: Step, at: float, flight: Flight | None, rules: Rules
) -> bool:
    """Whether the step counts towards a loop, as a retry or a wait does not. Notes it as the last action."""
    task, now, error_class = run.task, run.clock.now, event.error_class
    task.end_pause(now)
    retry = run.retries.explain(event, at, task.idle_since) if run.retries.policies else None
    if error_class and event.signature and not event.retry_policy:
        retry = run.retries.infer(event.signature, at, task.idle_since)
    tool = run.policy.tool_rules(event.tool) if run.policy.tools else None
    poll = _poll(task, step, tool, now) if tool else None
    paused, task.stepped_at = task.has_paused(at, flight, rules.paced_s), at
    # The policy's time for a poll wins.
    is_paced = _is_paced(run, step, event.slept_s or 0.0, paused) and task.polling_since is None
    counts = retry is None
    if is_paced or poll or (tool and not tool.loop):
        # What it newly reveals still breaks the loops of other tools.
        counts, step.error, is_paced = counts and step.is_new, ABSENT, is_paced and not step.is_new
    if poll is not None:
        task.polling_since = now if task.polling_since is None else task.polling_since
        task.restart_stall_timer(now)
    missing = None
    if step.basis is None or not event.signature:
        missing = "evidence" if event.signature else "signature"
        task.unjudged, task.unsigned = task.unjudged + 1, task.unsigned + (not event.signature)
    is_fatal = error_class is not None and error_class in rules.fatal_errors
    last = task.last_action
    if last is None or last.batch is None or last.batch != event.batch:
        batch = event.batch if is_fatal else None
        task.last_action = LastAction(event.tool, error_class, missing, retry, batch, poll, is_paced)
    # The first evidence sets a timer, and gives the deadline something to weigh.
    if poll or missing or retry or is_fatal or is_paced or task.evidence.moved_at is None:
        run.untroubled = False
    return counts


def _follow_loop(run: Run, step: Step, earlier: Loop | None, at: float) -> None:
    window = run.task.window
    if earlier is None:
        _begin_loop(run, at, window.steps_repeating())
    elif window.loop is None or step.is_new:
        run.untroubled = False
    else:
        _extend_loop(run.task, earlier)
        run.untroubled &= window.loop.row == run.loop.row


def on_model_call(run: Run, event: ModelCall, at: float, rules: Rules) -> None:
    task = run.task
    follows_a_wait = task.stepped_at is not None and task.last_action and task.last_action.is_paced
    task.stepped_at, task.has_called_a_model = None, True
    task.allowance.note_model_call(event, tokens := event.tokens)
    _add_spend(run, tokens, event.cost_usd, rules)
    if event.error_class or task.failure is not None:
        task.note_call(event.tool, event.error_class)
    if event.reply:
        if key := key_of(event.reply):
            _follow_normalizer(task, f"@{key}")
        reply, earlier, stood = fingerprint(event.reply), task.window.loop, task.standing_loop()
        task.lives.note_reply(reply)
        if stood is not None and task.standing_loop() is None:
            task.window.cleared_by = "replies"
        if task.poll_under_way(run.clock) is None and not follows_a_wait:
            task.window.add_reply(reply, rules)
        if task.window.loop is not None and earlier is None:
            _begin_loop(run, at, 1)
        elif task.window.loop is not None and task.window.last_reply_repeats():
            _extend_loop(task, None)
        end_turn(run, at, rules)
        run.untroubled &= run.loop.row == "working"


def end_turn(run: Run, at: float, rules: Rules) -> None:
    task, earlier = run.task, run.task.window.loop
    task.window.add_idle_turns(task.lives.end_turn(task.steps_in_all()), rules)
    if earlier is None and task.window.loop is not None:
        _begin_loop(run, at, 1)
    elif earlier is not task.window.loop:
        _extend_loop(task, None)


def on_progress(run: Run, event: Progress, at: float, rules: Rules) -> None:
    task, now = run.task, run.clock.now
    changes_the_risk = event.estimated_remaining_s is not None and task.budget.deadline_at is not None
    run.untroubled &= (
        run.loop.row == "working" and task.evidence.moved_at is not None and not changes_the_risk
    )
    if event.normalizer:
        _follow_normalizer(task, event.normalizer)
    if event.estimated_remaining_s is not None:
        task.budget.estimate(event.estimated_remaining_s, now)
    if event.progress and task.evidence.progress.is_new(progress := fingerprint(event.progress)):
        # The next step stands for the one that brought this progress, as if it had carried it.
        task.note_progress(now, steps_excused=1, value=progress)
        if run.undeclared:
            run.undeclared.forget_successes()


def _add_spend(run: Run, tokens: int, usd: float | None, rules: Rules) -> None:
    task = run.task
    before, tokens = task.tokens, task.tokens + tokens
    task.tokens = tokens if tokens < 2**53 else 2**53
    if usd:
        task.usd = round(task.usd + usd, 9)
    if task.allowance.is_limited:
        # A framework looks at its cap between calls, so the call that passes it is no fault.
        if task.stop.max_tokens is not None and task.stop.max_tokens < before < tokens:
            task.allowance.broken = task.allowance.broken or "max_tokens"
        if spend.row(run, rules) != run.spend.row:
            run.untroubled = False


def _weigh(task: Task, event: Action, add: Add | None, rules: Rules) -> Step:
    answer, acknowledged = event.result, False
    if event.acknowledged and not event.error_class:
        # "ok" says only that this call went through, however the producer digested it.
        answer, acknowledged = event.signature and f"{event.signature} {answer}", True
    if event.count is not None:
        task.tally = Tally.after(task.tally, event, event.count, task.steps)
        answer = answer if task.tally.keeps_pace else answer and f"{answer} {event.count}"
    result = xxh3_64_digest(answer.encode()) if answer and rules.use_results else ABSENT
    if add is not None:
        if add.result:  # whatever fresh id it returns, and however briefly it says so
            result, acknowledged = add.result, False
        elif result is not ABSENT:
            add.result = result
    error = fingerprint(event.error_class) if event.error_class else ABSENT
    basis: Basis | None
    if result is not ABSENT:
        basis, evidence = "result", result
        is_new = has_new_result = task.evidence.answers.is_new(result)
    else:
        basis, evidence, has_new_result = "error_class" if event.error_class else None, error, False
        is_new = basis is not None and task.evidence.answers.is_new(error)
    if event.progress:
        basis, evidence = "progress", xxh3_64_digest(event.progress.encode())
        is_new = task.evidence.progress.is_new(evidence)
    signature = xxh3_64_digest(event.signature.encode()) if event.signature else ABSENT
    return Step(
        event.tool,
        event.batch,
        signature,
        result,
        error,
        event.error_class,
        basis,
        is_new,
        acknowledged,
        has_new_result,
        event.detailed,
        event.found_nothing,
        evidence,
    )


def _is_paced(run: Run, step: Step, slept_s: float, paused: bool) -> bool:
    task = run.task
    if task.pace is None and not (paused or slept_s >= LEAST_SLEEP_S):
        return False
    pace = task.pace or Pace(task.window.cycle.signatures)
    is_paced = pace.is_paced(step, slept_s, paused)
    task.pace = pace.after(step.signature, step.evidence)
    # With no clock there is no `stalled` to end a wait.
    return is_paced and (run.clock.ticking or pace.slept_s <= run.rules.stall_s)


def _poll(task: Task, step: Step, tool: ToolRules, now: float) -> Poll | None:
    """The poll that the step begins or continues, while its time lasts."""
    poll = task.last_action.poll if task.last_action is not None else None
    if tool.poll_for_s is not None:
        since = now if step.is_new or task.polling_since is None else task.polling_since
        poll = Poll(step.tool, since + tool.poll_for_s, is_repeat=not step.is_new)
    elif step.is_new or not step.acknowledged:  # the sleep between two polls is part of the wait
        return None
    return poll if poll is not None and now <= poll.until else None


def _begin_loop(run: Run, at: float, steps: int) -> None:
    task, run.untroubled = run.task, False
    first_step = task.steps - steps + 1
    task.span = LoopSpan(
        first_step, task.steps, task.at_evidence, task.evidence_before(first_step), task.totals()
    )
    if task.stop.final is not None and run.identity.trace_id and 0 < at <= task.stop.final.at:
        # A call's span came after its agent's. The alarm that it would have raised is told, and ended.
        task.loop_stands_until = max(run.clock.now, task.loop_stands_until or 0.0)
        task.stop.left_a_loop = True


def _extend_loop(task: Task, earlier: Loop | None) -> None:
    """`earlier` stood before this step. A cycle that is not that one has a first step of its own."""
    span, loop = task.span, task.window.loop
    if span is None:
        return
    first_step, last_step = span.first_step, task.steps
    if type(loop) is Cycle:
        if loop is earlier or earlier is None:
            last_step = span.last_step
        elif type(earlier) is not Cycle or earlier.calls not in (loop.calls, b""):
            first_step = task.steps - loop.steps + 1
    task.span = LoopSpan(first_step, last_step, span.before, span.before_first_lap, task.totals())


def _follow_normalizer(task: Task, normalizer: str) -> None:
    """If it changes, a whole lap of a loop comes back under new digests, and none of it is recovery."""
    evidence, loop = task.evidence, task.window.loop
    was, now = read_normalizer(evidence.normalizer), read_normalizer(normalizer)
    if now.name in (was.name, "") and now.sealed_by == was.sealed_by:
        return
    evidence.normalizer = shared_name(normalizer if now.name else was.name + normalizer)
    was = was if any(was) else read_normalizer(task.lives.normalizer)
    is_new_key = now.sealed_by != was.sealed_by or "" != was.own_key != now.own_key != ""
    lap = task.window.lap_of_answers()
    if evidence.expect_again(lap if is_new_key or isinstance(loop, Cycle) else 1):
        task.start_fresh_window()
    if is_new_key and isinstance(loop, Reply):
        task.window.new_results_in_a_row = -lap
    if is_new_key and task.lives.loop is not None:
        task.lives.baseline_left = len(task.lives.shown) // WIDTH

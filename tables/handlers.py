"""What each type of event does to a run's tables. Verdicts are drawn afterwards, in checks/."""

from collections.abc import Callable
from typing import Any

from runvitals import events
from runvitals.tables.checks import inferred
from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect
from runvitals.tables.compact import shared_labels, shared_name
from runvitals.tables.limits import CheckedOutcome, FinalStop
from runvitals.tables.loop.lives import LastTurn
from runvitals.tables.loop.steps import end_turn, on_action, on_model_call, on_progress
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run
from runvitals.tables.task import Flight, Task
from runvitals.tables.waits import Leases
from runvitals.verdicts import needs_a_person

MAX_CALLS_IN_FLIGHT = 256

_IDENTITY_FIELDS = ("agent", "task_class", "parent_run_id", "trace_id", "chain_id", "remote")
_STOP_FIELDS = ("max_steps", "max_tokens", "done_tool", "stop_policy_version", "expects_outcome")


def _on_run_started(run: Run, event: events.RunStarted, at: float, rules: Rules) -> None:
    task, identity, now = run.task, run.identity, run.clock.now
    if event.relayed and (run.starts or run.agent_is_known):
        return  # the run is a trace's
    final = task.stop.final
    # Another receiver of the same trace may report its start again, even after its end.
    is_echo = (
        event.trace_id is not None
        and event.trace_id == identity.trace_id
        and (at < final.at if final else at < now or at == task.started_at)
    )
    is_live = final is None and run.starts > 0
    is_handoff = is_live and event.agent not in (None, identity.agent)
    is_reclassed = is_live and event.task_class not in (None, identity.task_class)
    _copy_given(event, identity, _IDENTITY_FIELDS)
    if event.labels is not None:
        identity.labels = shared_labels(tuple(event.labels.items()))
    if not (is_echo or is_handoff or event.relayed):
        if not (task.stop.paused or is_reclassed):
            inferred.abandon_flights(run, at)
            _count_start(run)
        _begin(run)
    run.task.end_pause(now)
    _take_limits(run, event)


def _on_user_input(run: Run, event: events.UserInput, at: float, rules: Rules) -> None:
    task = run.task
    lives = task.lives
    is_automatic = lives.is_automatic(event)
    run.untroubled &= run.loop.row == "working" and not is_automatic
    if task.stop.final is not None:
        lives.next_turn_is_automatic = is_automatic and lives.next_turn_is_automatic is not False
    if is_automatic:
        _go_on_from_last_turn(task, run.clock.now)
        end_turn(run, at, rules)
        lives.is_prompted, lives.prompted_after = True, task.steps_in_all()
        return
    inferred.hear_a_person(run)
    lives.restart_count()
    lives.last_turn, lives.is_driven, lives.is_prompted, lives.idle_turns = None, False, False, 0
    task.start_fresh_window()
    task.restart_stall_timer(run.clock.now)
    task.leases.forgive_renewals()
    task.polling_since = task.loop_stands_until = task.pace = task.stepped_at = None


def _on_run_stopped(run: Run, event: events.RunStopped, at: float, rules: Rules) -> None:
    task, clock = run.task, run.clock
    if task.stop.final is not None:
        return
    task.stop.paused = event.cause == "approval"
    if task.stop.paused:
        inferred.forget_flights(run)
        return
    deadline_at, moved_at = task.budget.deadline_at, task.evidence.moved_at
    task.stop.final = FinalStop(
        at=clock.now,
        cause=event.cause,
        detail=event.detail,
        steps=event.steps,
        last_tools=None if event.last_tools is None else tuple(event.last_tools),
        after_deadline=deadline_at is not None and clock.passed(deadline_at),
        evidence_age_s=None if moved_at is None else clock.now - moved_at,
    )
    task.leases = Leases()
    task.follow_leases(clock.now)
    if event.cause not in ("natural", "done_tool"):
        inferred.abandon_flights(run, at)
    inferred.note_stop(run)
    task.calls.clear()
    for order_id in [name for name, one in run.cancels.entries.items() if one.order == "stop"]:
        run.cancels.touch(order_id, Cancel).acknowledged = True
    task.stop.left_a_loop = _leaves_a_loop(run)
    if event.cause == "natural" and not task.steps:
        task.lives.restart_count()  # it found nothing to do
    if clock.ticking and (task.lives.loop or task.lives.is_driven):
        # It will be back. To end the alarm at each stop would page once for each life.
        task.loop_stands_until = clock.now + rules.restart_window_s / (rules.restart_runs - 1)


def _leaves_a_loop(run: Run) -> bool:
    """Not one that it was just getting out of, a quick poller's, or one that people do not hear of."""
    loop, is_getting_out = run.task.standing_loop(), run.task.window.new_results_in_a_row > 0
    if loop is None or is_getting_out or loop.row == "stuck_loop:natural_restarts":
        return False
    return run.loop.verdict != "resolved" and needs_a_person(run.severity_of("loop", loop.row))


def _is_scheduled(run: Run) -> bool:
    """The policy expects it to start over, and it may well find nothing new."""
    who, jobs = run.identity, run.policy.schedules
    return bool(jobs) and any(job.matches(who.agent, who.task_class, who.labels) for job in jobs.values())


def _count_start(run: Run) -> None:
    task = run.task
    if run.clock.ticking and not _is_scheduled(run):
        was_natural = task.stop.final is not None and task.stop.final.cause == "natural"
        task.lives.note_start(run.clock.now, was_natural, task.at_evidence, run.rules)
        task.lives.at_last_start = task.totals()
        if task.lives.loop is not None and task.window.loop is None:
            task.span = task.window.cleared_by = None  # of a loop that is over


def _begin(run: Run) -> None:
    run.starts += 1
    run.retries.attempts.clear()  # a restarted process counts from 1 again
    task = run.task
    if run.starts == 1 and task.evidence.moved_at is None:
        task.restart_stall_timer(run.clock.now)
    is_disputed = run.stop.verdict == "false_complete" or (
        task.stop.disputed and run.stop.verdict != "resolved"
    )
    if task.stop.final is not None:
        task.lives.is_driven &= (run.loop.row or "").startswith("stuck_loop")
        if _is_scheduled(run):
            task.lives.next_turn_is_automatic = False
            if run.undeclared:
                run.undeclared.forget_successes()
        if run.undeclared:
            run.undeclared.undone = None
        run.task = _next_task(task, run.clock.now)
    elif run.stop.row == "false_complete" and not task.stop.disputed:
        task.stop.outcome = None  # it was about a task that had been forgotten
    run.task.stop.disputed = is_disputed


def _next_task(last: Task, now: float) -> Task:
    lives, spent = last.lives, last.totals()
    task = Task(started_at=now, idle_since=now, lives=lives, span=last.span and last.span.less(spent))
    lives.remember(last.evidence)
    lives.steps += last.steps
    lives.unsigned, lives.unjudged = lives.unsigned + last.unsigned, lives.unjudged + last.unjudged
    lives.normalizer = last.evidence.normalizer or lives.normalizer
    lives.at_news = lives.at_news.less(spent)
    lives.at_last_start = lives.at_last_start and lives.at_last_start.less(spent)
    was_automatic, lives.next_turn_is_automatic, lives.last_turn = lives.next_turn_is_automatic, None, None
    if was_automatic is not False:
        lives.last_turn = LastTurn(last.window, last.evidence, last.at_evidence.less(spent))
        lives.awaits_news = True
    if was_automatic:
        _go_on_from_last_turn(task, now)
    return task


def _go_on_from_last_turn(task: Task, now: float) -> None:
    turn = task.lives.last_turn
    if turn is not None and task.stop.final is None and not task.is_waiting():
        task.window, task.evidence, task.at_evidence = turn.window, turn.evidence, turn.at_evidence
        task.lives.last_turn, task.lives.is_driven = None, True
        task.restart_stall_timer(now)


def _take_limits(run: Run, event: events.RunStarted) -> None:
    _copy_given(event, run.task.stop, _STOP_FIELDS)
    _copy_given(event, run.task.allowance, ("budget_tokens", "budget_usd", "budget_steps"))
    budget = run.task.budget
    if event.deadline_at is not None:
        budget.tighten(event.deadline_at)
    if event.cleanup_margin_s is not None:
        budget.margin_s = event.cleanup_margin_s
    estimate_s = event.estimated_remaining_s
    if estimate_s is None and budget.estimate_s is None:
        estimate_s = run.rules.estimated_remaining_s
    if estimate_s is not None:
        budget.estimate(estimate_s, run.clock.now)


def _copy_given(event: events.RunStarted, target: object, names: tuple[str, ...]) -> None:
    for name in names:
        if (value := getattr(event, name)) is not None:
            setattr(target, name, shared_name(value) if type(value) is str else value)


def _on_action_started(run: Run, event: events.ActionStarted, at: float, rules: Rules) -> None:
    calls, timeout_s = run.task.calls, event.timeout_s
    if timeout_s is None:
        timeout_s = (run.policy.tools and run.policy.tool_rules(event.tool).timeout_s) or rules.silence_s
    until = run.clock.now + timeout_s
    calls[event.call_id] = Flight(until, event.tool, at, event.signature, event.access, event.relayed)
    if len(calls) > MAX_CALLS_IN_FLIGHT:
        del calls[min(calls, key=lambda call_id: calls[call_id].until)]


def _on_heartbeat(run: Run, event: events.Heartbeat, at: float, rules: Rules) -> None:
    if run.task.evidence.moved_at is None:
        run.untroubled = False  # its only timer is its silence, which would otherwise wake it for nothing


def _on_lease(run: Run, event: events.Lease, at: float, rules: Rules) -> None:
    task = run.task
    if task.stop.final is None:
        # Lease after lease would cover and uncover one loop, and page for it each time.
        is_looping = event.kind == "dependency" and task.standing_loop() is not None and not task.is_waiting()
        task.leases.take(event, run.clock.now, 0 if is_looping else rules.max_renewals)
        task.follow_leases(run.clock.now)
        if event.kind == "approval":
            inferred.forget_flights(run)


def _on_other(run: Run, event: events.Event, at: float, rules: Rules) -> None:
    task, now = run.task, run.clock.now
    if type(event) is events.EffectIntent:
        run.effects.touch(event.operation_id, Effect).intend(event, at, now, run.starts)
        task.intent_after = task.steps
        for flight in task.calls.values():
            flight.is_declared = True
    elif type(event) is events.EffectTransport:
        run.effects.touch(event.operation_id, Effect).note_transport(event, at)
    elif type(event) is events.EffectProbe:
        run.effects.touch(event.operation_id, Effect).read(event, at)
    elif type(event) is events.CancelRequested:
        run.cancels.touch(event.target, Cancel).request(now)
    elif type(event) is events.CancelAcknowledged:
        run.cancels.touch(event.target, Cancel).acknowledged = True
    elif type(event) is events.Order and not (order := run.cancels.touch(event.order_id, Cancel)).order:
        order.order, order.by, order.requested_at = event.action, event.by, now
        order.acknowledged |= event.action == "stop" and task.stop.final is not None
    elif type(event) is events.GuardActed and event.order_id and not event.shadow:
        run.cancels.touch(event.order_id, Cancel).acknowledged = True
    elif type(event) is events.Outcome and event.source == "model":
        task.stop.model_claimed_success = event.verified
    elif type(event) is events.Outcome:
        task.stop.outcome = CheckedOutcome(event.verified, event.source, event.receipt_ref)
        task.stop.disputed &= not event.verified
    elif type(event) is events.LeaseReleased:
        task.leases.release(event.lease_id)
        task.follow_leases(now, released=True)
        task.end_pause(now)
    elif type(event) is events.RetryPolicy:
        run.retries.declare(event)
    elif type(event) is events.Gap:
        task.events_lost = min(task.events_lost + event.lost, 2**53)


# `at` is the event's own time, which is behind the run's clock if the event came late.
HANDLERS: dict[type[events.Event], Callable[[Run, Any, float, Rules], None]] = {
    **dict.fromkeys(events.EVENT_TYPES.values(), _on_other),
    events.RunStarted: _on_run_started,
    events.ActionStarted: _on_action_started,
    events.Action: on_action,
    events.ModelCall: on_model_call,
    events.Progress: on_progress,
    events.Heartbeat: _on_heartbeat,
    events.UserInput: _on_user_input,
    events.Lease: _on_lease,
    events.RunStopped: _on_run_stopped,
}

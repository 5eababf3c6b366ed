"""What each type of event does to a run's tables. Verdicts are drawn afterwards, in checks/."""

from collections.abc import Callable
from typing import Any

from runvitals import events
from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import MAX_CALLS_IN_FLIGHT, Run
from runvitals.tables.state.leases import Leases
from runvitals.tables.state.sharing import shared_labels, shared_name
from runvitals.tables.state.stop_receipt import CheckedOutcome, FinalStop
from runvitals.tables.steps import on_action, on_model_call, on_progress
from runvitals.tables.task import Task

_IDENTITY_FIELDS = ("agent", "task_class", "parent_run_id", "trace_id")
_STOP_FIELDS = ("max_steps", "max_tokens", "done_tool", "stop_policy_version", "expects_outcome")


def _on_run_started(run: Run, event: events.RunStarted, at: float, rules: Rules) -> None:
    now = run.clock.now
    run.starts += 1
    if run.task.stop.final is not None:
        run.task = Task(started_at=now)
    run.retries.attempts.clear()  # a restarted process counts from 1 again
    _copy_given(event, run.identity, _IDENTITY_FIELDS)
    if event.labels is not None:
        run.identity.labels = shared_labels(tuple(event.labels.items()))
    _copy_given(event, run.task.stop, _STOP_FIELDS)
    _copy_given(event, run.task.allowance, ("budget_tokens", "budget_usd"))
    budget = run.task.budget
    if event.deadline_at is not None:
        budget.tighten(event.deadline_at)
    if event.cleanup_margin_s is not None:
        budget.margin_s = event.cleanup_margin_s
    estimate_s = event.estimated_remaining_s
    if estimate_s is None and budget.estimate_s is None:
        estimate_s = run.rules.estimated_remaining_s
    if estimate_s is not None:
        budget.estimate(estimate_s, now)


def _copy_given(event: events.RunStarted, target: object, names: tuple[str, ...]) -> None:
    for name in names:
        if (value := getattr(event, name)) is not None:
            setattr(target, name, shared_name(value) if isinstance(value, str) else value)


def _on_action_started(run: Run, event: events.ActionStarted, at: float, rules: Rules) -> None:
    calls = run.task.calls
    calls[event.call_id] = run.clock.now + (rules.silence_s if event.timeout_s is None else event.timeout_s)
    if len(calls) > MAX_CALLS_IN_FLIGHT:
        del calls[min(calls, key=calls.__getitem__)]


def _on_user_input(run: Run, event: events.UserInput, at: float, rules: Rules) -> None:
    run.task.start_fresh_window()
    run.task.restart_stall_timer(run.clock.now)


def _on_retry_policy(run: Run, event: events.RetryPolicy, at: float, rules: Rules) -> None:
    run.retries.declare(event)


def _on_lease(run: Run, event: events.Lease, at: float, rules: Rules) -> None:
    if run.task.stop.final is None:
        run.task.leases.take(event, run.clock.now, rules.max_renewals)
        run.task.follow_leases(run.clock.now)


def _on_lease_released(run: Run, event: events.LeaseReleased, at: float, rules: Rules) -> None:
    task, now = run.task, run.clock.now
    task.leases.release(event.lease_id)
    task.follow_leases(now, released=True)
    if task.stop.paused:
        task.stop.paused = False
        task.restart_stall_timer(now)


def _on_effect_intent(run: Run, event: events.EffectIntent, at: float, rules: Rules) -> None:
    run.effects.touch(event.operation_id, Effect).intend(event, at, run.clock.now, run.starts)


def _on_effect_transport(run: Run, event: events.EffectTransport, at: float, rules: Rules) -> None:
    run.effects.touch(event.operation_id, Effect).note_transport(event, at)


def _on_effect_probe(run: Run, event: events.EffectProbe, at: float, rules: Rules) -> None:
    run.effects.touch(event.operation_id, Effect).read(event, at)


def _on_cancel_requested(run: Run, event: events.CancelRequested, at: float, rules: Rules) -> None:
    run.cancels.touch(event.target, Cancel).request(run.clock.now)


def _on_cancel_acknowledged(run: Run, event: events.CancelAcknowledged, at: float, rules: Rules) -> None:
    run.cancels.touch(event.target, Cancel).acknowledged = True


def _on_run_stopped(run: Run, event: events.RunStopped, at: float, rules: Rules) -> None:
    task, clock = run.task, run.clock
    if task.stop.final is not None:
        return
    task.stop.paused = event.cause == "approval"
    if task.stop.paused:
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
    task.calls.clear()


def _on_outcome(run: Run, event: events.Outcome, at: float, rules: Rules) -> None:
    if event.source == "model":
        run.task.stop.model_claimed_success = event.verified
    else:
        run.task.stop.outcome = CheckedOutcome(event.verified, event.source, event.receipt_ref)


def _on_gap(run: Run, event: events.Gap, at: float, rules: Rules) -> None:
    run.task.events_lost = min(run.task.events_lost + event.lost, 2**53)


def _changes_no_table(run: Run, event: events.Event, at: float, rules: Rules) -> None:
    pass


# `at` is the event's own time, which is behind the run's clock if the event came late.
HANDLERS: dict[type[events.Event], Callable[[Run, Any, float, Rules], None]] = {
    events.RunStarted: _on_run_started,
    events.ActionStarted: _on_action_started,
    events.Action: on_action,
    events.Progress: on_progress,
    events.Heartbeat: _changes_no_table,
    events.UserInput: _on_user_input,
    events.RetryPolicy: _on_retry_policy,
    events.Lease: _on_lease,
    events.LeaseReleased: _on_lease_released,
    events.EffectIntent: _on_effect_intent,
    events.EffectTransport: _on_effect_transport,
    events.EffectProbe: _on_effect_probe,
    events.CancelRequested: _on_cancel_requested,
    events.CancelAcknowledged: _on_cancel_acknowledged,
    events.RunStopped: _on_run_stopped,
    events.Outcome: _on_outcome,
    events.Resolution: _changes_no_table,
    events.ModelCall: on_model_call,
    events.GuardActed: _changes_no_table,
    events.Gap: _on_gap,
}

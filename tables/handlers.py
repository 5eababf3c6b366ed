"""What each type of event does to a run's tables. Verdicts are drawn afterwards, in checks/."""

from collections.abc import Callable
from typing import Any

from runvitals import events
from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import MAX_CALLS_IN_FLIGHT, Run
from runvitals.tables.state.stop_receipt import CheckedOutcome
from runvitals.tables.steps import on_action, on_model_call, on_progress
from runvitals.tables.turns import on_run_started, on_run_stopped, on_user_input


def _on_action_started(run: Run, event: events.ActionStarted, at: float, rules: Rules) -> None:
    calls, timeout_s = run.task.calls, event.timeout_s
    if timeout_s is None and run.policy.tools:
        timeout_s = run.policy.tool_rules(event.tool).timeout_s
    calls[event.call_id] = run.clock.now + (rules.silence_s if timeout_s is None else timeout_s)
    if len(calls) > MAX_CALLS_IN_FLIGHT:
        del calls[min(calls, key=calls.__getitem__)]


def _on_heartbeat(run: Run, event: events.Heartbeat, at: float, rules: Rules) -> None:
    if run.task.evidence.moved_at is None:
        run.untroubled = False  # its only timer is its silence, which would otherwise wake it for nothing


def _on_retry_policy(run: Run, event: events.RetryPolicy, at: float, rules: Rules) -> None:
    run.retries.declare(event)


def _on_lease(run: Run, event: events.Lease, at: float, rules: Rules) -> None:
    task = run.task
    if task.stop.final is None:
        # Lease after lease would cover and uncover one loop, and page for it each time.
        is_looping = event.kind == "dependency" and task.standing_loop() is not None and not task.is_waiting()
        task.leases.take(event, run.clock.now, 0 if is_looping else rules.max_renewals)
        task.follow_leases(run.clock.now)


def _on_lease_released(run: Run, event: events.LeaseReleased, at: float, rules: Rules) -> None:
    task, now = run.task, run.clock.now
    task.leases.release(event.lease_id)
    task.follow_leases(now, released=True)
    task.end_pause(now)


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


def _on_outcome(run: Run, event: events.Outcome, at: float, rules: Rules) -> None:
    if event.source == "model":
        run.task.stop.model_claimed_success = event.verified
    else:
        run.task.stop.outcome = CheckedOutcome(event.verified, event.source, event.receipt_ref)
        run.task.stop.disputed &= not event.verified


def _on_gap(run: Run, event: events.Gap, at: float, rules: Rules) -> None:
    run.task.events_lost = min(run.task.events_lost + event.lost, 2**53)


def _changes_no_table(run: Run, event: events.Event, at: float, rules: Rules) -> None:
    pass


# `at` is the event's own time, which is behind the run's clock if the event came late.
HANDLERS: dict[type[events.Event], Callable[[Run, Any, float, Rules], None]] = {
    events.RunStarted: on_run_started,
    events.ActionStarted: _on_action_started,
    events.Action: on_action,
    events.Progress: on_progress,
    events.Heartbeat: _on_heartbeat,
    events.UserInput: on_user_input,
    events.RetryPolicy: _on_retry_policy,
    events.Lease: _on_lease,
    events.LeaseReleased: _on_lease_released,
    events.EffectIntent: _on_effect_intent,
    events.EffectTransport: _on_effect_transport,
    events.EffectProbe: _on_effect_probe,
    events.CancelRequested: _on_cancel_requested,
    events.CancelAcknowledged: _on_cancel_acknowledged,
    events.RunStopped: on_run_stopped,
    events.Outcome: _on_outcome,
    events.Resolution: _changes_no_table,
    events.ModelCall: on_model_call,
    events.GuardActed: _changes_no_table,
    events.Gap: _on_gap,
}

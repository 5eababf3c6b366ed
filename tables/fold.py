"""The fold: a run's state and one record in; the new state, verdict changes and next due time out.

Each function changes the run in place, appends to `changes`, and returns the run, or None once it is
forgotten. An event first acts as a tick at its observed time, so ticks change when news is told, never what.
"""

from math import inf

from xxhash import xxh3_64_digest

from runvitals.events import (
    Action,
    ActionStarted,
    EffectProbe,
    Event,
    GuardActed,
    Heartbeat,
    ModelCall,
    Order,
    Outcome,
    Resolution,
    RunStarted,
)
from runvitals.tables.across.signalling import LATE_S, Signaller
from runvitals.tables.checks.deadline import can_stall
from runvitals.tables.handlers import HANDLERS
from runvitals.tables.judging import expire, judge, repeat_alarms, resolve, retention_s, write
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import FULL_BYTES, Run
from runvitals.tables.slow_clock import JITTER_S, follow_lag
from runvitals.verdicts import VerdictChange

_FROM_PEOPLE = frozenset({Resolution, Order})
_FROM_OUTSIDE = _FROM_PEOPLE | {Outcome, EffectProbe}
_CALLS = frozenset({Action, ModelCall})
_ROUTINE = frozenset({ActionStarted, Action, Heartbeat, ModelCall})


def apply_event(
    run: Run | None,
    event: Event,
    observed_at: float,
    policy: Policy,
    changes: list[VerdictChange],
    signaller: Signaller | None = None,
) -> Run:
    """`policy` serves only to open a run."""
    if run is not None and run.due_at < observed_at:
        run = apply_tick(run, observed_at, changes, signaller)
    if run is None:
        run = Run(event.run_id, policy, observed_at)
    at = event.ts
    if event_id := event.id:
        latest, earlier = run.event_ids, run.earlier_ids
        if event_id[0] != "#" or (resent := earlier.had_numbered(event_id)) is None:
            mark = xxh3_64_digest(event_id.encode())
            resent = latest.rfind(mark) >= 0 or (at <= earlier.newest_ts and earlier.has(mark))
            if not resent:
                run.event_ids = latest = latest + mark
                if len(latest) >= FULL_BYTES:
                    run.event_ids = earlier.take_oldest(latest, run.clock.now, observed_at)
        if resent:
            run.resent = True
            return run
    run.resent = False

    kind, clock = type(event), run.clock
    rules = run.rules if run.policy.varies else run.policy.defaults
    if (
        run.untroubled
        and kind in _ROUTINE
        and at <= clock.wake_at
        and 0 <= observed_at - at - clock.lag_s <= JITTER_S
        and not run.alarmed_late
    ):
        clock.arrive(at, observed_at)
        run.heard_at = clock.now
        HANDLERS[kind](run, event, at, rules)
        if run.untroubled:
            run.due_at = clock.observed_wake() + rules.tick_grace_s
            if kind in _CALLS and signaller is not None:
                signaller.note_call(run, event, observed_at - at > LATE_S)  # type: ignore[arg-type]
            return run
        was, is_back = run.loop.row, False
    else:
        if run.policy.is_a_part:
            run.policy = run.policy.whole() or policy
            rules = run.rules
        was = run.loop.row if run.task.stop.final is None else "ended"
        if (own_time := _move_clock(run, event, observed_at, rules, changes)) is None:
            return apply_event(None, event, observed_at, policy, changes, signaller)
        is_back = run.alarmed_late and kind not in _FROM_OUTSIDE and clock.ticking and not clock.is_late()
        HANDLERS[kind](run, event, own_time, rules)
        if run.untroubled and kind in _ROUTINE and not (is_back or clock.skewed):
            run.due_at = clock.observed_wake() + rules.tick_grace_s
            if signaller is not None:
                signaller.note(run, event, observed_at, was)
            return run
    if kind is RunStarted:
        rules = run.rules

    pending = judge(run, rules)
    if type(event) is Resolution:
        write(run, pending, changes)
        pending = resolve(run, event)
    if is_back:
        run.alarmed_late, pending = False, pending + repeat_alarms(run, pending)
    if pending:
        write(run, pending, changes)
    _plan_ahead(run, rules)
    if signaller is not None:
        signaller.note(run, event, observed_at, was)
    return run


def apply_tick(
    run: Run, observed_at: float, changes: list[VerdictChange], signaller: Signaller | None = None
) -> Run | None:
    """Fire the timers whose wait, and the grace on top, have gone by in observed time."""
    while run.due_at < observed_at:
        if not _fire_timer(run, changes, signaller):
            return None
    return run


def finish(
    run: Run, observed_at: float, changes: list[VerdictChange], signaller: Signaller | None = None
) -> Run | None:
    """The end of a replay: no event can be on its way, so no grace is needed."""
    while run.clock.observed_wake() <= observed_at:
        if not _fire_timer(run, changes, signaller):
            return None
    return run


def _move_clock(
    run: Run, event: Event, observed_at: float, rules: Rules, changes: list[VerdictChange]
) -> float | None:
    """Returns the event's time as far as it is believed, or None if the run was forgotten before then."""
    at, kind, clock = event.ts, type(event), run.clock
    if kind in _FROM_PEOPLE and clock.is_late():
        at = min(at, clock.now_at_arrival + observed_at - clock.arrived_at)  # history stays history
    elif not -JITTER_S <= observed_at - at - clock.lag_s <= JITTER_S:
        follow_lag(run, at, observed_at, rules)
    if skewed := at > observed_at + rules.max_skew_s:
        run.earlier_ids.newest_ts = max(run.earlier_ids.newest_ts, at)
        at = observed_at
    while clock.ticking and clock.wake_at < at:
        if not _fire_timer(run, changes):
            return None
    if not clock.ticking:
        at = _start_clock(run, at, event)
    clock.arrive(at, observed_at)
    clock.skewed = skewed
    if kind not in _FROM_PEOPLE:  # what a person does is no sign that the agent lives
        run.heard_at = clock.now
    if not (run.agent_is_known or kind in _FROM_OUTSIDE):
        is_a_relays = getattr(event, "relayed", None) or (kind is GuardActed and run.undeclared is not None)
        if not is_a_relays:
            run.agent_is_known, run.task.idle_since = True, max(run.task.idle_since, clock.now)
    return at


def _start_clock(run: Run, at: float, event: Event) -> float:
    """A run's clock starts at its first timed event. A person's resolution does not give a transcript one."""
    if at == 0 or (run.seq and type(event) in _FROM_PEOPLE):
        return 0.0
    task = run.task
    run.clock.ticking = True
    task.started_at = task.idle_since = task.budget.counted_from = at
    return at


def _fire_timer(run: Run, changes: list[VerdictChange], signaller: Signaller | None = None) -> bool:
    """Returns False if the timer was the run's retention."""
    clock, rules = run.clock, run.rules
    if clock.ticking:
        if run.untroubled:
            # Routine events left the timer where it was. Judging the same instant again puts it back.
            set_for = clock.wake_at
            judge(run, rules)
            _plan_ahead(run, rules)
            if clock.wake_at > set_for:
                return True
        was = run.loop.row
        clock.fire()
        write(run, judge(run, rules), changes)
        if signaller is not None and run.loop.row == "unreachable" != was:
            signaller.note_child(run, timer_at=run.due_at)
        if not _retention_has_passed(run, rules):
            _plan_ahead(run, rules)
            return True
    write(run, expire(run), changes)
    return False


def _plan_ahead(run: Run, rules: Rules) -> None:
    """Add retention to the timers that the checks have just set, and note when the run is due."""
    clock = run.clock
    if not clock.ticking:
        clock.wake_at = inf  # with no clock, retention is the only timer
    _retention_has_passed(run, rules)
    run.untroubled = is_untroubled(run, rules)
    run.due_at = clock.observed_wake() + rules.tick_grace_s


def _retention_has_passed(run: Run, rules: Rules) -> bool:
    clock = run.clock
    # A transcript in a file was never observed, so there is nothing to count its retention from.
    is_held = run.task.is_waiting() if clock.ticking else not clock.arrived_at
    return not is_held and clock.passed(clock.now_at_arrival + retention_s(run, rules))


def is_untroubled(run: Run, rules: Rules) -> bool:
    """Of a run that was just judged: no routine event would end its verdicts, as one ends a silence.

    Such an event is spared the checks, as it can only put a timer back. A handler that finds more in one
    unsets `run.untroubled`. This only saves time: a property test holds it to what judging every event gives.
    """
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
        and not (can_stall(run) and clock.passed(task.idle_since + rules.stall_s))
        and not clock.passed(run.heard_at + rules.silence_s)
    )

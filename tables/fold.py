"""The fold: a run's state and one record in; the new state, verdict changes and next due time out.

Each step changes the run in place, appends to `changes`, and returns the run, or None once it is
forgotten. An event first acts as a tick at its observed time, so ticks change when news is told, never what.
"""

from collections.abc import Iterable
from math import inf
from typing import Any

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
    Progress,
    Resolution,
    RetryPolicy,
    RunStarted,
    UserInput,
)
from runvitals.tables.across.signalling import LATE_S, ON_ROUTINE, Signaller
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.tables.checks.deadline import can_stall
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.handlers import HANDLERS
from runvitals.tables.judging import close, expire, judge, repeat_alarms, resolve, retention_s, write
from runvitals.tables.keyed import CAUSES
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import FULL_BYTES, Run
from runvitals.tables.slow_clock import JITTER_S, follow_lag
from runvitals.verdicts import VerdictChange

_FROM_PEOPLE = frozenset({Resolution, Order})
_FROM_OUTSIDE = _FROM_PEOPLE | {Outcome, EffectProbe}
_ROUTINE = frozenset({ActionStarted, Action, Heartbeat, ModelCall, Progress, UserInput, RetryPolicy})


def resolves_an_incident(event: Event) -> bool:
    """Or it only marks an earlier alarm. Either way, it neither opens nor touches the run that it names."""
    return type(event) is Resolution and (event.check in GROUP_CHECKS or event.raised_at is not None)


class RunFold:
    """With no `signaller`, runs tell their groups nothing."""

    encode, decode = staticmethod(encode_run), staticmethod(decode_run)

    def __init__(self, policy: Policy, signaller: Signaller | None = None) -> None:
        self.policy, self.signaller = policy, signaller
        self._moves_live_runs = False

    def adopt(self, policy: Policy, live: bool, schedules: Iterable[str] = (), at: float = 0) -> None:
        """For new runs and those that begin afresh and, if `live`, for the others at their next event."""
        self.policy.note_in_force()  # runs that keep it must find it
        self.policy, self._moves_live_runs = policy, live
        if self.signaller is not None:
            self.signaller.note_policy(policy, schedules, at)

    def apply(
        self, run: Run | None, event: Event, observed_at: float, changes: list[VerdictChange]
    ) -> Run | None:
        kind, at = type(event), event.ts
        if run is None or run.due_at < observed_at or run.policy is not self.policy or kind is Resolution:
            if resolves_an_incident(event):
                return self._pass_on(run, event, observed_at)
            run = self._prepare(run, event, observed_at, changes)
        if event_id := event.id:
            latest, earlier = run.event_ids, run.earlier_ids
            resent: object
            if event_id[0] != "#" or (resent := earlier.had_numbered(event_id)) is None:
                mark = xxh3_64_digest(event_id.encode())
                resent = latest.rpartition(mark)[1] or (at <= earlier.newest_ts and earlier.has(mark))
                if not resent:
                    run.event_ids = latest = latest + mark
                    if len(latest) >= FULL_BYTES:
                        run.event_ids = earlier.take_oldest(latest, run.clock.now, observed_at)
            if resent:
                run.resent = True
                return run
        run.resent = False

        clock = run.clock
        rules = run.rules if run.policy.varies else run.policy.defaults
        lag_s = observed_at - at
        if (
            run.untroubled
            and kind in _ROUTINE
            and at <= clock.wake_at
            and at <= observed_at + rules.max_skew_s
        ):
            if (clock.lag_s or lag_s > rules.max_skew_s) and abs(lag_s - clock.lag_s) > JITTER_S:
                follow_lag(run, at, observed_at, rules)
            if at > clock.now and observed_at >= clock.arrived_at:  # `arrive`, without the call
                clock.now = clock.horizon = clock.now_at_arrival = at
                clock.arrived_at = observed_at
            else:
                clock.arrive(at, observed_at)
            run.heard_at = clock.now
            HANDLERS[kind](run, event, at, rules)
            if run.untroubled:
                run.due_at = clock.arrived_at + (clock.wake_at - clock.now) + rules.tick_grace_s
                if kind in ON_ROUTINE and self.signaller is not None:
                    ON_ROUTINE[kind](self.signaller, run, event, lag_s > LATE_S)
                return run
            was, is_back = run.loop.row, False
        else:
            was = run.loop.row if run.task.stop.final is None else "ended"
            if (own_time := _move_clock(run, event, observed_at, rules, changes)) is None:
                return self.apply(None, event, observed_at, changes)
            is_back = run.alarmed_late and kind not in _FROM_OUTSIDE and clock.ticking and not clock.is_late()
            HANDLERS[kind](run, event, own_time, rules)
        _judge_event(run, event, is_back, changes)
        if self.signaller is not None:
            self.signaller.note(run, event, observed_at, was)
        return run

    def tick(self, run: Run, now: float, changes: list[VerdictChange]) -> Run | None:
        """Fire the timers whose wait, and the grace on top, have gone by in observed time."""
        while run.due_at < now:
            if not _fire_timer(run, changes, self.signaller):
                return None
        return run

    def finish(self, run: Run, now: float, changes: list[VerdictChange]) -> Run | None:
        """The end of a replay: no event can be on its way, so no grace is needed."""
        while run.clock.observed_wake() <= now:
            if not _fire_timer(run, changes, self.signaller):
                return None
        return run

    def close(self, key: str, run: Run | None, cause: str, at: float) -> list[VerdictChange]:
        if run is None:
            # Its count is lost, and a `seq` of 1 would mean a new run.
            run = Run(key, self.policy, at, seq=-1)
            run.clock.arrive(at, at)
        changes: list[VerdictChange] = []
        write(run, close(run, cause, CAUSES[cause]), changes)
        if self.signaller is not None:
            self.signaller.note_closed(run, at)
        return changes

    def _pass_on(self, run: Run | None, event: Any, at: float) -> Run | None:
        if self.signaller is not None and event.raised_at is None:
            self.signaller.note_resolution(event, at)
        return run

    def _prepare(self, run: Run | None, event: Event, at: float, changes: list[VerdictChange]) -> Run:
        """The run as the event finds it: brought up to its time, or opened, and under the right policy."""
        run = run and self.tick(run, at, changes)
        if run is None:
            return Run(event.run_id, self.policy, at)
        takes_ours = self._moves_live_runs or (type(event) is RunStarted and run.task.stop.final is not None)
        policy = self.policy if takes_ours else run.policy
        if policy.is_a_part:
            policy = policy.whole() or self.policy
        if policy is not run.policy:
            run.untroubled &= policy == run.policy
            run.policy = policy
        return run


def _judge_event(run: Run, event: Event, is_back: bool, changes: list[VerdictChange]) -> None:
    """`is_back` says that the run is on time again, after an alarm that came late."""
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


def _move_clock(
    run: Run, event: Event, observed_at: float, rules: Rules, changes: list[VerdictChange]
) -> float | None:
    """Returns the event's time as far as it is believed, or None if the run was forgotten before then."""
    at, kind, clock = event.ts, type(event), run.clock
    if kind in _FROM_PEOPLE and clock.is_late():
        at = min(at, clock.now_at_arrival + observed_at - clock.arrived_at)  # history stays history
    elif abs(observed_at - at - clock.lag_s) > JITTER_S:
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
        and not (task.stop.paused or clock.skewed or run.alarmed_late)
        # Neither of its timers may be waiting on a call in flight.
        and not (can_stall(run) and clock.passed(task.idle_since + rules.stall_s))
        and not clock.passed(run.heard_at + rules.silence_s)
    )

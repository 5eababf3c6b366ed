"""An agent's clock that was behind is put right. The leap in its times is no time that has passed."""

from msgspec.structs import replace

from runvitals.tables.policy.rules import Rules
from runvitals.tables.run import Run

JITTER_S = 5.0
"""A lag that changes by no more than this is steady, and need not be followed."""
_STEADY_S = 1


def follow_lag(run: Run, ts: float, observed_at: float, rules: Rules) -> None:
    """A slow clock keeps one lag while time goes by. Late history does not: it comes in a rush."""
    clock, lag_s = run.clock, observed_at - ts
    if not ts or (lag_s <= rules.max_skew_s and not clock.lag_s):
        return
    if lag_s > rules.max_skew_s:
        clock.lag_s, clock.lagging_since = lag_s, observed_at
        return
    leap_s = min(ts, observed_at) - clock.now_at_arrival - (observed_at - clock.arrived_at)
    if clock.ticking and clock.arrived_at - clock.lagging_since >= _STEADY_S and leap_s > rules.max_skew_s:
        _move_times(run, leap_s)
    clock.lag_s = 0.0


def _move_times(run: Run, by_s: float) -> None:
    clock, task = run.clock, run.task

    def move(holder: object, *names: str) -> None:
        for name in names:
            if (at := getattr(holder, name)) is not None:
                setattr(holder, name, at + by_s)

    def move_stated(holder: object, name: str) -> None:
        """A time that the agent stated came from the slow clock if it was already past."""
        if (getattr(holder, name) or clock.arrived_at) < clock.arrived_at:
            move(holder, name)

    move(clock, "now", "horizon", "now_at_arrival", "wake_at")
    move(run, "heard_at")
    move(task, "started_at", "idle_since", "polling_since", "loop_stands_until")
    move(task.evidence, "moved_at")
    move(task.budget, "counted_from")
    task.calls = {call: until + by_s for call, until in task.calls.items()}
    if task.stop.final is not None:
        task.stop.final = replace(task.stop.final, at=task.stop.final.at + by_s)
    if task.last_action is not None and (poll := task.last_action.poll):
        task.last_action.poll = replace(poll, until=poll.until + by_s)
    move_stated(task.budget, "deadline_at")
    for lease in task.leases.valid():
        move_stated(lease, "expires_at")
    task.leases.find_next_expiry()
    for effect in run.effects.entries.values():
        move(effect, "in_doubt_since")
        effect.intent = effect.intent and replace(effect.intent, at=effect.intent.at + by_s)
    for cancel in run.cancels.entries.values():
        move(cancel, "requested_at")
    for timers in (run.effects.timers, run.cancels.timers):
        timers.update({subject: at + by_s for subject, at in timers.items()})
    run.untroubled = False

"""An agent's clock that was behind is put right. The leap in its times is no time that has passed."""

from functools import cache
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import fields, force_setattr

from runvitals.tables.clock import RunTime, StatedTime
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
        _move_times(run, leap_s, clock.arrived_at)
        run.task.leases.find_next_expiry()
        run.untroubled = False
    clock.lag_s = 0.0


def _move_times(held: object, by_s: float, arrived_at: float) -> None:
    """Of all the structs within `held`, as their fields' types say."""
    if isinstance(held, dict | tuple):
        for inner in held.values() if isinstance(held, dict) else held:
            _move_times(inner, by_s, arrived_at)
    elif isinstance(held, Struct):
        for name, hint in _hints(type(held)).items():
            value, kinds = getattr(held, name), (hint, *get_args(hint))
            if RunTime in kinds and isinstance(value, dict):
                value.update({key: at + by_s for key, at in value.items()})
            elif value is not None and (RunTime in kinds or (StatedTime in kinds and 0 < value < arrived_at)):
                force_setattr(held, name, value + by_s)
            else:
                _move_times(value, by_s, arrived_at)


@cache
def _hints(kind: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in fields(kind)}

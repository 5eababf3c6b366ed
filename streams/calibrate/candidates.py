"""The settings that a sweep tries, each as its difference from the starting rules."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import msgspec

from runvitals.events import ModelCall, RunStarted
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.tables.policy import DEFAULT_POLICY, Policy, build_policy
from runvitals.tables.policy.rules import Rules

Changes = Mapping[str, Any]

_MINUTE, _HOUR = 60, 3600
STALL_WINDOWS_S = (
    *(30, 45),
    *(minutes * _MINUTE for minutes in (1, 1.5, 2, 3, 4, 5, 7.5, 10, 15, 20, 30, 45)),
    *(hours * _HOUR for hours in (1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48)),
)

# As (stale_repeats, stale_window), from eager to reluctant.
_STALE_SHARES = ((3, 5), (4, 9), (4, 6), (5, 9), (6, 12), (6, 9), (7, 12), (8, 12), (9, 16), (12, 16))
_STALE_LOOKBACKS = (6, 12, 24)
_CONFIRM_WINDOWS = (1, 2, 3, 5, 8, 16, 32)
_SLOW_CLEAR_STEPS = 4
_MAX_PERIODS = (1, 3, 6, 24)
_RECURRENCE = {"recur_weight": (6, 12, 16, 64), "recur_writes": (4, 7, 32), "recur_window": (8, 24)}
_REPLIES = {"reply_repeats": (3, 4, 10, 16, 32)}
_RESTARTS = {"restart_runs": (3, 4, 10, 20, 100), "restart_window_s": (120, 3600)}


def loop_candidates(rules: Rules, runs: Sequence[RecordedRun]) -> list[Changes]:
    """Loop and hysteresis settings. The first changes nothing."""
    differences = (_difference(changes, rules) for changes in _loop_grid(rules, runs))
    return list({tuple(sorted(changes.items())): changes for changes in differences}.values())


def _loop_grid(rules: Rules, runs: Sequence[RecordedRun]) -> Iterator[Changes]:
    stale_rules: list[dict[str, Any]] = [{}, {"stale": not rules.stale}]
    stale_rules += [{"stale": True, "stale_lookback": lookback} for lookback in _STALE_LOOKBACKS]
    stale_rules += [
        {"stale": True, "stale_repeats": repeats, "stale_window": window} for repeats, window in _STALE_SHARES
    ]
    confirmations = (rules.confirm_windows, *_CONFIRM_WINDOWS)
    for clear, stale, confirm in product((rules.clear_steps, _SLOW_CLEAR_STEPS), stale_rules, confirmations):
        yield stale | {"confirm_windows": confirm, "clear_steps": clear}
    for period in _MAX_PERIODS:
        yield {"max_period": period}
    for setting, values in _rules_that_can_fire(runs).items():
        for value, confirm in product(values, (rules.confirm_windows, *_CONFIRM_WINDOWS[::3])):
            yield {setting: value, "confirm_windows": confirm}


def _rules_that_can_fire(runs: Sequence[RecordedRun]) -> dict[str, tuple[int, ...]]:
    has_replies = any(type(event) is ModelCall and event.reply for run in runs for event, _ in run.arrivals)
    restarts = any(sum(type(event) is RunStarted for event, _ in run.arrivals) > 1 for run in runs)
    return {**_RECURRENCE, **(_REPLIES if has_replies else {}), **(_RESTARTS if restarts else {})}


def _difference(changes: Changes, rules: Rules) -> Changes:
    return {key: value for key, value in changes.items() if value != getattr(rules, key)}


def candidate_policy(rules: Rules, changes: Changes, start: Policy = DEFAULT_POLICY) -> Policy:
    """Judges any run by these rules, as changed, and by the tools and schedules of `start`."""
    shared = msgspec.to_builtins({"tool": start.tools, "schedule": start.schedules})
    return build_policy({**msgspec.to_builtins(rules), **changes, **shared})


def describe(changes: Changes) -> str:
    """As a policy file spells them."""
    return ", ".join(f"{key} = {str(value).lower().removesuffix('.0')}" for key, value in changes.items())

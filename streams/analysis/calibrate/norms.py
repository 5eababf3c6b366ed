"""What healthy runs show to be normal: their pace, their spend and their tools' times. Needs no labels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runvitals.events import Action, ActionStarted
from runvitals.streams.analysis.calibrate.history import RecordedRun
from runvitals.streams.analysis.calibrate.settings import LIMITS, SETTINGS, WAIT, Edit
from runvitals.streams.analysis.calibrate.statistics import percentile
from runvitals.streams.analysis.calibrate.sweep import Sweep
from runvitals.streams.analysis.calibrate.trial import Flags
from runvitals.tables.policy import Policy

MIN_HEALTHY_RUNS = 20
MIN_SPENDING_RUNS = 30
DURATION_PERCENTILE = 95
QUIET_PERCENTILE = 99
STALL_MARGIN = 1.5
BUDGET_MARGIN = 2

_LONGEST_ESTIMATE_S = 10**9
_CALLS_OF_A_LOOP = 4


@dataclass(frozen=True)
class Timing:
    """Percentiles of healthy runs, and the two settings that follow from them."""

    median_duration_s: float
    quiet_s: float
    estimated_remaining_s: float
    stall_s: float


def is_healthy(run: RecordedRun, flags: Flags) -> bool:
    """`flags` are with the tools' times in place.

    A run that polled and then went on is healthy. Leaving it out would make the stall window too short.
    """
    ended_in_a_loop = run.is_in_a_loop and run.run_id in flags
    return run.ended_well and (run.truth == "fine" or (run.truth is None and not ended_in_a_loop))


def derive_timing(healthy: Sequence[RecordedRun], swept: Sweep, held_out: frozenset[str]) -> Timing | None:
    timed = [run for run in healthy if run.has_clock]
    known = [run for run in timed if run.run_id not in held_out]
    if not known or len(timed) < MIN_HEALTHY_RUNS:
        return None
    durations = [run.working_s for run in known]
    quiet_s = percentile([swept.quiet_s[run.run_id] for run in known], QUIET_PERCENTILE)
    return Timing(
        median_duration_s=percentile(durations, 50),
        quiet_s=quiet_s,
        estimated_remaining_s=min(math.ceil(percentile(durations, DURATION_PERCENTILE)), _LONGEST_ESTIMATE_S),
        stall_s=max(quiet_s, WAIT.rounded_up(quiet_s * STALL_MARGIN)),
    )


def derive_limits(healthy: Sequence[RecordedRun], held_out: frozenset[str]) -> dict[str, float]:
    limits = {}
    for name in LIMITS:
        reporting = [run for run in healthy if run.dearest_task[name]]
        known = [run.dearest_task[name] for run in reporting if run.run_id not in held_out]
        if known and len(reporting) >= MIN_SPENDING_RUNS:
            least = percentile(known, QUIET_PERCENTILE) * BUDGET_MARGIN
            if least <= SETTINGS[name].ladder[-1]:
                limits[name] = SETTINGS[name].rounded_up(least)
    return limits


def tool_edits(runs: Iterable[RecordedRun], policy: Policy) -> list[Edit]:
    """They only ever allow a tool more time, and no label has a say, so held-out figures stay honest."""
    longest: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    needed = set()
    for run in (run for run in runs if run.has_clock and run.ended_well):
        silence_s = policy.rules_for(run.task_class, run.agent).silence_s
        waits = [("timeout_s", tool, took_s, took_s > silence_s) for tool, took_s in _calls(run)]
        waits += [
            ("poll_for_s", tool, took_s, calls >= _CALLS_OF_A_LOOP) for tool, took_s, calls in polls_of(run)
        ]
        for setting, tool, took_s, is_alarming in waits:
            own = longest[tool, setting]
            own[run.run_id] = max(took_s, own.get(run.run_id, 0))
            if is_alarming:
                needed.add((tool, setting))
    edits = []
    for tool, setting in sorted(needed):
        if len(seconds := list(longest[tool, setting].values())) >= MIN_HEALTHY_RUNS:
            usual_s, old = percentile(seconds, QUIET_PERCENTILE), getattr(policy.tool_rules(tool), setting)
            new = WAIT.rounded_up(usual_s * STALL_MARGIN)
            least = old or (policy.defaults.silence_s if setting == "timeout_s" else 0)
            if usual_s >= least and new > least:
                edits.append(Edit(("tool", tool), setting, old, new))
    return edits


def _calls(run: RecordedRun) -> Iterator[tuple[str, float]]:
    """How long each call took that gave no timeout of its own, and succeeded."""
    began_at = {}
    for event, _ in run.arrivals:
        if isinstance(event, ActionStarted) and event.timeout_s is None:
            began_at[event.call_id] = event.ts
        elif isinstance(event, Action):
            since = began_at.pop(event.call_id or "", 0)
            if since and not event.error_class:
                yield event.tool, event.ts - since


class _Poll(NamedTuple):
    result: str
    since: float
    calls: int


def polls_of(run: RecordedRun) -> Iterator[tuple[str, float, int]]:
    """A poll is one call, made again until it gives another answer. A loop never gets one."""
    polls: dict[str | None, _Poll] = {}
    acknowledged = set()
    for action in (event for event, _ in run.arrivals if isinstance(event, Action)):
        if action.acknowledged:
            if action.signature in acknowledged:
                continue  # such as the sleep between two polls
            acknowledged.add(action.signature)
        last = polls.pop(action.signature, None)
        if action.error_class or not (action.signature and action.result):
            continue
        if last and last.result == action.result:
            polls[action.signature] = last._replace(calls=last.calls + 1)
            continue
        if last and last.calls > 1:
            yield action.tool, action.ts - last.since, last.calls
        else:
            polls.clear()  # other work came between, so what follows is a check on that work
        polls[action.signature] = _Poll(action.result, action.ts, 1)

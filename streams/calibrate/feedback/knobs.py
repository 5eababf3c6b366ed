"""The settings that could have a say in an alarm. Only a replay shows whether one does."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

from runvitals.events import ActionStarted, Outcome
from runvitals.streams.calibrate.candidates import STALL_WINDOWS_S
from runvitals.streams.calibrate.edits import Edit, Place, settings_at
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.tables.policy import Policy
from runvitals.verdicts import Incident, VerdictChange

_MOST_TOOLS = 4
_SECONDS = (1, 2, 5, 10, 15, 20, *map(int, STALL_WINDOWS_S))
_STEPS = range(1, 33)
_COUNTS = (*range(1, 100), *range(100, 1001, 50))
_TOKENS = tuple(digits * 10**power for power in range(12) for digits in range(10, 100))
_DOLLARS = tuple(tokens / 1000 for tokens in _TOKENS)

_LOOSER_UPWARDS: dict[str, Sequence[float]] = {
    **dict.fromkeys(("confirm_windows", "stale_repeats", "reply_repeats"), _STEPS),
    **dict.fromkeys(("recur_weight", "recur_writes", "max_renewals"), _COUNTS),
    **dict.fromkeys(("outage_runs", "respawn_runs", "circle_runs", "circle_depth"), _COUNTS),
    **dict.fromkeys(("budget_tokens", "chain_budget_tokens"), _TOKENS),
    **dict.fromkeys(("budget_usd", "chain_budget_usd"), _DOLLARS),
    "restart_runs": range(2, 101),
    "budget_warn": (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 1),
}
_LOOSER_DOWNWARDS = ("estimated_remaining_s", "cleanup_margin_s", "effect_window_s", "outage_window_s")
_SWITCHES = ("stale", "expects_outcome", "orphaned", "respawning", "circling", "repeated_effect")
_OF_VERDICT = {
    "stuck_loop": "confirm_windows stale_repeats recur_weight recur_writes reply_repeats restart_runs "
    "max_renewals stale",
    "unreachable": "silence_s max_renewals",
    "stalled": "stall_s max_renewals",
    "timeout_risk": "estimated_remaining_s cleanup_margin_s",
    "indeterminate": "effect_grace_s",
    "stuck": "stall_s",
    "waiting_unrouted": "max_renewals",
    "false_complete": "outcome_grace_s expects_outcome",
    "unacknowledged": "cancel_grace_s",
    "budget_risk": "budget_warn budget_tokens budget_usd",
    "over_budget": "budget_tokens budget_usd chain_budget_tokens chain_budget_usd",
    "outage": "outage_runs outage_window_s",
    "orphaned": "orphan_grace_s orphaned",
    "respawning": "respawn_runs respawning",
    "circling": "circle_runs circle_depth circling",
    "repeated_effect": "effect_window_s repeated_effect",
}


class Knob(NamedTuple):
    """`values` run from the least change to the greatest."""

    place: Place
    setting: str
    old: Any
    values: Sequence[Any]

    @property
    def is_switch(self) -> bool:
        """It turns a rule off, which is never a small change."""
        return self.values[0] is False or self.setting == "fatal_errors"

    @property
    def is_wait(self) -> bool:
        return self.setting.endswith("_s") and self.setting not in _LOOSER_DOWNWARDS

    def at(self, value: Any) -> Edit:
        return Edit(self.place, self.setting, self.old, value)


def knobs_for(alarm: VerdictChange, runs: Sequence[RecordedRun], policy: Policy) -> list[Knob]:
    """Each is in the narrowest section that can judge the alarm. `runs` are those that it concerns."""
    own: Place = ("agent", alarm.agent) if alarm.agent else None
    own = ("task_class", alarm.task_class) if alarm.task_class else own
    usual, top = settings_at(policy, own), settings_at(policy, None)
    knobs = []
    for setting in _OF_VERDICT.get(alarm.to, "").split():
        # Any of a group's runs may be the one whose section rules it.
        place = None if isinstance(alarm, Incident) and usual[setting] == top[setting] else own
        knobs.append(Knob(place, setting, usual[setting], _looser_values(setting, usual)))
    if alarm.to == "blocked":
        others = [name for name in usual["fatal_errors"] if name != alarm.evidence.get("error_class")]
        knobs.append(Knob(own, "fatal_errors", usual["fatal_errors"], [others]))
    for place, setting in _of_tool_or_schedule(alarm, runs):
        settings = settings_at(policy, place)
        values = _above(settings[setting] or 0, _SECONDS[6:]) if setting.endswith("_s") else [False]
        if setting == "timeout_s":
            values = _above(settings[setting] or usual["silence_s"], values)
        knobs.append(
            Knob(place, setting, settings[setting], values if settings[setting] is not False else [])
        )
    if any(
        isinstance(event, Outcome) and event.source != "model" for run in runs for event, _ in run.arrivals
    ):
        knobs = [knob for knob in knobs if knob.setting != "expects_outcome"]  # it does send them
    return [knob for knob in knobs if knob.values]


def _looser_values(setting: str, usual: dict[str, Any]) -> Sequence[Any]:
    old = usual[setting]
    if old is None or old is False:
        return []
    if setting in _SWITCHES:
        return [False]
    if setting in _LOOSER_DOWNWARDS:
        return [value for value in reversed(_SECONDS) if value < old]
    most = usual["stale_window"] if setting == "stale_repeats" else inf
    return [value for value in _above(old, _LOOSER_UPWARDS.get(setting, _SECONDS)) if value <= most]


def _above(old: float, values: Iterable[float]) -> list[Any]:
    return [value for value in values if value > old]


def _of_tool_or_schedule(alarm: VerdictChange, runs: Sequence[RecordedRun]) -> Iterator[tuple[Place, str]]:
    if isinstance(alarm, Incident):
        if alarm.check in ("tool", "schedule"):
            yield (alarm.check, alarm.group), "outage" if alarm.check == "tool" else "grace_s"
        return
    events = [event for run in runs for event, _ in run.arrivals]
    if alarm.to in ("unreachable", "stalled"):
        untimed = (one.tool for one in events if isinstance(one, ActionStarted) and one.timeout_s is None)
        yield from ((("tool", tool), "timeout_s") for tool in _latest(untimed))
    if alarm.to == "stuck_loop":
        named = alarm.evidence.get("tools") or [alarm.evidence.get("tool")]
        for tool in _latest(filter(None, named)):
            # With no clock a poll's time would never be up, and calls that fail are no poll.
            fails = tool == alarm.evidence.get("tool") and "error_class" in alarm.evidence
            if runs[0].has_clock and not fails:
                yield ("tool", tool), "poll_for_s"
            yield ("tool", tool), "loop"


def _latest(tools: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(reversed(list(tools))))[:_MOST_TOOLS]

"""The settings that are tried, the values that they may take, and how two policies differ in them."""

import re
import tomllib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import msgspec
import orjson

from runvitals.errors import RunvitalsError
from runvitals.events import Event, ModelCall, RunStarted
from runvitals.streams.analysis.calibrate.history import RecordedRun
from runvitals.tables.policy import DEFAULT_POLICY, Policy, build_policy
from runvitals.tables.policy.rules import Rules

Changes = Mapping[str, Any]
Place = tuple[str, str] | None
"""A section's heading and name. None is the top of the file."""

# Ladders of round values. A setting that is derived, or eased, goes to a rung.
_MINUTE, _HOUR = 60, 3600
WAITS_S = (
    *(30, 45),
    *(int(minutes * _MINUTE) for minutes in (1, 1.5, 2, 3, 4, 5, 7.5, 10, 15, 20, 30, 45)),
    *(int(hours * _HOUR) for hours in (1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48)),
)
_SECONDS = (1, 2, 5, 10, 15, 20, *WAITS_S)
_STEPS = range(1, 33)
_COUNTS = (*range(1, 100), *range(100, 1001, 50))
_TOKENS = (*range(1, 10), *(digits * 10**power for power in range(11) for digits in range(10, 100)))
_DOLLARS = tuple(tokens / 1000 for tokens in _TOKENS)
_SWITCH = (True, False)


class Setting(NamedTuple):
    """`ladder` runs from strict to loose. Only a replay shows whether it has a say in one of `verdicts`."""

    verdicts: str
    ladder: Sequence[Any]
    swept: Sequence[int] = ()

    def looser_than(self, old: float) -> list[Any]:
        rises = self.ladder[0] < self.ladder[-1]
        return [value for value in self.ladder if (value > old if rises else value < old)]

    def rounded_up(self, least: float) -> Any:
        """The last rung, if none is enough."""
        return self.ladder[bisect_left(self.ladder, round(least, 9), hi=len(self.ladder) - 1)]


SETTINGS = {
    "confirm_windows": Setting("stuck_loop", _STEPS, swept=(1, 2, 3, 5, 8, 16, 32)),
    "max_period": Setting("", _STEPS, swept=(1, 3, 6, 24)),
    "stale_lookback": Setting("", _STEPS, swept=(6, 12, 24)),
    "stale_repeats": Setting("stuck_loop", _STEPS),
    "recur_writes": Setting("stuck_loop", _COUNTS, swept=(4, 7, 32)),
    "recur_window": Setting("", _STEPS, swept=(8, 24)),
    "reply_repeats": Setting("stuck_loop", _STEPS, swept=(3, 4, 10, 16, 32)),
    "restart_runs": Setting("stuck_loop", range(2, 101), swept=(3, 4, 10, 20, 100)),
    "restart_window_s": Setting("", _SECONDS, swept=(120, 3600)),
    "silence_s": Setting("unreachable", _SECONDS),
    "stall_s": Setting("stalled stuck", _SECONDS),
    "max_renewals": Setting("stuck_loop unreachable stalled waiting_unrouted", _COUNTS),
    "stale": Setting("stuck_loop", _SWITCH),
    "timeout_s": Setting("timeout_risk deadline_exceeded", WAITS_S[2:]),
    "estimated_remaining_s": Setting("timeout_risk", _SECONDS[::-1]),
    "cleanup_margin_s": Setting("timeout_risk", _SECONDS[::-1]),
    "effect_grace_s": Setting("indeterminate", _SECONDS),
    "outcome_grace_s": Setting("false_complete", _SECONDS),
    "expects_outcome": Setting("false_complete", _SWITCH),
    "cancel_grace_s": Setting("unacknowledged", _SECONDS),
    "budget_warn": Setting("budget_risk", (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 1)),
    "budget_tokens": Setting("budget_risk over_budget", _TOKENS),
    "budget_usd": Setting("budget_risk over_budget", _DOLLARS),
    "budget_steps": Setting("budget_risk over_budget", _TOKENS),
    "chain_budget_tokens": Setting("over_budget", _TOKENS),
    "chain_budget_usd": Setting("over_budget", _DOLLARS),
    "outage_runs": Setting("outage", _COUNTS),
    "outage_window_s": Setting("outage", _SECONDS[::-1]),
    "orphan_grace_s": Setting("orphaned", _SECONDS),
    "orphaned": Setting("orphaned", _SWITCH),
    "respawn_runs": Setting("respawning", _COUNTS),
    "respawning": Setting("respawning", _SWITCH),
    "circle_runs": Setting("circling", _COUNTS),
    "circle_depth": Setting("circling", _COUNTS),
    "circling": Setting("circling", _SWITCH),
    "effect_window_s": Setting("repeated_effect", _SECONDS[::-1]),
    "repeated_effect": Setting("repeated_effect", _SWITCH),
}
LIMITS = ("budget_tokens", "budget_usd", "budget_steps", "timeout_s")
"""Those on one task of a run, which are unset by default."""
WAIT = Setting("", WAITS_S)
"""Any setting of a tool or a schedule that is a length of time, and a derived stall window."""

# As (stale_repeats, stale_window), from eager to reluctant.
_STALE_SHARES = ((3, 5), (4, 9), (4, 6), (5, 9), (6, 12), (6, 9), (7, 12), (8, 12), (9, 16), (12, 16))
_SLOW_CLEAR_STEPS = 4


def loop_candidates(rules: Rules, runs: Sequence[RecordedRun]) -> list[Changes]:
    """Loop and hysteresis settings, each as its difference from `rules`. The first changes nothing."""
    grid = _loop_grid(rules, [event for run in runs for event, _ in run.arrivals])
    changed = ({key: value for key, value in each.items() if value != getattr(rules, key)} for each in grid)
    return list({tuple(sorted(changes.items())): changes for changes in changed}.values())


def _loop_grid(rules: Rules, events: Sequence[Event]) -> Iterator[Changes]:
    stale_rules: list[dict[str, Any]] = [{}, {"stale": not rules.stale}]
    stale_rules += [{"stale": True, "stale_lookback": steps} for steps in SETTINGS["stale_lookback"].swept]
    stale_rules += [{"stale": True, "stale_repeats": some, "stale_window": of} for some, of in _STALE_SHARES]
    own, others = rules.confirm_windows, SETTINGS["confirm_windows"].swept
    for clear, stale, confirm in product((rules.clear_steps, _SLOW_CLEAR_STEPS), stale_rules, (own, *others)):
        yield stale | {"confirm_windows": confirm, "clear_steps": clear}
    yield from ({"max_period": period} for period in SETTINGS["max_period"].swept)
    can_fire = ["recur_writes", "recur_window"]
    if any(type(event) is ModelCall and event.reply for event in events):
        can_fire += ["reply_repeats"]
    if max(Counter(event.run_id for event in events if type(event) is RunStarted).values(), default=0) > 1:
        can_fire += ["restart_runs", "restart_window_s"]
    for name in can_fire:
        for value, confirm in product(SETTINGS[name].swept, (own, *others[::3])):
            yield {name: value, "confirm_windows": confirm}


def candidate_policy(rules: Rules, changes: Changes, start: Policy = DEFAULT_POLICY) -> Policy:
    """Judges any run by these rules, as changed, and by the tools and schedules of `start`."""
    shared = msgspec.to_builtins({"tool": start.tools, "schedule": start.schedules})
    return build_policy({**msgspec.to_builtins(rules), **changes, **shared}, any_size=True)


class Edit(NamedTuple):
    place: Place
    setting: str
    old: Any
    new: Any

    @property
    def key(self) -> str:
        """As TOML spells it."""
        parts = (*(self.place or ()), self.setting)
        return ".".join(part if re.fullmatch(r"[\w-]+", part, re.ASCII) else spelled(part) for part in parts)

    def as_json(self) -> dict[str, Any]:
        return {"key": self.key, "old": self.old, "new": self.new}

    def __str__(self) -> str:
        return f"{self.key} from {spelled(self.old)} to {spelled(self.new)}"


def spelled(value: Any) -> str:
    return "none" if value is None else orjson.dumps(value).decode().removesuffix(".0")


def settings_at(policy: Policy, place: Place) -> dict[str, Any]:
    """Those in effect there, whether or not the policy has such a section."""
    section: msgspec.Struct
    match place:
        case ("tool", name):
            section = policy.tool_rules(name)
        case ("schedule", name):
            section = policy.schedules[name]
        case ("agent", name):
            section = policy.rules_for(None, name)
        case _:
            section = policy.rules_for(place and place[1])
    return msgspec.structs.asdict(section)


def edited(policy: Policy, edits: Iterable[Edit]) -> Policy:
    document = policy.document()
    for place, setting, _, new in edits:
        section = document
        if place:
            heading, name = place
            # A tool's own section replaces the pattern that matched it, so it has to say all that did.
            inherited = msgspec.to_builtins(policy.tool_rules(name)) if heading == "tool" else {}
            section = document.setdefault(heading, {}).setdefault(name, inherited)
        section[setting] = new
    return build_policy(document)


def applied(policy: Policy, key: str, old: Any, new: Any) -> Policy:
    """With an edit that was found under another policy. What has been eased further since then stays so."""
    try:
        parts, inner = [], tomllib.loads(f"{key} = 0")
        while inner:
            ((part, inner),) = inner.items()
            parts.append(part)
        *section, setting = parts
        place = (section[0], section[1]) if section else None
        if section[2:] or (place and place[0] not in ("agent", "task_class", "tool", "schedule")):
            raise KeyError
        now = settings_at(policy, place)[setting]
    except (ValueError, LookupError, AttributeError, RecursionError):
        raise RunvitalsError(f"{key[:200]} names no setting") from None
    if all(type(value) in (int, float) for value in (now, new, old or 0)):
        new = max(now, new) if new > (old or 0) else min(now, new)
    elif setting == "fatal_errors" and isinstance(new, list) and isinstance(old, list):
        new = [name for name in now if name in new or name not in old]
    return edited(policy, [Edit(place, setting, now, new)])


def differences(old: Policy, new: Policy) -> list[Edit]:
    """A section's setting is left out where it merely follows the top of the file."""
    top = list(_differences_at(old, new, None))
    followed = [edit[1:] for edit in top]
    sections = (("task_class", new.task_classes), ("agent", new.agents), ("tool", new.tools))
    places = [(heading, name) for heading, names in sections for name in names]
    return top + [
        edit for place in places for edit in _differences_at(old, new, place) if edit[1:] not in followed
    ]


def _differences_at(old: Policy, new: Policy, place: Place) -> Iterator[Edit]:
    before = settings_at(old, place)
    for setting, value in settings_at(new, place).items():
        if value != before[setting]:
            yield Edit(place, setting, before[setting], value)

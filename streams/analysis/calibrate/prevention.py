"""The least changes of policy under which an alarm is not raised, in its run or in the next like it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

from runvitals.events import ActionStarted, Event, Outcome, RunStarted
from runvitals.streams.analysis.calibrate.history import History, RecordedRun
from runvitals.streams.analysis.calibrate.norms import polls_of
from runvitals.streams.analysis.calibrate.settings import SETTINGS, WAIT, Edit, Place, edited, settings_at
from runvitals.streams.analysis.calibrate.trial import (
    STUCK_VERDICTS,
    Episode,
    Episodes,
    episodes_in,
    try_together,
)
from runvitals.streams.log.alarms import alarm_key
from runvitals.tables.policy import Policy
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange

Prevents = Callable[[Sequence[Edit]], bool]

MARGIN = 2
MARGIN_WHILE_IT_GOES_ON = 10

_SHORTEST_POLL_S = 300
"""Before the margin. How long one job took says little of the next."""
_MOST_TOOLS = 4
_WARNED_OF_BY = {"over_budget": "budget_risk", "deadline_exceeded": "timeout_risk"}
_GROUP_FIELDS = ("run_id", "tool", "parent_run_id", "chain_id", "trace_id", "operation_id")


class _Loosening(NamedTuple):
    """One setting in one section, with the values that would ease an alarm, from the least change up."""

    place: Place
    setting: str
    old: Any
    values: Sequence[Any]

    @property
    def is_switch(self) -> bool:
        """It turns a rule off, which is never a small change."""
        return self.values[0] is False or self.setting in ("fatal_errors", "access")

    @property
    def is_wait(self) -> bool:
        is_deadline = self.setting == "timeout_s" and not (self.place and self.place[0] == "tool")
        return self.setting.endswith("_s") and self.values[0] > (self.old or 0) and not is_deadline

    def at(self, value: Any) -> Edit:
        return Edit(self.place, self.setting, self.old, value)

    def with_margin(self, least: Any, margin: float) -> Edit:
        if self.is_switch:
            return self.at(least)
        least = max(least, _SHORTEST_POLL_S) if self.setting == "poll_for_s" else least
        rises = self.values[0] > (self.old or 0)
        roomy = (one for one in self.values if (one >= least * margin if rises else one <= least / margin))
        return self.at(next(roomy, self.values[-1]))


def find_preventions(
    episode: Episode,
    real: Sequence[Episode],
    before: Episodes,
    history: History,
    policy: Policy,
    deadline: float,
) -> list[list[Edit]]:
    """Each setting that is enough alone, or else a set of them. A rule is turned off only if it must be.

    They also prevent the run's other alarms of the same kind, but for the `real` ones.
    """
    alarm = episode.alarm
    runs = [run for run in history.runs if _concerns(alarm, run, policy)]
    arrivals = [arrival for run in runs for arrival in run.arrivals]
    alike = [
        episode,
        *(one for one in before[alarm_key(alarm)] if _is_alike(one, episode) and one not in real),
    ]
    goes_on = any(one.end == inf and not _run_has_ended(one, history) for one in alike)
    margin = MARGIN_WHILE_IT_GOES_ON if goes_on and alarm.to in STUCK_VERDICTS else MARGIN

    def prevents(edits: Sequence[Edit]) -> bool:
        after = episodes_in(try_together(arrivals, edited(policy, edits), history.ends_at, deadline))
        return not any(survives(one, before, after) for one in alike)

    if follows_a_loop(alarm):
        loops = (
            one.alarm for one in before.get((alarm.run_id, "loop", None), ()) if one.start <= episode.start
        )
        alarm = [alarm, *(one for one in loops if one.to == "stuck_loop")][-1]
    ways = [way for way in _loosenings(alarm, runs, policy) if way.values]
    if episode.expired or (
        episode.end == inf and _run_has_ended(episode, history) and alarm is episode.alarm
    ):
        ways = [way for way in ways if not way.is_wait]  # what it waited for never came
    dials, switches = ([way for way in ways if way.is_switch is kind] for kind in (False, True))
    # No count of laps holds for a poll, or for a loop whose end nobody has seen.
    polled = {("tool", tool) for run in runs for tool, _, _ in polls_of(run)}
    lasting = [way for way in dials if way.setting == "poll_for_s" and (goes_on or way.place in polled)]
    first = (lasting, switches if goes_on and alarm.to == "stuck_loop" else [], dials)
    return (
        next(filter(None, (list(_alone(some, prevents, margin)) for some in first)), None)
        or _together(dials, prevents, margin)
        or list(_alone(switches, prevents, margin))
        or _together([*switches, *dials], prevents, margin)
    )


def follows_a_loop(alarm: VerdictChange) -> bool:
    """Then it comes and goes with that loop's alarm."""
    return alarm.to == "undelivered" and "policy_line" not in alarm.evidence


def _is_alike(other: Episode, episode: Episode) -> bool:
    """Another outage of one tool is another matter."""
    one, two = other.alarm, episode.alarm
    is_same = all(one.evidence.get(name) == two.evidence.get(name) for name in ("tool", "tools"))
    return is_same and one.to == two.to and not isinstance(one, Incident)


def survives(episode: Episode, before: Episodes, after: Episodes) -> bool:
    """An alarm that comes later is still raised, unless it is then the next of its kind."""
    key, verdict = alarm_key(episode.alarm), episode.alarm.to
    later = (one.start for one in before[key] if one.start > episode.start and one.alarm.to == verdict)
    next_start = next(later, inf)
    # A limit that is only just enough would trade the alarm for a warning.
    verdicts = (verdict, _WARNED_OF_BY.get(verdict))
    return any(
        one.alarm.to in verdicts and one.start < next_start and one.end >= episode.start
        for one in after.get(key, ())
    )


def may_return(episode: Episode, edits: Sequence[Edit], history: History) -> bool:
    """Whether it still stood where the history ends, so that the change may only put it off."""
    is_switched_off = any(edit.new is False or edit.setting == "access" for edit in edits)
    return episode.end == inf and not _run_has_ended(episode, history) and not is_switched_off


def _run_has_ended(episode: Episode, history: History) -> bool:
    return any(run.has_ended for run in history.runs if run.run_id == alarm_key(episode.alarm)[0])


def _alone(ways: Sequence[_Loosening], prevents: Prevents, margin: float) -> Iterator[list[Edit]]:
    for way in ways:
        if prevents([way.at(way.values[-1])]):
            yield [way.with_margin(_least(way, [], prevents).new, margin)]


def _together(ways: Sequence[_Loosening], prevents: Prevents, margin: float) -> list[list[Edit]]:
    """One rule takes over where another is eased. So ease all, and take back what is not needed."""
    edits = {index: way.at(way.values[-1]) for index, way in enumerate(ways)}
    if len(edits) < 2 or not prevents(list(edits.values())):
        return []
    for index in reversed(list(edits)):
        if prevents([edit for other, edit in edits.items() if other != index]):
            del edits[index]
    for index in edits:
        others = [edit for other, edit in edits.items() if other != index]
        edits[index] = _least(ways[index], others, prevents)
    return [[ways[index].with_margin(edit.new, margin) for index, edit in edits.items()]]


def _least(way: _Loosening, others: Sequence[Edit], prevents: Prevents) -> Edit:
    """Its last value is known to be enough."""
    last = len(way.values) - 1
    place = bisect_left(way.values, True, hi=last, key=lambda value: prevents([*others, way.at(value)]))
    return way.at(way.values[place])


def _loosenings(alarm: VerdictChange, runs: Sequence[RecordedRun], policy: Policy) -> Iterator[_Loosening]:
    """Each is in the narrowest section that can judge the alarm. `runs` are those that it concerns."""
    own: Place = ("agent", alarm.agent) if alarm.agent else None
    own = ("task_class", alarm.task_class) if alarm.task_class else own
    usual, top = settings_at(policy, own), settings_at(policy, None)
    events = [event for run in runs for event, _ in run.arrivals]
    sends_outcomes = any(isinstance(event, Outcome) and event.source != "model" for event in events)
    for name, setting in SETTINGS.items():
        old = usual[name]
        if (
            alarm.to in setting.verdicts.split()
            and old is not None
            and not (name == "expects_outcome" and sends_outcomes)
        ):
            # Any of a group's runs may be the one whose section rules it.
            place = None if isinstance(alarm, Incident) and old == top[name] else own
            most = usual["stale_window"] if name == "stale_repeats" else inf
            yield _Loosening(place, name, old, [value for value in setting.looser_than(old) if value <= most])
    if alarm.to == "blocked":
        others = [name for name in usual["fatal_errors"] if name != alarm.evidence.get("error_class")]
        yield _Loosening(own, "fatal_errors", usual["fatal_errors"], [others])
    if line := alarm.evidence.get("policy_line"):
        place, access = ("tool", alarm.evidence["tool"]), line.split('"')[-2]
        yield _Loosening(place, "access", settings_at(policy, place)["access"], [access])
    for place, name in _of_tool_or_schedule(alarm, events):
        old = settings_at(policy, place)[name]
        if name.endswith("_s"):
            least = old or (usual["silence_s"] if name == "timeout_s" else 0)
            yield _Loosening(place, name, old, WAIT.looser_than(least))
        elif old is not False:
            yield _Loosening(place, name, old, [False])


def _of_tool_or_schedule(alarm: VerdictChange, events: Sequence[Event]) -> Iterator[tuple[Place, str]]:
    if isinstance(alarm, Incident):
        if alarm.check in ("tool", "schedule"):
            yield (alarm.check, alarm.group), "outage" if alarm.check == "tool" else "grace_s"
        return
    if alarm.to in ("unreachable", "stalled"):
        untimed = (one.tool for one in events if isinstance(one, ActionStarted) and one.timeout_s is None)
        yield from ((("tool", tool), "timeout_s") for tool in _latest(untimed))
    if alarm.to == "stuck_loop":
        named = alarm.evidence.get("tools") or [alarm.evidence.get("tool")]
        for tool in _latest(filter(None, named)):
            # With no clock a poll's time would never be up, and calls that fail are no poll.
            fails = tool == alarm.evidence.get("tool") and "error_class" in alarm.evidence
            if parse_time(alarm.at) and not fails:
                yield ("tool", tool), "poll_for_s"
            yield ("tool", tool), "loop"


def _latest(tools: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(reversed(list(tools))))[:_MOST_TOOLS]


def _concerns(alarm: VerdictChange, run: RecordedRun, policy: Policy) -> bool:
    if not isinstance(alarm, Incident):
        return run.run_id == alarm.run_id
    events = (event for event, _ in run.arrivals)
    if alarm.check == "schedule":
        starts = (event for event in events if isinstance(event, RunStarted))
        job = policy.schedules[alarm.group]
        return any(job.matches(start.agent, start.task_class, start.labels) for start in starts)
    return any(getattr(event, field, None) == alarm.group for event in events for field in _GROUP_FIELDS)

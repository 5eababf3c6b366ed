"""The least changes of policy under which one alarm is not raised."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from math import inf

from runvitals.events import Event, ModelCall, RunStarted
from runvitals.streams.calibrate.edits import Edit, edited
from runvitals.streams.calibrate.feedback.episodes import Episode, Episodes, find_episodes, survives
from runvitals.streams.calibrate.feedback.knobs import Knob, knobs_for
from runvitals.streams.calibrate.history import History, RecordedRun
from runvitals.tables.policy import Policy
from runvitals.tables.steps import model_tool
from runvitals.verdicts import Incident, VerdictChange

Prevents = Callable[[Sequence[Edit]], bool]

_GROUP_FIELDS = ("run_id", "tool", "parent_run_id", "chain_id", "trace_id", "operation_id")


def find_preventions(
    episode: Episode, before: Episodes, history: History, policy: Policy, deadline: float
) -> list[list[Edit]]:
    """Each setting that is enough alone, or else a set of them. A rule is turned off only if it must be."""
    runs = [run for run in history.runs if _concerns(episode.alarm, run, policy)]
    arrivals = [arrival for run in runs for arrival in run.arrivals]

    def prevents(edits: Sequence[Edit]) -> bool:
        after = find_episodes(arrivals, edited(policy, edits), history.ends_at, deadline)
        return not survives(episode, before, after)

    knobs = knobs_for(episode.alarm, runs, policy)
    if episode.expired or (episode.end == inf and all(run.has_ended for run in runs) and _is_of_run(episode)):
        knobs = [knob for knob in knobs if not knob.is_wait]  # what it waited for never came
    dials, switches = ([knob for knob in knobs if knob.is_switch is kind] for kind in (False, True))
    return (
        list(_alone(dials, prevents))
        or _together(dials, prevents)
        or list(_alone(switches, prevents))
        or _together([*switches, *dials], prevents)
    )


def may_return(episode: Episode, edits: Sequence[Edit], history: History) -> bool:
    """Whether it still stood where the history ends, so that the change may only put it off."""
    is_over = _is_of_run(episode) and any(
        run.has_ended for run in history.runs if run.run_id == episode.alarm.run_id
    )
    return episode.end == inf and not is_over and not any(edit.new is False for edit in edits)


def _is_of_run(episode: Episode) -> bool:
    return not isinstance(episode.alarm, Incident)


def _alone(knobs: Sequence[Knob], prevents: Prevents) -> Iterator[list[Edit]]:
    for knob in knobs:
        if prevents([knob.at(knob.values[-1])]):
            yield [_least(knob, [], prevents)]


def _together(knobs: Sequence[Knob], prevents: Prevents) -> list[list[Edit]]:
    """One rule takes over where another is eased. So ease all, and take back what is not needed."""
    edits = {index: knob.at(knob.values[-1]) for index, knob in enumerate(knobs)}
    if len(edits) < 2 or not prevents(list(edits.values())):
        return []
    for index in reversed(list(edits)):
        if prevents([edit for other, edit in edits.items() if other != index]):
            del edits[index]
    for index in edits:
        others = [edit for other, edit in edits.items() if other != index]
        edits[index] = _least(knobs[index], others, prevents)
    return [list(edits.values())]


def _least(knob: Knob, others: Sequence[Edit], prevents: Prevents) -> Edit:
    """Its last value is known to be enough."""
    last = len(knob.values) - 1
    place = bisect_left(knob.values, True, hi=last, key=lambda value: prevents([*others, knob.at(value)]))
    return knob.at(knob.values[place])


def _concerns(alarm: VerdictChange, run: RecordedRun, policy: Policy) -> bool:
    if not isinstance(alarm, Incident):
        return run.run_id == alarm.run_id
    events = (event for event, _ in run.arrivals)
    if alarm.check == "schedule":
        starts = (event for event in events if isinstance(event, RunStarted))
        job = policy.schedules[alarm.group]
        return any(job.matches(start.agent, start.task_class, start.labels) for start in starts)
    return any(_names(event, alarm.group) for event in events)


def _names(event: Event, group: str) -> bool:
    if isinstance(event, ModelCall):
        return model_tool(event) == group
    return any(getattr(event, field, None) == group for field in _GROUP_FIELDS)

"""Each alarm of a history from its raising to its end, as if nobody had resolved it."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from runvitals.events import Resolution
from runvitals.streams.records import Arrival, ClockReading
from runvitals.streams.records.alarms import AlarmKey, alarm_key
from runvitals.streams.replay.engine import Replay
from runvitals.tables.policy import Policy
from runvitals.tables.run_table import resolves_an_incident
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange


class OutOfTime(Exception):
    pass


@dataclass
class Episode:
    """A run may have no clock, so its places are counts of its events. An incident's are times."""

    alarm: VerdictChange
    start: float
    end: float = inf
    expired: bool = False


Episodes = Mapping[AlarmKey, Sequence[Episode]]


def find_episodes(
    items: Iterable[Arrival | ClockReading], policy: Policy | None, until: float, deadline: float = inf
) -> Episodes:
    """With no `policy`, the logged ones judge. `deadline` is a reading of `time.monotonic`."""
    episodes: dict[AlarmKey, list[Episode]] = {}
    replay, events = Replay(policy, until, incidents=True), Counter[str]()

    def follow(change: VerdictChange, place: float) -> None:
        key, is_alarm = alarm_key(change), needs_a_person(change.severity)
        if key in episodes and (last := episodes[key][-1]).end == inf:
            if is_alarm and change.to == last.alarm.to:
                return
            last.end, last.expired = place, change.to == "expired"
        if is_alarm:
            episodes.setdefault(key, []).append(Episode(change, place))

    for item in items:
        if time.monotonic() > deadline:
            raise OutOfTime
        if isinstance(item, Arrival):
            events[item.event.run_id] += 1
            if isinstance(item.event, Resolution):
                if resolves_an_incident(item.event):
                    continue
                # It names no check now, but still tells the run's timers how late it is.
                item = item._replace(event=replace(item.event, check=""))
        for change in replay.feed(item):
            follow(change, events[change.run_id])
    for change in replay.end():
        follow(change, parse_time(change.at) if isinstance(change, Incident) else events[change.run_id] + 1)
    return episodes


def survives(episode: Episode, before: Episodes, after: Episodes) -> bool:
    """An alarm that comes later is still raised, unless it is then the next of its kind."""
    key, verdict = alarm_key(episode.alarm), episode.alarm.to
    later = (one.start for one in before[key] if one.start > episode.start and one.alarm.to == verdict)
    next_start = next(later, inf)
    # A budget that is only just enough would trade the alarm for a warning.
    verdicts = (verdict, "budget_risk") if verdict == "over_budget" else (verdict,)
    return any(
        one.alarm.to in verdicts and one.start < next_start and one.end >= episode.start
        for one in after.get(key, ())
    )

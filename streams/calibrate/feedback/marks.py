"""Resolutions that say "real" or "false alarm", each matched to the alarm that it was about."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from runvitals.events import Resolution
from runvitals.streams.calibrate.alarms import STUCK_VERDICTS
from runvitals.streams.calibrate.feedback.episodes import Episode, Episodes, find_episodes
from runvitals.streams.calibrate.history import History
from runvitals.streams.records import Arrival, ClockReading
from runvitals.streams.records.alarms import AlarmKey
from runvitals.tables.checks import CHECKS
from runvitals.tables.policy import Policy


class Mark(NamedTuple):
    """`place` is on the scale of an `Episode`. `verdict` is None unless a replay shows which was meant."""

    key: AlarmKey
    place: float
    is_false: bool
    observed_at: float
    verdict: str | None = None

    def episode_in(self, episodes: Episodes) -> Episode | None:
        """The last that began before the resolution, which a person may send after it has ended."""
        earlier = (one for one in reversed(episodes.get(self.key, ())) if one.start <= self.place)
        return next((one for one in earlier if self.verdict in (None, one.alarm.to)), None)


def find_marks(history: History, policy: Policy, deadline: float = inf) -> list[Mark]:
    """Oldest first. Of two about one alarm, the later counts.

    People saw what the logged policies raised. Where none is logged, `policy` stands in.
    """
    runs = [run for run in history.runs if any(_has_feedback(arrival) for arrival in run.arrivals)]
    items: list[Arrival | ClockReading] = [arrival for run in runs for arrival in run.arrivals]
    if history.policies:
        items = sorted([*history.policies, *items], key=lambda item: item.observed_at)
    seen = find_episodes(items, None if history.policies else policy, history.ends_at, deadline)
    marks: dict[tuple[AlarmKey, float | None], Mark] = {}
    for run in runs:
        for mark in _marks_of_run(run.arrivals, seen):
            episode = mark.episode_in(seen)
            start, verdict = (episode.start, episode.alarm.to) if episode else (None, None)
            marks[mark.key, start] = mark._replace(verdict=verdict)
    for event, at in history.incident_resolutions:
        if isinstance(event, Resolution) and event.feedback:
            key = ("", event.check, event.subject)
            marks[key, at] = Mark(key, at, event.feedback == "false_alarm", at)
    return sorted(marks.values(), key=lambda mark: mark.observed_at)


def label_runs(history: History, marks: Sequence[Mark]) -> None:
    """The label file wins. A run with a real loop is stuck, though another of its alarms was false."""
    unlabelled = {run.run_id: run for run in history.runs if run.truth is None}
    for mark in sorted(marks, key=lambda mark: mark.is_false):
        run_id, check, _ = mark.key
        is_of_stuck = mark.verdict in STUCK_VERDICTS or (mark.verdict is None and check == "loop")
        if is_of_stuck and (run := unlabelled.pop(run_id, None)):
            run.truth, run.is_labelled_by_feedback = "fine" if mark.is_false else "stuck", True


def _has_feedback(arrival: Arrival) -> bool:
    return isinstance(arrival.event, Resolution) and bool(arrival.event.feedback)


def _marks_of_run(arrivals: Sequence[Arrival], seen: Episodes) -> Iterator[Mark]:
    for place, (event, at) in enumerate(arrivals, start=1):
        if not (isinstance(event, Resolution) and event.feedback and event.check in CHECKS):
            continue
        has_subjects = CHECKS[event.check].ledger is not None
        keys: list[AlarmKey] = [(event.run_id, event.check, event.subject if has_subjects else None)]
        if has_subjects and not event.subject:
            keys = [
                key
                for key, episodes in seen.items()
                if key[:2] == keys[0][:2] and any(one.start <= place < one.end for one in episodes)
            ]
        yield from (Mark(key, place, event.feedback == "false_alarm", at) for key in keys)

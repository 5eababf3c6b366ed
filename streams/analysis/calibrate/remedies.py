"""What people said of alarms as they resolved them: labels, and a change that prevents each false one."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, NamedTuple

from runvitals.amounts import counted, listed
from runvitals.events import Resolution
from runvitals.streams.analysis.calibrate.history import History, RecordedRun
from runvitals.streams.analysis.calibrate.prevention import (
    find_preventions,
    follows_a_loop,
    may_return,
    survives,
)
from runvitals.streams.analysis.calibrate.settings import Edit, edited
from runvitals.streams.analysis.calibrate.trial import (
    STUCK_VERDICTS,
    Episode,
    Episodes,
    OutOfTime,
    episodes_in,
    try_together,
)
from runvitals.streams.analysis.outputs import as_toml
from runvitals.streams.analysis.replay.comparison import AFTER, Difference, diff
from runvitals.streams.log import Arrival, ClockReading
from runvitals.streams.log.alarms import AlarmKey
from runvitals.tables.checks import CHECKS, GROUP_CHECKS
from runvitals.tables.policy import Policy
from runvitals.times import parse_time
from runvitals.verdicts import Incident

MAX_CHANGES = 10
MAX_SEARCHES = 100

Finding = Literal["prevented", "no_setting", "not_raised", "not_searched"]

_SIZE_OF_A_NEW_SETTING = 2.5
_DOES = {"dropped": "drops", "added": "adds", "moved": "changes the time of"}


class Mark(NamedTuple):
    """A resolution that says "real" or "false alarm". `verdict` is set if a replay shows which was meant."""

    key: AlarmKey
    place: float
    is_false: bool
    observed_at: float
    verdict: str | None = None

    def episode_in(self, episodes: Episodes) -> Episode | None:
        """The last that began before the resolution, which a person may send after it has ended."""
        earlier = (one for one in reversed(episodes.get(self.key, ())) if one.start <= self.place)
        return next((one for one in earlier if self.verdict in (None, one.alarm.to)), None)

    def raised_in(self, episodes: Episodes) -> Episode | None:
        """A policy that has been eased since may only have put the alarm off. Silence is other trouble."""
        later = (one for one in episodes.get(self.key, ()) if one.alarm.to != "unreachable")
        put_off = next((one for one in later if self.verdict in (None, one.alarm.to)), None)
        return self.episode_in(episodes) or put_off


def find_marks(history: History, policy: Policy, deadline: float = inf) -> list[Mark]:
    """Oldest first. Of two about one alarm, the later counts.

    People saw what the logged policies raised. Where none is logged, `policy` stands in.
    """
    apart = [
        (one, at) for one, at in history.resolutions_apart if isinstance(one, Resolution) and one.feedback
    ]
    named = {event.run_id for event, _ in apart if event.check not in GROUP_CHECKS}
    runs = [
        run
        for run in history.runs
        if run.run_id in named or any(getattr(event, "feedback", None) for event, _ in run.arrivals)
    ]
    items: list[Arrival | ClockReading] = [arrival for run in runs for arrival in run.arrivals]
    if history.readings:
        items = sorted([*history.readings, *items], key=lambda item: item.observed_at)
    seen = episodes_in(try_together(items, None if history.readings else policy, history.ends_at, deadline))
    said = [mark for run in runs for mark in _marks_of_run(run.arrivals, seen)]
    by_id = {run.run_id: run for run in runs}
    for event, at in apart:
        if event.check in GROUP_CHECKS:
            key = ("", event.check, event.subject)
            said.append(Mark(key, event.raised_at or at, event.feedback == "false_alarm", at))
        elif run := by_id.get(event.run_id):
            key = (event.run_id, event.check, event.subject)
            place = _place_at(event.raised_at or 0, run, seen.get(key, ()))
            said.append(Mark(key, place, event.feedback == "false_alarm", at))
    marks: dict[tuple[AlarmKey, float | None], Mark] = {}
    for mark in sorted(said, key=lambda mark: mark.observed_at):
        if not mark.key[0]:
            marks[mark.key, mark.place] = mark
            continue
        episode = mark.episode_in(seen)
        start, verdict = (episode.start, episode.alarm.to) if episode else (None, None)
        marks[mark.key, start] = mark._replace(verdict=verdict)
    return sorted(marks.values(), key=lambda mark: mark.observed_at)


def label_runs(history: History, marks: Sequence[Mark]) -> None:
    """The label file wins. A run with a real loop is stuck, though another of its alarms was false."""
    unlabelled = {run.run_id: run for run in history.runs if run.truth is None}
    for mark in sorted(marks, key=lambda mark: mark.is_false):
        run_id, check, _ = mark.key
        is_of_stuck = mark.verdict in STUCK_VERDICTS or (mark.verdict is None and check == "loop")
        if is_of_stuck and (run := unlabelled.pop(run_id, None)):
            run.truth, run.is_labelled_by_feedback = "fine" if mark.is_false else "stuck", True


def _place_at(time: float, run: RecordedRun, seen: Sequence[Episode]) -> float:
    """Of the alarm that was raised then, or else of the run's next event."""
    starts = [one.start for one in seen if parse_time(one.alarm.at) == time]
    return starts[-1] if starts else 1 + sum(event.ts <= time for event, _ in run.arrivals)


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


@dataclass
class Remedy:
    """One change may prevent several `marks`. `effects`, on other alarms, is None if there was no time."""

    outcome: Finding
    marks: list[Mark]
    edits: Sequence[Edit] = ()
    effects: Sequence[Difference] | None = None
    real_ids: Container[str] = ()
    """Of the alarms that were marked real."""
    may_return: bool = False

    @property
    def real_alarms_lost(self) -> int:
        return sum(one.kind == "dropped" and one.changes[0].id in self.real_ids for one in self.effects or ())

    @property
    def harm(self) -> tuple[int, int, int]:
        effects = self.effects or ()
        return self.real_alarms_lost, sum(effect.kind != "moved" for effect in effects), len(effects)

    @property
    def title(self) -> str:
        names = defaultdict[str, dict[str, None]](dict)
        for mark in self.marks:
            run_id, check, subject = mark.key
            names[mark.verdict or f"{check} alarm"][" in ".join(filter(None, (subject, run_id)))] = None
        return "; ".join(f"{verdict} of {listed(list(own))}" for verdict, own in names.items())


class Remedies:
    """`policy` is `start` with every change. Each was found with those before it in place."""

    def __init__(self, history: History, start: Policy, marks: Sequence[Mark], deadline: float = inf) -> None:
        """The latest false alarms come first. `deadline` is a reading of `time.monotonic`."""
        self.start = self.policy = start
        self.found: list[Remedy] = []
        self._history, self._deadline = history, deadline
        self._real = [mark for mark in marks if not mark.is_false]
        self._waiting = [mark for mark in reversed(marks) if mark.is_false]
        with suppress(OutOfTime):
            if self._waiting:
                self._work_through()
        for mark in self._waiting:
            self._file_under("not_searched", mark)

    @property
    def text(self) -> str | None:
        """A whole policy, since `policy apply` replaces the one in force."""
        why = f"which is {self.start.id} changed so as to prevent false alarms"
        return None if self.policy == self.start else as_toml(self.policy, why)

    def advice(self, remedy: Remedy) -> Iterator[str]:
        """The page, the terminal, the report and the JSON share these sentences."""
        first = remedy.marks[0]
        if remedy.outcome == "not_raised":
            yield f"The policy {self.start.id} does not raise this on the events that are kept."
        elif remedy.outcome == "not_searched":
            yield "The search reached its limit before it came to this."
        elif remedy.outcome == "no_setting":
            mute = f'set severity.{first.key[1]}.{first.verdict} to "info"'
            yield f"No setting would have prevented this. To be told of no {first.verdict} at all, {mute}."
        else:
            yield f"Change {', and '.join(map(str, remedy.edits))}."
            if remedy.may_return:
                yield "The trouble had not ended, so this leaves it much room. Beyond that, the alarm comes."
            yield from _of_effects(remedy, counted(len(self._history.runs), "run"))

    def as_json(self) -> dict[str, Any]:
        """docs/calibration.md describes the fields."""
        found = [
            {
                "outcome": remedy.outcome,
                "title": remedy.title,
                "advice": list(self.advice(remedy)),
                "changes": [edit.as_json() for edit in remedy.edits],
                "also": None
                if remedy.effects is None
                else {kind: sum(one.kind == kind for one in remedy.effects) for kind in _DOES},
                "loses_real": remedy.real_alarms_lost,
            }
            for remedy in self.found
        ]
        return {"from": self.start.id, "runs": len(self._history.runs), "found": found, "policy": self.text}

    def _work_through(self) -> None:
        """Takes each mark off the waiting list once it has its answer."""
        before = self._replay(self.policy)
        raised = [(mark, mark.raised_in(before)) for mark in self._waiting]
        self._waiting = [
            mark._replace(verdict=episode.alarm.to, place=max(mark.place, episode.start))
            for mark, episode in raised
            if episode
        ]
        for mark in (mark for mark, episode in raised if not episode):
            self._file_under("not_raised", mark)
        for _ in range(MAX_SEARCHES):
            if not self._waiting or sum(bool(remedy.edits) for remedy in self.found) == MAX_CHANGES:
                return
            episode = self._waiting[0].episode_in(before)
            if episode is None:  # an earlier change put it off until after its resolution
                self._file_under("not_searched", self._waiting.pop(0))
            elif options := self._preventions(episode, before):
                before = self._take_best(sorted(options, key=_size), episode, before)
            else:
                self._file_under("no_setting", self._waiting.pop(0))

    def _preventions(self, episode: Episode, before: Episodes) -> list[list[Edit]]:
        real = [one for mark in self._real if (one := mark.episode_in(before))]
        return find_preventions(episode, real, before, self._history, self.policy, self._deadline)

    def _file_under(self, outcome: Finding, mark: Mark) -> None:
        """Marks of one kind share a remedy that changes nothing."""
        for remedy in self.found:
            first = remedy.marks[0]
            if (remedy.outcome, first.key[1], first.verdict) == (outcome, mark.key[1], mark.verdict):
                return remedy.marks.append(mark)
        return self.found.append(Remedy(outcome, [mark]))

    def _take_best(self, options: list[list[Edit]], episode: Episode, before: Episodes) -> Episodes:
        """Among those that do equal harm the smaller change, which is tried first, wins."""
        tried = []
        with suppress(OutOfTime):
            for edits in options:
                tried.append(self._try(edits, before))
                if not tried[-1][0].effects:
                    break
        unchecked = Remedy("prevented", self._waiting[:1], options[0]), before
        remedy, after = min(tried, key=lambda pair: pair[0].harm, default=unchecked)
        remedy.may_return = may_return(episode, remedy.edits, self._history)
        self.found.append(remedy)
        self.policy = edited(self.policy, remedy.edits)
        self._waiting = [mark for mark in self._waiting if mark not in remedy.marks]
        return after

    def _try(self, edits: list[Edit], before: Episodes) -> tuple[Remedy, Episodes]:
        after = self._replay(edited(self.policy, edits))
        first, *rest = self._waiting
        gone = (
            mark for mark in rest if (one := mark.episode_in(before)) and not survives(one, before, after)
        )
        prevented = [first, *gone]
        false_ids, real_ids = (
            {one.alarm.id for mark in marks if (one := mark.episode_in(before))}
            for marks in (prevented, self._real)
        )
        sides = [
            (side, one) for side, each in enumerate((before, after)) for own in each.values() for one in own
        ]
        sides.sort(key=lambda pair: pair[1].start)
        alarms = ((side, one.alarm) for side, one in sides if not follows_a_loop(one.alarm))
        effects = diff((side, alarm) for side, alarm in alarms if side == AFTER or alarm.id not in false_ids)
        return Remedy("prevented", prevented, edits, effects, real_ids), after

    def _replay(self, policy: Policy) -> Episodes:
        arrivals = (arrival for run in self._history.runs for arrival in run.arrivals)
        return episodes_in(try_together(arrivals, policy, self._history.ends_at, self._deadline))


def _size(edits: Sequence[Edit]) -> float:
    """By what factor the values move."""
    factors = (
        max(edit.new / edit.old, edit.old / edit.new)
        if all(type(value) in (int, float) and value for value in (edit.old, edit.new))
        else _SIZE_OF_A_NEW_SETTING
        for edit in edits
    )
    return sum(factors)


def _of_effects(remedy: Remedy, runs: str) -> Iterator[str]:
    if remedy.effects is None:
        yield "There was no time to find what else it changes. `runvitals calibrate` has no such limit."
        return
    if not remedy.effects:
        yield f"It changes no other alarm in {runs}."
    names = defaultdict(list)
    for effect in remedy.effects:
        alarm = effect.changes[0]
        is_unmarked = effect.kind == "added" or alarm.id not in remedy.real_ids
        names[is_unmarked, effect.kind, alarm.to].append(
            alarm.group if isinstance(alarm, Incident) else alarm.run_id
        )
    for (is_unmarked, kind, verdict), own in sorted(names.items()):
        alarms = counted(len(own), f"{verdict} alarm") + ("" if is_unmarked else " marked real")
        where = listed(list(dict.fromkeys(own)))
        yield f"Among {runs}, it also {_DOES[kind]} {alarms}: {where}."

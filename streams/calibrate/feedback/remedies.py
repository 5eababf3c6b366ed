"""For each false alarm, the smallest change of policy that prevents it, and what else that changes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Literal, NamedTuple

from runvitals.streams.calibrate.edits import Edit, edited
from runvitals.streams.calibrate.feedback.episodes import (
    Episode,
    Episodes,
    OutOfTime,
    find_episodes,
    survives,
)
from runvitals.streams.calibrate.feedback.marks import Mark
from runvitals.streams.calibrate.feedback.search import find_preventions, may_return
from runvitals.streams.calibrate.history import History
from runvitals.streams.records.alarms import AlarmKey, alarm_key
from runvitals.tables.policy import Policy
from runvitals.verdicts import VerdictChange

MAX_CHANGES = 10
MAX_SEARCHES = 100

Outcome = Literal["prevented", "no_setting", "not_raised", "not_searched"]
_SIZE_OF_A_NEW_SETTING = 2.5


class Effect(NamedTuple):
    """On another alarm. One has `moved` if it is still raised, but at other times."""

    kind: Literal["dropped", "added", "moved"]
    alarm: VerdictChange
    was_real: bool = False


@dataclass
class Remedy:
    """One change may prevent several `marks`. `effects` is None if there was no time to find them."""

    outcome: Outcome
    marks: list[Mark]
    edits: Sequence[Edit] = ()
    effects: Sequence[Effect] | None = None
    may_return: bool = False

    @property
    def real_alarms_lost(self) -> int:
        return sum(effect.was_real and effect.kind == "dropped" for effect in self.effects or ())


@dataclass
class Remedies:
    """`policy` is `start` with every change. Each was found with those before it in place."""

    start: Policy
    policy: Policy
    runs: int
    found: list[Remedy] = field(default_factory=list)


class _Trial(NamedTuple):
    remedy: Remedy
    after: Episodes


def find_remedies(
    history: History, policy: Policy, false: Sequence[Mark], real: Sequence[Mark], deadline: float = inf
) -> Remedies:
    """The latest of `false` come first. `deadline` is a reading of `time.monotonic`."""
    finder = _Finder(history, real, deadline, Remedies(policy, policy, len(history.runs)))
    waiting = list(reversed(false))
    with suppress(OutOfTime):
        if waiting:
            finder.work_through(waiting)
    for mark in waiting:
        finder.file_under("not_searched", mark)
    return finder.remedies


@dataclass
class _Finder:
    history: History
    real: Sequence[Mark]
    deadline: float
    remedies: Remedies

    def work_through(self, waiting: list[Mark]) -> None:
        """Takes each mark off the list once it has its answer."""
        remedies = self.remedies
        before = self._replay(remedies.policy)
        raised = [(mark, mark.episode_in(before)) for mark in waiting]
        waiting[:] = [mark._replace(verdict=episode.alarm.to) for mark, episode in raised if episode]
        for mark in (mark for mark, episode in raised if not episode):
            self.file_under("not_raised", mark)
        for _ in range(MAX_SEARCHES):
            if not waiting or sum(bool(remedy.edits) for remedy in remedies.found) == MAX_CHANGES:
                return
            episode = waiting[0].episode_in(before)
            if episode is None:  # an earlier change put it off until after its resolution
                self.file_under("not_searched", waiting.pop(0))
            elif options := find_preventions(episode, before, self.history, remedies.policy, self.deadline):
                before = self._take_best(options, episode, waiting, before)
            else:
                self.file_under("no_setting", waiting.pop(0))

    def file_under(self, outcome: Outcome, mark: Mark) -> None:
        """Marks of one kind share a remedy that changes nothing."""
        for remedy in self.remedies.found:
            first = remedy.marks[0]
            if (remedy.outcome, first.key[1], first.verdict) == (outcome, mark.key[1], mark.verdict):
                return remedy.marks.append(mark)
        return self.remedies.found.append(Remedy(outcome, [mark]))

    def _take_best(
        self, options: list[list[Edit]], episode: Episode, waiting: list[Mark], before: Episodes
    ) -> Episodes:
        options.sort(key=_size)
        trials: list[_Trial] = []
        with suppress(OutOfTime):
            for edits in options:
                trials.append(self._try(edits, waiting, before))
                if not trials[-1].remedy.effects:
                    break
        unchecked = _Trial(Remedy("prevented", waiting[:1], options[0]), before)
        remedy, after = min(trials, key=_harm, default=unchecked)
        remedy.may_return = may_return(episode, remedy.edits, self.history)
        self.remedies.found.append(remedy)
        self.remedies.policy = edited(self.remedies.policy, remedy.edits)
        waiting[:] = [mark for mark in waiting if mark not in remedy.marks]
        return after

    def _try(self, edits: list[Edit], waiting: list[Mark], before: Episodes) -> _Trial:
        after = self._replay(edited(self.remedies.policy, edits))

        def is_gone(mark: Mark) -> bool:
            episode = mark.episode_in(before)
            return episode is not None and not survives(episode, before, after)

        prevented = [waiting[0], *filter(is_gone, waiting[1:])]
        real = [episode for mark in self.real if (episode := mark.episode_in(before))]
        false = [episode for mark in prevented if (episode := mark.episode_in(before))]
        return _Trial(
            Remedy("prevented", prevented, edits, list(_effects(before, after, false, real))), after
        )

    def _replay(self, policy: Policy) -> Episodes:
        arrivals = (arrival for run in self.history.runs for arrival in run.arrivals)
        return find_episodes(arrivals, policy, self.history.ends_at, self.deadline)


def _effects(
    before: Episodes, after: Episodes, false: list[Episode], real: list[Episode]
) -> Iterator[Effect]:
    false_ids, real_ids = ({one.alarm.id for one in episodes} for episodes in (false, real))
    still: dict[tuple[AlarmKey, str], set[tuple[float, str]]] = {}
    for one in (one for episodes in after.values() for one in episodes):
        still.setdefault((alarm_key(one.alarm), one.alarm.to), set()).add((one.start, one.alarm.at))
    for key, episodes in before.items():
        for one in (one for one in episodes if one.alarm.id not in false_ids):
            if (one.start, one.alarm.at) not in still.get((key, one.alarm.to), ()):
                kind: Literal["moved", "dropped"] = "moved" if survives(one, before, after) else "dropped"
                yield Effect(kind, one.alarm, one.alarm.id in real_ids)
    for key, episodes in after.items():
        known = {one.alarm.to for one in before.get(key, ())}
        yield from (Effect("added", one.alarm) for one in episodes if one.alarm.to not in known)


def _harm(trial: _Trial) -> tuple[int, int, int]:
    """Among equals the smaller change, which was tried first, wins."""
    effects = trial.remedy.effects or ()
    return trial.remedy.real_alarms_lost, sum(effect.kind != "moved" for effect in effects), len(effects)


def _size(edits: Sequence[Edit]) -> float:
    """By what factor the values move."""
    factors = (
        max(edit.new / edit.old, edit.old / edit.new)
        if all(type(value) in (int, float) and value for value in (edit.old, edit.new))
        else _SIZE_OF_A_NEW_SETTING
        for edit in edits
    )
    return sum(factors)

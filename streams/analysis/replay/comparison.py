"""The one diff of two policies' verdicts on the same history: what is added, dropped or moved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise, zip_longest
from typing import Literal, NamedTuple

from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Item
from runvitals.streams.log.alarms import alarm_key
from runvitals.times import parse_time
from runvitals.verdicts import SEVERITY_RANK, Severity, VerdictChange, needs_a_person

BEFORE, AFTER = 0, 1

_Verdict = tuple[str, str, str | None, str]


class Difference(NamedTuple):
    """A verdict has moved if it comes at another time or step, or with another severity."""

    kind: Literal["added", "dropped", "moved"]
    before: VerdictChange | None
    after: VerdictChange | None

    @property
    def changes(self) -> list[VerdictChange]:
        return [change for change in (self.before, self.after) if change is not None]

    @property
    def severity(self) -> Severity:
        return max((change.severity for change in self.changes), key=SEVERITY_RANK.__getitem__)


class _Unmatched(NamedTuple):
    at: float
    step: int
    side: int
    change: VerdictChange


def raises_an_alarm(change: VerdictChange) -> bool:
    """One that was raised while its run was late is said again, and that is no second alarm."""
    return needs_a_person(change.severity) and not change.evidence.get("on_time")


def diff(records: Iterable[tuple[int, VerdictChange]]) -> list[Difference]:
    """Each comes with its side. Those that agree cancel as they come, so only differences take memory."""
    unmatched: defaultdict[_Verdict, list[_Unmatched]] = defaultdict(list)
    for side, change in records:
        verdict = (*alarm_key(change), change.to)
        entry = _Unmatched(parse_time(change.at), change.evidence.get("step", 0), side, change)
        waiting = unmatched[verdict]
        if waiting and _agree(waiting[-1], entry):
            waiting.pop()
        else:
            waiting.append(entry)
        if not waiting:
            del unmatched[verdict]
    differences = [found for waiting in unmatched.values() for found in _paired(waiting)]
    return sorted(differences, key=_reading_order)


def side_by_side(items: Iterable[Item], before: Replay, after: Replay) -> Iterator[tuple[int, VerdictChange]]:
    """Reads the history once."""
    for item in items:
        for side, replay in ((BEFORE, before), (AFTER, after)):
            for change in replay.feed(item):
                yield side, change
    for pair in zip_longest(before.end(), after.end()):
        yield from ((side, change) for side, change in enumerate(pair) if change is not None)


def _agree(one: _Unmatched, other: _Unmatched) -> bool:
    same_place = (one.at, one.step) == (other.at, other.step)
    return one.side != other.side and same_place and one.change.severity == other.change.severity


def _paired(entries: list[_Unmatched]) -> Iterator[Difference]:
    """Of one verdict's records, neighbours from opposite sides are one that moved, the closest first."""
    entries.sort(key=lambda entry: (entry.at, entry.step))
    gaps = sorted(
        (later.at - earlier.at, later.step - earlier.step, index)
        for index, (earlier, later) in enumerate(pairwise(entries))
        if earlier.side != later.side
    )
    single = set(range(len(entries)))
    for *_, index in gaps:
        if {index, index + 1} <= single:
            single -= {index, index + 1}
            old, new = sorted(entries[index : index + 2], key=lambda entry: entry.side)
            if not _agree(old, new):
                yield Difference("moved", old.change, new.change)
    for index in sorted(single):
        change = entries[index].change
        was_there = entries[index].side == BEFORE
        yield Difference("dropped", change, None) if was_there else Difference("added", None, change)


def _reading_order(difference: Difference) -> tuple[str, float, int, int]:
    change = difference.changes[0]
    return change.run_id, parse_time(change.at), change.evidence.get("step", 0), change.seq

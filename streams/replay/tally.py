"""Counts the verdicts that needed a person, for a closing summary."""

from collections import Counter

from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.verdicts import Severity, VerdictChange

Alarm = tuple[Severity, str, str]
"""A severity, a check and a verdict."""


class Tally:
    def __init__(self) -> None:
        self.raised: Counter[Alarm] = Counter()
        self.runs: set[str] = set()
        self._open: dict[tuple[str, str, str | None], Alarm] = {}

    def add(self, change: VerdictChange) -> bool:
        """Returns whether the change raises an alarm or ends one."""
        key = (change.run_id, change.check, change.subject)
        ends_one = self._open.pop(key, None) is not None
        if not needs_a_person(change.severity):
            return ends_one
        alarm = self._open[key] = (change.severity, change.check, change.to)
        self.raised[alarm] += 1
        self.runs.add(change.run_id)
        return True

    def still_open(self) -> Counter[Alarm]:
        return Counter(self._open.values())

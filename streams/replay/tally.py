"""Counts the verdicts that needed a person, for a closing summary."""

from collections import Counter

from runvitals.streams.records.alarms import OpenAlarms
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.verdicts import Incident, Severity, VerdictChange

Alarm = tuple[Severity, str, str]
"""A severity, a check and a verdict."""


class Tally:
    def __init__(self) -> None:
        self.raised: Counter[Alarm] = Counter()
        self.runs: set[str] = set()
        self.incidents: set[tuple[str, str]] = set()
        self._alarms = OpenAlarms()

    def add(self, change: VerdictChange) -> bool:
        """Returns whether the change raises an alarm or ends one."""
        if needs_a_person(change.severity):
            self.raised[_alarm(change)] += 1
            if isinstance(change, Incident):
                self.incidents.add((change.check, change.group))
            else:
                self.runs.add(change.run_id)
        return self._alarms.follow(change)

    def still_open(self) -> Counter[Alarm]:
        return Counter(map(_alarm, self._alarms.standing.values()))


def _alarm(change: VerdictChange) -> Alarm:
    return change.severity, change.check, change.to

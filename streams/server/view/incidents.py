"""The incidents in memory, and which runs belong under each."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.streams.server.view.index import RunFilter, RunIndex
from runvitals.streams.server.view.mutes import describe_mute
from runvitals.streams.server.view.summary import RunSummary, is_alarm
from runvitals.times import format_time
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange

MAX_CLOSED_INCIDENTS = 2000

IncidentKey = tuple[str, str]
"""Its check and its group."""


class CurrentIncident(NamedTuple):
    position: int
    observed_at: float
    latest: Incident
    alarm: Incident
    """The record that last raised it. It is `latest` while the incident is open."""

    @property
    def is_open(self) -> bool:
        return is_alarm(self.latest)

    def explains(self, alarm: VerdictChange) -> bool:
        """Of an alarm of one of its runs."""
        if alarm.check not in ("loop", "stop"):
            return False
        if self.alarm.check == "tool":
            return bool(alarm.evidence.get("tool") == self.alarm.group)
        return self.alarm.to == "respawning"


class IncidentIndex:
    def __init__(self, runs: RunIndex) -> None:
        self.open: dict[IncidentKey, CurrentIncident] = {}
        self.closed: dict[IncidentKey, CurrentIncident] = {}
        self.are_off: str | None = None
        """Why no incident can be known, if none can."""
        self._runs = runs

    def apply(self, verdicts: Iterable[StoredVerdict]) -> None:
        for stored in verdicts:
            if isinstance(change := stored.change, Incident):
                key = (change.check, change.group)
                earlier = self.open.pop(key, None) or self.closed.pop(key, None)
                alarm = earlier.alarm if earlier and not is_alarm(change) else change
                incident = CurrentIncident(stored.position, stored.observed_at, change, alarm)
                (self.open if incident.is_open else self.closed)[key] = incident
        for key in list(islice(self.closed, max(0, len(self.closed) - MAX_CLOSED_INCIDENTS))):
            del self.closed[key]

    def forget_before(self, cutoff: float) -> None:
        self.closed = {key: one for key, one in self.closed.items() if one.observed_at >= cutoff}

    def get(self, key: IncidentKey) -> CurrentIncident | None:
        return self.open.get(key) or self.closed.get(key)

    def worst_first(self) -> list[CurrentIncident]:
        """The open ones, with the muted last."""

        def place(one: CurrentIncident) -> tuple[bool, int, int]:
            return self._state(one) == "muted", -SEVERITY_RANK[one.latest.severity], -one.position

        return sorted(self.open.values(), key=place)

    def counts(self, among: Iterable[CurrentIncident] | None = None) -> dict[str, int]:
        counts = {"critical": 0, "warning": 0, "muted": 0}
        for incident in self.open.values() if among is None else among:
            counts[self._state(incident)] += 1
        return counts

    def members(self, incident: CurrentIncident) -> set[str]:
        """Its listed runs. The record names only 20, and only those of its own moment."""
        index, alarm = self._runs, incident.alarm
        named = incident.latest.evidence.get("run_ids") or alarm.evidence.get("run_ids")
        run_ids = {alarm.run_id, *(map(str, named) if isinstance(named, list) else ())}
        if alarm.check == "chain":
            run_ids |= {alarm.group, *index.having("chain", alarm.group)}
        elif alarm.check == "children":
            run_ids.add(alarm.group)
        elif alarm.check == "tool" and incident.is_open:
            callers = index.alarmed() & index.having("blamed", alarm.group)
            run_ids |= {one for one in callers if any(map(incident.explains, index.runs[one].alarms))}
        return {run_id for run_id in run_ids if run_id in index.runs}

    def folded(self, incident: CurrentIncident) -> list[RunSummary]:
        """The members that need no row of their own, as the incident explains all their alarms."""
        runs = (self._runs.runs[run_id] for run_id in self.members(incident))
        return [run for run in runs if all(map(incident.explains, run.alarms))]

    def describe(self, incident: CurrentIncident, max_runs: int) -> dict[str, Any]:
        latest, members = incident.latest, self.members(incident)
        mute = next(iter(self._runs.mutes.covering(latest)), None) if incident.is_open else None
        runs = self._runs.first_of(members, max_runs)
        copied = ("check", "group", "severity", "at", "reason", "next_action", "run_id", "agent", "labels")
        return {name: getattr(latest, name) for name in copied} | {
            "id": f"{latest.check}:{latest.group}",
            "verdict": latest.to,
            "raised_as": incident.alarm.to,
            "state": self._state(incident),
            "since": format_time(incident.observed_at),
            "evidence": incident.alarm.evidence | latest.evidence,
            "mute": mute and describe_mute(mute),
            "runs": [self._runs.describe(run) for run in runs],
            "total_runs": len(members),
        }

    def matching(self, wanted: RunFilter) -> list[CurrentIncident]:
        """The open ones that have a run that matches, or that the words or verdicts name."""
        if not wanted.narrows:
            return self.worst_first()
        run_ids = {run.run_id for run in self._runs.select(wanted)} if self.open else set()
        return [one for one in self.worst_first() if _is_named(one, wanted) or run_ids & self.members(one)]

    def _state(self, incident: CurrentIncident) -> str:
        if not incident.is_open:
            return "closed"
        return "muted" if self._runs.mutes.covering(incident.latest) else incident.latest.severity


def _is_named(incident: CurrentIncident, wanted: RunFilter) -> bool:
    change = incident.latest
    own = {("verdict", change.to), ("had", change.to), (change.check, change.group)}
    text = f"{change.to} {change.group} {change.reason}".casefold()
    is_asked_for = bool(wanted.terms or wanted.words)
    return is_asked_for and own >= set(wanted.terms) and all(word in text for word in wanted.words)

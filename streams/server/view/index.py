"""The runs in memory, indexed so that a filter, a count or a page costs little among 50,000."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from runvitals.streams.records.mutes import Mute
from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.streams.server.view.summary import GROUPS, Group, RunSummary, Term
from runvitals.times import format_time

MAX_ENDED_RUNS = 20_000
FILTERS = ("verdict", "agent", "task_class", "label", "parent")

Place = tuple[int, float, str]
"""Where a run sorts: the worst group first, then the latest change."""


class RunFilter(NamedTuple):
    """A run must have every term and every word, and be in one of the groups."""

    terms: tuple[Term, ...] = ()
    words: tuple[str, ...] = ()
    groups: tuple[Group, ...] = GROUPS


class RunPage(NamedTuple):
    runs: list[RunSummary]
    counts: dict[Group, int]
    """Of the runs that match but for their group."""
    next_after: Place | None


class RunIndex:
    def __init__(self) -> None:
        self.runs: dict[str, RunSummary] = {}
        self.mutes: dict[str, Mute] = {}
        self.as_of = 0.0
        self._groups: dict[Group, dict[str, Place]] = {group: {} for group in GROUPS}
        self._terms: dict[str, defaultdict[str, set[str]]] = {name: defaultdict(set) for name in FILTERS}
        self._texts: dict[str, str] = {}

    def apply(self, verdicts: Iterable[StoredVerdict]) -> None:
        changed: dict[str, RunSummary] = {}
        for stored in verdicts:
            run_id = stored.change.run_id
            if run_id not in changed:
                changed[run_id] = self.remove(run_id) or RunSummary(run_id)
            changed[run_id].apply(stored)
            self.as_of = max(self.as_of, stored.observed_at)
        for run in changed.values():
            self._add(run)
        self._limit_ended_runs()

    def mute(self, mutes: Iterable[Mute], now: float) -> None:
        for mute in mutes:
            run = self.remove(mute.run_id)
            if mute.until > now:
                self.mutes[mute.run_id] = mute
            else:
                self.mutes.pop(mute.run_id, None)
            if run:
                self._add(run)

    def end_mutes(self, now: float) -> None:
        self.mute([mute for mute in self.mutes.values() if mute.until <= now], now)

    def remove(self, run_id: str) -> RunSummary | None:
        run = self.runs.pop(run_id, None)
        if run:
            del self._groups[self._group_of(run)][run_id], self._texts[run_id]
            for name, value in run.terms():
                self._terms[name][value].discard(run_id)
                if not self._terms[name][value]:
                    del self._terms[name][value]
        return run

    def _add(self, run: RunSummary) -> None:
        group = self._group_of(run)
        self.runs[run.run_id] = run
        self._groups[group][run.run_id] = (GROUPS.index(group), -run.since, run.run_id)
        self._texts[run.run_id] = run.searchable_text()
        for name, value in run.terms():
            self._terms[name][value].add(run.run_id)

    def _group_of(self, run: RunSummary) -> Group:
        return run.group(muted=run.run_id in self.mutes)

    def _limit_ended_runs(self) -> None:
        ended = self._groups["ended"]
        for run_id in list(islice(ended, max(0, len(ended) - MAX_ENDED_RUNS))):
            self.remove(run_id)

    def counts(self) -> dict[Group, int]:
        return {group: len(places) for group, places in self._groups.items()}

    def page(self, wanted: RunFilter, limit: int, after: Place | None = None) -> RunPage:
        matches = self._matches(wanted)
        found: list[Place] = []
        for group in GROUPS:
            if group in wanted.groups and len(found) <= limit:
                places = map(self._groups[group].__getitem__, matches[group])
                later = (place for place in places if place > after) if after else places
                found += heapq.nsmallest(limit + 1 - len(found), later)
        return RunPage(
            [self.runs[run_id] for _, _, run_id in found[:limit]],
            {group: len(run_ids) for group, run_ids in matches.items()},
            found[limit - 1] if len(found) > limit else None,
        )

    def select(self, wanted: RunFilter) -> list[RunSummary]:
        matches = self._matches(wanted)
        return [self.runs[run_id] for group in set(wanted.groups) for run_id in matches[group]]

    def _matches(self, wanted: RunFilter) -> dict[Group, list[str]]:
        matches: dict[Group, list[str]] = {}
        for group, places in self._groups.items():
            # Newest first, which is the cheapest order for a heap that keeps the newest.
            run_ids = list(reversed(places))
            for name, value in wanted.terms:
                run_ids = list(filter(self._terms[name].get(value, set()).__contains__, run_ids))
            for word in wanted.words:
                run_ids = [run_id for run_id in run_ids if word in self._texts[run_id]]
            matches[group] = run_ids
        return matches

    def commonest(self, name: str, limit: int) -> list[tuple[str, int]]:
        """A filter's values, each with its count of runs."""
        counts = ((value, len(run_ids)) for value, run_ids in self._terms[name].items())
        return heapq.nlargest(limit, counts, key=lambda pair: pair[1])

    def describe(self, run: RunSummary, max_verdicts: int = 5) -> dict[str, Any]:
        mute = self.mutes.get(run.run_id)
        return run.describe(max_verdicts) | {
            "group": self._group_of(run),
            "mute": mute and {"until": format_time(mute.until), "by": mute.by},
        }

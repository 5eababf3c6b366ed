"""The runs in memory, indexed so that a filter, a count or a page costs little among 50,000."""

import heapq
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence, Set
from itertools import filterfalse
from math import inf
from typing import Any, NamedTuple

from runvitals.events import RunStarted
from runvitals.streams.records.mutes import Mute, Mutes
from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.streams.server.view.mutes import describe_mute
from runvitals.streams.server.view.summary import GROUPS, Group, RunSummary, Term

MAX_ENDED_RUNS = 20_000
"""Of those that never had an alarm, and as many again of those that did."""
MAX_UNLISTED_RUNS = 20_000
MAX_TOOLS_OF_A_RUN = 64
FILTERS = ("verdict", "had", "agent", "task_class", "tool", "blamed", "label", "parent", "chain")

Place = tuple[int, float, str]
"""Where a run sorts: the worst group first, then the latest change."""


class RunFilter(NamedTuple):
    """A run must have every term and every word, and be in one of the groups."""

    terms: tuple[Term, ...] = ()
    words: tuple[str, ...] = ()
    groups: tuple[Group, ...] = GROUPS
    since: float = 0
    until: float = inf
    among: Set[str] | None = None

    @property
    def narrows(self) -> bool:
        return self != RunFilter()


class RunPage(NamedTuple):
    runs: list[RunSummary]
    counts: dict[Group, int]
    """Of the runs that match but for their group."""
    next_after: Place | None


class RunIndex:
    def __init__(self) -> None:
        self.runs: dict[str, RunSummary] = {}
        self.mutes = Mutes()
        self.as_of = 0.0
        self._groups: dict[Group, dict[str, Place]] = {group: {} for group in GROUPS}
        self._terms: dict[str, defaultdict[str, set[str]]] = {name: defaultdict(set) for name in FILTERS}
        self._texts: dict[str, str] = {}
        self._ended: dict[bool, OrderedDict[str, None]] = {False: OrderedDict(), True: OrderedDict()}
        """By whether they had an alarm, so that a flood of healthy runs pushes out none that did."""
        self._unlisted: OrderedDict[str, RunSummary] = OrderedDict()
        """Runs whose events have been read ahead of their first verdict."""

    def apply(self, verdicts: Iterable[StoredVerdict]) -> None:
        changed: dict[str, RunSummary] = {}
        for stored in verdicts:
            run_id = stored.change.run_id
            if run_id not in changed:
                changed[run_id] = self.remove(run_id) or self._unlisted.pop(run_id, RunSummary(run_id))
            changed[run_id].apply(stored)
        for run in changed.values():
            self._add(run)
        for ended in self._ended.values():
            while len(ended) > MAX_ENDED_RUNS:
                self.remove(next(iter(ended)))

    def note_start(self, start: RunStarted, observed_at: float) -> None:
        run = self._heard_of(start.run_id)
        if observed_at < run.started_at:
            return
        run.started_at, run.has_start = observed_at, True
        if run.is_changed_by(start):
            was_listed = self.remove(run.run_id)
            run.take_identity(start)
            if was_listed:
                self._add(run)

    def note_tool(self, run_id: str, tool: str) -> None:
        run = self._heard_of(run_id)
        if tool not in run.tools and len(run.tools) < MAX_TOOLS_OF_A_RUN:
            run.tools += (sys.intern(tool),)
            if run_id in self.runs:
                self._terms["tool"][tool].add(run_id)
                self._texts[run_id] += f"\n{tool.casefold()}"

    def _heard_of(self, run_id: str) -> RunSummary:
        run = self.runs.get(run_id) or self._unlisted.get(run_id)
        if run is None:
            run = self._unlisted[run_id] = RunSummary(run_id)
            if len(self._unlisted) > MAX_UNLISTED_RUNS:
                self._unlisted.popitem(last=False)
        return run

    def regroup(self, changed: Sequence[Mute]) -> None:
        """After these mutes began or ended."""
        run_ids = {mute.run_id for mute in changed if mute.run_id}
        for run_id in run_ids if len(run_ids) == len(changed) else self.alarmed():
            run = self.runs.get(run_id)
            if run and run.group != self._group_of(run):
                self.remove(run_id)
                self._add(run)

    def remove(self, run_id: str) -> RunSummary | None:
        run = self.runs.pop(run_id, None)
        if run:
            del self._groups[run.group][run_id], self._texts[run_id]
            self._ended[bool(run.raised)].pop(run_id, None)
            for name, value in run.terms():
                self._terms[name][value].discard(run_id)
                if not self._terms[name][value]:
                    del self._terms[name][value]
        return run

    def _add(self, run: RunSummary) -> None:
        run.group, terms = self._group_of(run), run.terms()
        self.runs[run.run_id] = run
        self._groups[run.group][run.run_id] = (GROUPS.index(run.group), -run.since, run.run_id)
        self._texts[run.run_id] = run.searchable_text(terms)
        if run.group == "ended":
            self._ended[bool(run.raised)][run.run_id] = None
        for name, value in terms:
            self._terms[name][value].add(run.run_id)

    def _group_of(self, run: RunSummary) -> Group:
        if not run.needs_attention:
            return "ended" if run.ended else "running"
        worst = next((alarm for alarm in run.alarms if not self.mutes.covering(alarm)), None)
        return "muted" if worst is None else "critical" if worst.severity == "critical" else "warning"

    def having(self, name: str, value: str) -> Set[str]:
        return self._terms[name].get(value, frozenset())

    def alarmed(self) -> set[str]:
        return {*self._groups["critical"], *self._groups["warning"], *self._groups["muted"]}

    def first_of(self, run_ids: Iterable[str], limit: int) -> list[RunSummary]:
        places = (self._groups[self.runs[run_id].group][run_id] for run_id in run_ids)
        return [self.runs[run_id] for _, _, run_id in heapq.nsmallest(limit, places)]

    def counts(self) -> dict[Group, int]:
        return {group: len(places) for group, places in self._groups.items()}

    def page(
        self, wanted: RunFilter, limit: int, after: Place | None = None, skip: Set[str] = frozenset()
    ) -> RunPage:
        """The runs to `skip` are counted all the same."""
        matches = self._matches(wanted)
        found: list[Place] = []
        for group in GROUPS:
            if group in wanted.groups and len(found) <= limit:
                run_ids = filterfalse(skip.__contains__, matches[group])
                places = map(self._groups[group].__getitem__, run_ids)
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
                run_ids = list(filter(self.having(name, value).__contains__, run_ids))
            if wanted.among is not None:
                run_ids = list(filter(wanted.among.__contains__, run_ids))
            if wanted.since or wanted.until < inf:
                span = (wanted.since, wanted.until, wanted.terms)
                run_ids = [one for one in run_ids if self.runs[one].falls_in(*span)]
            for word in wanted.words:
                run_ids = [run_id for run_id in run_ids if word in self._texts[run_id]]
            matches[group] = run_ids
        return matches

    def commonest(self, name: str, limit: int, text: str = "") -> list[tuple[str, int]]:
        """A filter's values that hold `text`, each with its count of runs."""
        values = self._terms[name].items()
        counts = ((value, len(run_ids)) for value, run_ids in values if text in value.casefold())
        return heapq.nlargest(limit, counts, key=lambda pair: pair[1])

    def describe(self, run: RunSummary, max_verdicts: int = 5) -> dict[str, Any]:
        covering = (mute for alarm in run.alarms for mute in self.mutes.covering(alarm))
        mute = self.mutes.of_runs.get(run.run_id) or next(covering, None)
        return run.describe(max_verdicts) | {
            "group": self._group_of(run),
            "mute": mute and describe_mute(mute),
        }

"""The little that trends need to know of each run, so that weeks of runs fit in memory."""

import sys
from collections.abc import Container
from functools import lru_cache
from itertools import islice
from math import inf
from typing import Any, NamedTuple

import msgspec

from runvitals.events import RunStarted
from runvitals.tables.checks.loop import cost_figures
from runvitals.tables.run import Run
from runvitals.verdicts import Incident, VerdictChange, needs_a_person

ANY = "any"
LOOP = "stuck_loop"

Term = tuple[str, str]
"""A filter of the list of runs, and a value under which it finds a run."""


def alarm_terms(change: VerdictChange) -> list[Term]:
    """What the record is found by afterwards: its verdict, and the tools that it names."""
    if not needs_a_person(change.severity):
        return []
    lap = change.evidence.get("tools") if change.to == LOOP else None
    tools = [change.evidence["tool"]] if "tool" in change.evidence else lap if isinstance(lap, list) else []
    named = dict.fromkeys(tool for tool in tools if isinstance(tool, str))
    return [("had", ANY), ("had", change.to), *(("blamed", tool) for tool in named)]


class Loop(NamedTuple):
    """Its cost is None in a unit that the run does not report."""

    raised_at: float
    tokens: float | None = None
    usd: float | None = None


class RunRecord(msgspec.Struct, eq=False, gc=False):
    """Its fields are replaced and never changed in place, so another thread may read it."""

    run_id: str
    agent: str | None = None
    labels: tuple[str, ...] = ()
    has_start: bool = False
    first_at: float = inf
    """Of its first verdict. 0 for a run with no clock."""
    changed_at: float = 0
    ended: bool = True
    loop_verdict: str = ""
    loop_may_go_on: bool = False
    """A lease, a retry or a resolution covers a loop without ending it."""
    loops: tuple[Loop, ...] = ()
    alarms: tuple[tuple[float, tuple[Term, ...]], ...] = ()


class Ledger:
    def __init__(self, max_runs: float = inf) -> None:
        self.runs: dict[str, RunRecord] = {}
        self.whole_since = 0.0
        """Runs from before this may have been dropped."""
        self._max_runs = max_runs

    def note_start(self, start: RunStarted) -> None:
        """A later start changes no verdict, so it knows better than the last of them."""
        run = self._record(start.run_id)
        run.has_start = True
        if start.agent is not None:
            run.agent = sys.intern(start.agent)
        if start.labels is not None:
            run.labels = _shared_labels(*start.labels.items())

    def add(self, change: VerdictChange, at: float) -> None:
        if isinstance(change, Incident):
            return
        run = self._record(change.run_id)
        if change.seq == 1 and run.first_at < inf:  # a forgotten run id has returned
            run.has_start = run.loop_may_go_on = False
        if not (run.has_start and run.agent):
            run.agent = change.agent and sys.intern(change.agent)
        if not (run.has_start and run.labels):
            run.labels = _shared_labels(*change.labels.items())
        run.first_at, run.changed_at = min(run.first_at, at), max(run.changed_at, at)
        if terms := alarm_terms(change):
            run.alarms += ((at, _shared_terms(*terms)),)
        if change.check == "loop":
            _follow_loop(run, change, at)
            if change.to != "resolved":
                run.ended = change.to == "ended"
        if change.to == "expired" and change.subject is None:
            run.ended = True

    def still_looping(self) -> list[str]:
        """A loop writes no record while it goes on, so only its run's state has its cost."""
        return [run.run_id for run in self.runs.values() if run.loop_verdict == LOOP and run.loops]

    def note_state(self, state: Run | None) -> None:
        run = self.runs.get(state.run_id) if state else None
        if state and run and run.loop_may_go_on and state.loop.verdict == LOOP:
            _raise_cost(run, cost_figures(state.task))

    def forget_before(self, cutoff: float, keep: Container[str]) -> None:
        self.runs = {key: run for key, run in self.runs.items() if run.changed_at >= cutoff or key in keep}
        self.whole_since = max(self.whole_since, cutoff)

    def _record(self, run_id: str) -> RunRecord:
        if run_id not in self.runs:
            if len(self.runs) >= self._max_runs:
                # Many at once, as taking a dict's first key grows dearer with each one taken.
                for old in list(islice(self.runs.values(), len(self.runs) // 100 + 1)):
                    self.whole_since = max(self.whole_since, self.runs.pop(old.run_id).changed_at)
            self.runs[run_id] = RunRecord(run_id)
        return self.runs[run_id]


def _follow_loop(run: RunRecord, change: VerdictChange, at: float) -> None:
    """Each record of a loop gives its whole cost so far, so a later one replaces an earlier one."""
    evidence, was_ended = change.evidence, run.loop_verdict == "ended"
    run.loop_verdict = sys.intern(change.to)
    if change.to == LOOP:
        goes_on = run.loop_may_go_on and (not was_ended or evidence.get("rule") == "restart")
        if needs_a_person(change.severity) and not goes_on:
            run.loops += (Loop(at),)
            run.loop_may_go_on = True
    if run.loop_may_go_on and LOOP in (change.previous, change.to):
        _raise_cost(run, evidence)
    if change.to == "working" or evidence.get("cleared_by") in ("progress", "results"):
        run.loop_may_go_on = False


def _raise_cost(run: RunRecord, evidence: dict[str, Any]) -> None:
    loop = run.loops[-1]
    tokens = _larger(loop.tokens, evidence.get("tokens_since_evidence"))
    usd = _larger(loop.usd, evidence.get("usd_since_evidence"))
    run.loops = (*run.loops[:-1], Loop(loop.raised_at, tokens, usd))


def _larger(known: float | None, given: object) -> float | None:
    return max(known or 0, given) if isinstance(given, int | float) else known


@lru_cache(maxsize=4096)
def _shared_labels(*labels: tuple[str, str]) -> tuple[str, ...]:
    return tuple(sys.intern(f"{key}={value}") for key, value in labels)


@lru_cache(maxsize=4096)
def _shared_terms(*terms: Term) -> tuple[Term, ...]:
    return terms

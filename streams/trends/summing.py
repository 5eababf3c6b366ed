"""The one computation behind the page, the API and every form of the report."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from math import fsum
from typing import Literal
from urllib.parse import urlencode

from msgspec.structs import replace

from runvitals.streams.calibrate.statistics import difference, share
from runvitals.streams.trends.figures import Alarm, Cost, Difference, Figure, Loops, Row, Trends
from runvitals.streams.trends.ledger import ANY, LOOP, Loop, RunRecord, Term
from runvitals.streams.trends.question import Question
from runvitals.streams.trends.span import Span
from runvitals.times import format_time

WORST = 10
ENOUGH_RUNS = 5
_COMPARABLE_VALUES = 500


def sum_up(records: Sequence[RunRecord], question: Question, whole_since: float = 0) -> Trends:
    span = Span(records, question)
    total, alarmed = len(span.runs), span.found["had", ANY]
    agents = Counter(run.agent or "" for run in span.runs)
    labels = Counter(chain.from_iterable(run.labels for run in span.runs))
    commonest = sorted(span.found, key=lambda term: (-len(span.found[term]), term != ("had", ANY), term))
    had, blamed = ([term for term in commonest if term[0] == kind] for kind in ("had", "blamed"))
    return Trends(
        since=format_time(span.since) if span.until else None,
        until=format_time(span.until) if span.until else None,
        step_s=span.step_s,
        cut_before=format_time(whole_since) if whole_since > span.since else None,
        without_clock=sum(not run.first_at for run in span.runs),
        all=Figure(*span.figure(span.runs, total)),
        alarms=[
            Alarm(*span.figure(list(span.found[term]), total, term), term[1], span.series(term))
            for term in had
        ],
        agents=_worst(span, "agent", _grouped(alarmed, _agent_of), agents),
        tools=[Row(*span.figure(list(span.found[term]), total, term), term[1]) for term in blamed[:WORST]],
        labels=_worst(span, "label", _grouped(alarmed, lambda run: run.labels), labels),
        loops=_loops(span, agents),
        comparison=_compare(span, had, question.compare, labels) if question.compare else [],
        comparable=_comparable(labels),
    )


def _agent_of(run: RunRecord) -> list[str]:
    return [run.agent] if run.agent else []


def _grouped(
    runs: Iterable[RunRecord], names_of: Callable[[RunRecord], Iterable[str]]
) -> dict[str, list[RunRecord]]:
    groups = defaultdict(list)
    for run in runs:
        for name in names_of(run):
            groups[name].append(run)
    return groups


def _worst(span: Span, kind: str, alarmed: Mapping[str, list[RunRecord]], totals: Counter[str]) -> list[Row]:
    """By the low end of the interval, so that one bad run of two does not lead."""

    def place(name: str) -> tuple[bool, float, str]:
        return totals[name] < ENOUGH_RUNS, -share(len(alarmed[name]), totals[name]).low, name

    return [
        Row(*span.figure(alarmed[name], totals[name], ("had", ANY), (kind, name)), name)
        for name in heapq.nsmallest(WORST, alarmed, key=place)
    ]


def _loops(span: Span, agents: Counter[str]) -> Loops:
    runs = list(span.found.get(("had", LOOP), ()))
    loops = {run: [loop for loop in run.loops if span.holds(loop.raised_at)] for run in runs}

    def spent(group: Sequence[RunRecord]) -> tuple[int, int | None, float | None]:
        each: list[Loop] = [loop for run in group for loop in loops[run]]
        tokens = [loop.tokens for loop in each if loop.tokens is not None]
        usd = [loop.usd for loop in each if loop.usd is not None]
        return len(each), int(sum(tokens)) if tokens else None, round(fsum(usd), 6) if usd else None

    def dearest(groups: Mapping[str, Sequence[RunRecord]]) -> list[str]:
        costs = ((name, *spent(group)) for name, group in groups.items())
        places = ((-(usd or 0), -(tokens or 0), name) for name, _, tokens, usd in costs if tokens or usd)
        return [name for _, _, name in heapq.nsmallest(WORST, places)]

    def cost(name: str, group: Sequence[RunRecord], of: int, *terms: Term) -> Cost:
        return Cost(*span.figure(group, of, ("had", LOOP), *terms), name, *spent(group))

    by_agent, by_run = _grouped(runs, _agent_of), {run.run_id: [run] for run in runs}
    return Loops(
        total=cost("all agents", runs, len(span.runs)),
        still_open=sum(bool(loops[run]) and run.loop_verdict == LOOP for run in runs),
        without_cost=sum(loop.tokens is None and loop.usd is None for run in runs for loop in loops[run]),
        agents=[cost(name, by_agent[name], agents[name], ("agent", name)) for name in dearest(by_agent)],
        runs=[
            replace(cost(name, by_run[name], 1), query=urlencode({"run": name})) for name in dearest(by_run)
        ],
    )


def _compare(span: Span, had: Sequence[Term], pair: Sequence[str], totals: Counter[str]) -> list[Difference]:
    def side(term: Term, label: str) -> Row:
        runs = [run for run in span.found[term] if label in run.labels]
        return Row(*span.figure(runs, totals[label], term, ("label", label)), label)

    sides = [(term[1], side(term, pair[0]), side(term, pair[1])) for term in had]
    sides = [
        (name, first, second) for name, first, second in sides if first.runs or second.runs or name == ANY
    ]
    differences = []
    for name, first, second in sides:
        low, high = difference(first.share, second.share, len(sides))
        finding: Literal["worse", "better", "unclear"] = (
            "worse" if low > 0 else "better" if high < 0 else "unclear"
        )
        differences.append(Difference(name, first, second, round(low, 6), round(high, 6), finding))
    return differences


def _comparable(labels: Counter[str]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for label, _ in labels.most_common(_COMPARABLE_VALUES):
        key, _, value = label.partition("=")
        values[key].append(value)
    return {key: sorted(values[key]) for key in sorted(values) if len(values[key]) > 1}

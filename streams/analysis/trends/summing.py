"""The one computation behind the page, the API and every form of the report."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import fsum, inf
from operator import attrgetter
from typing import Literal
from urllib.parse import urlencode

from msgspec.structs import replace

from runvitals.streams.analysis.calibrate.statistics import difference, share
from runvitals.streams.analysis.trends.figures import Alarm, Cost, Difference, Figure, Loops, Row, Trends
from runvitals.streams.analysis.trends.question import Question
from runvitals.streams.analysis.trends.span import Span, StoredAlarm, runs_of
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.terms import ANY, LOOP, Term
from runvitals.times import format_time

WORST = 10
ENOUGH_RUNS = 5
_COMPARABLE_VALUES = 500

Grouped = Mapping[Term, list[StoredAlarm]]


def sum_up(store: Store, question: Question, whole_since: float = 0) -> Trends:
    span = Span(store, question)
    found, named = (_grouped(span.raised, attrgetter(terms)) for terms in ("findings", "identity"))
    found.setdefault(("had", ANY), [])
    commonest = sorted(found, key=lambda term: (-len(runs_of(found[term])), term != ("had", ANY), term))
    had, blamed = ([term for term in commonest if term[0] == kind] for kind in ("had", "blamed"))
    return Trends(
        since=format_time(span.since) if span.until else None,
        until=format_time(span.until) if span.until else None,
        step_s=span.step_s,
        cut_before=format_time(whole_since) if whole_since > span.since else None,
        without_clock=span.without_clock,
        all=Figure(*span.all_runs()),
        alarms=[
            Alarm(*span.figure(found[term], span.runs, term), term[1], span.series(term, found[term]))
            for term in had
        ],
        agents=_worst(span, "agent", named),
        tools=[Row(*span.figure(found[term], span.runs, term), term[1]) for term in blamed[:WORST]],
        labels=_worst(span, "label", named),
        loops=_loops(span),
        comparison=_compare(span, {term: found[term] for term in had}, question.compare),
        comparable=_comparable(span.runs_with),
    )


def _grouped(
    alarms: Iterable[StoredAlarm], terms_of: Callable[[StoredAlarm], Iterable[Term]]
) -> dict[Term, list[StoredAlarm]]:
    groups = defaultdict(list)
    for alarm in alarms:
        for term in terms_of(alarm):
            groups[term].append(alarm)
    return groups


def _worst(span: Span, kind: str, named: Grouped) -> list[Row]:
    """By the low end of the interval, so that one bad run of two does not lead."""

    def place(term: Term) -> tuple[bool, float, Term]:
        runs, of = len(runs_of(named[term])), span.runs_with[term]
        return of < ENOUGH_RUNS, -share(runs, max(of, runs)).low, term

    return [
        Row(*span.figure(named[term], span.runs_with[term], ("had", ANY), term), term[1])
        for term in heapq.nsmallest(WORST, (term for term in named if term[0] == kind), key=place)
    ]


def _loops(span: Span) -> Loops:
    """Those that went on at any moment of the span, each with its whole cost."""
    alarms = [alarm for alarm in span.standing if ("had", LOOP) in alarm.findings]
    loops = [alarm for alarm in alarms if alarm.begins_loop]

    def spent(group: Sequence[StoredAlarm]) -> tuple[int, int | None, float | None]:
        tokens = [loop.tokens for loop in group if loop.tokens is not None]
        usd = [loop.usd for loop in group if loop.usd is not None]
        count = sum(alarm.begins_loop for alarm in group)
        return count, int(sum(tokens)) if tokens else None, round(fsum(usd), 6) if usd else None

    def dearest(groups: Grouped, kind: str) -> list[Term]:
        costs = ((term, *spent(group)) for term, group in groups.items() if term[0] == kind)
        places = ((-(usd or 0), -(tokens or 0), term) for term, _, tokens, usd in costs if tokens or usd)
        return [term for _, _, term in heapq.nsmallest(WORST, places)]

    def cost(name: str, group: Sequence[StoredAlarm], of: int, *terms: Term) -> Cost:
        return Cost(*span.figure(group, of, ("stood", LOOP), *terms), name, *spent(group))

    named = _grouped(alarms, lambda alarm: [*alarm.identity, ("run", alarm.run_id)])
    return Loops(
        total=cost("all agents", alarms, span.runs),
        still_open=sum(loop.last_at == inf for loop in loops),
        without_cost=sum(loop.tokens is None and loop.usd is None for loop in loops),
        agents=[cost(term[1], named[term], span.runs_with[term], term) for term in dearest(named, "agent")],
        runs=[
            replace(cost(term[1], named[term], 1), query=urlencode([term])) for term in dearest(named, "run")
        ],
    )


def _compare(span: Span, had: Grouped, pair: Sequence[str]) -> list[Difference]:
    def side(term: Term, label: Term) -> Row:
        alarms = (alarm for alarm in had[term] if label in alarm.identity)
        return Row(*span.figure(alarms, span.runs_with[label], term, label), label[1])

    sides = [
        (term[1], side(term, ("label", pair[0])), side(term, ("label", pair[1]))) for term in had if pair
    ]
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


def _comparable(runs_with: Counter[Term]) -> dict[str, list[str]]:
    labels = Counter({label: runs for (kind, label), runs in runs_with.items() if kind == "label"})
    values = defaultdict(list)
    for label, _ in labels.most_common(_COMPARABLE_VALUES):
        key, _, value = label.partition("=")
        values[key].append(value)
    return {key: sorted(values[key]) for key in sorted(values) if len(values[key]) > 1}

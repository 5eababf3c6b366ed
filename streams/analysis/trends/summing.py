"""The one computation behind the page, the API and every form of the report."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from math import ceil, fsum, inf
from operator import attrgetter
from typing import Literal, NamedTuple
from urllib.parse import urlencode

from msgspec.structs import replace

from runvitals.streams.analysis.calibrate.statistics import difference, share
from runvitals.streams.analysis.trends.figures import (
    Alarm,
    Cost,
    Difference,
    Figure,
    Loops,
    Point,
    Row,
    Trends,
)
from runvitals.streams.analysis.trends.question import Question
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.terms import ANY, LOOP, Term, decode_terms, lasting_in
from runvitals.times import format_time

WORST = 10
ENOUGH_RUNS = 5
LISTED_RUNS = 10
MAX_STEPS = 31
_COMPARABLE_VALUES = 500
_DAY_S = 86_400
_STEPS_S = (60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, _DAY_S)

FigureFields = tuple[int, int, float, float, str, list[str]]


class StoredAlarm(NamedTuple):
    """`identity` has the agent and labels that it was raised under."""

    run_id: str
    first_at: float
    last_at: float
    begins_loop: bool
    tokens: int | None
    usd: float | None
    identity: list[Term]
    findings: list[Term]


Grouped = Mapping[Term, list[StoredAlarm]]


class Span:
    """A run counts if it was going at any moment of it, under each name that it had then, as in the list.

    A run with no clock lies outside no span, and in none of its steps.
    """

    def __init__(self, store: Store, question: Question) -> None:
        self._db, self._terms = store.db, question.terms
        (first,) = self._db.execute("SELECT ifnull(min(first_at), 0) FROM stints WHERE first_at").fetchone()
        self.since = since = min(first, question.until or inf) if question.since is None else question.since
        self.until = until = max(store.as_of(), since) if question.until is None else question.until
        days = ceil((until - since) / MAX_STEPS / _DAY_S)
        self.step_s = next((step for step in _STEPS_S if until - since <= step * MAX_STEPS), days * _DAY_S)
        self._steps = range(int(since // self.step_s), int(until // self.step_s) + 1) if until else range(0)
        self._where = lasting_in(since, until).having(question.terms)
        self.runs = self.without_clock = 0
        self.runs_with: Counter[Term] = Counter()
        """Each agent and label."""
        self.first_seen: dict[Term, float] = {}
        self._going = self._count_runs()
        self.standing = self._read_alarms()
        """The alarms that stood at any moment of the span, with the runs that came first, first."""
        self.raised = [alarm for alarm in self.standing if alarm.first_at >= since or not alarm.first_at]

    def _count_runs(self) -> list[int]:
        """Returns how many were going in each step. SQLite groups them, as there may be a million."""
        each_run = (
            "SELECT group_concat(terms, char(10)) AS names, min(first_at) AS began, max(last_at) AS ended"
            f" FROM stints WHERE {self._where.sql} GROUP BY run"
        )
        alike = self._db.execute(
            "SELECT names, began = 0, CAST(max(began, ?) / ? AS INT), CAST(min(ended, ?) / ? AS INT),"
            f" count(*), min(began) FROM ({each_run}) GROUP BY 3, 4, 2, 1",
            (self.since, self.step_s, self.until, self.step_s, *self._where.values),
        )
        changes, terms_of = Counter[int](), cache(decode_terms)
        for names, has_no_clock, first_step, last_step, runs, began_at in alike:
            self.runs += runs
            for term in {term for stint in names.split("\n") for term in terms_of(stint)}:
                self.runs_with[term] += runs
                self.first_seen[term] = min(began_at, self.first_seen.get(term, inf))
            if has_no_clock:
                self.without_clock += runs
            else:
                changes[first_step] += runs
                changes[last_step + 1] -= runs
        return list(accumulate(changes[step] for step in self._steps))

    def _read_alarms(self) -> list[StoredAlarm]:
        rows = self._db.execute(
            "SELECT (SELECT run_id FROM runs WHERE number = run), first_at, last_at, begins_loop, tokens,"
            f" usd, terms, findings FROM alarms WHERE {self._where.sql} ORDER BY run",
            self._where.values,
        )
        terms_of = cache(decode_terms)
        return [StoredAlarm._make((*row[:-2], terms_of(row[-2]), terms_of(row[-1]))) for row in rows]

    def all_runs(self) -> FigureFields:
        latest = self._db.execute(
            "SELECT (SELECT run_id FROM runs WHERE number = run) FROM stints"
            f" WHERE {self._where.sql} GROUP BY run ORDER BY run DESC LIMIT {LISTED_RUNS}",
            self._where.values,
        )
        return self._figure(self.runs, self.runs, [run_id for (run_id,) in latest], (), ())

    def figure(
        self, alarms: Iterable[StoredAlarm], of: int, *terms: Term, during: Sequence[str] = ()
    ) -> FigureFields:
        """Of the runs that had these alarms. `terms` find them in the list."""
        run_ids = runs_of(alarms)
        return self._figure(len(run_ids), of, run_ids[: -LISTED_RUNS - 1 : -1], terms, during)

    def _figure(
        self, runs: int, of: int, latest: list[str], terms: Sequence[Term], during: Sequence[str]
    ) -> FigureFields:
        of = max(of, runs)  # an alarm may stand on after its run has ended
        times = zip(("since", "until"), during or map(format_time, (self.since, self.until)), strict=True)
        query, interval = urlencode([*dict.fromkeys([*terms, *self._terms]), *times]), share(runs, of)
        return runs, of, round(interval.low, 6), round(interval.high, 6), query, latest

    def series(self, term: Term, alarms: Iterable[StoredAlarm]) -> list[Point]:
        in_step, points = defaultdict(list), []
        for alarm in alarms:
            in_step[alarm.first_at // self.step_s if alarm.first_at else None].append(alarm)
        for step, going in zip(self._steps, self._going, strict=True):
            ends = max(self.since, step * self.step_s), min(self.until, (step + 1) * self.step_s - 1e-6)
            since, until = map(format_time, ends)
            points.append(
                Point(*self.figure(in_step[step], going, term, during=(since, until)), since, until)
            )
        return points


def runs_of(alarms: Iterable[StoredAlarm]) -> list[str]:
    return list(dict.fromkeys(alarm.run_id for alarm in alarms))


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
        comparable=_comparable(span),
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


def _comparable(span: Span) -> dict[str, list[str]]:
    """Each label's values in the order in which they came, so that the earlier is offered as the baseline."""
    labels = [term for term, _ in span.runs_with.most_common() if term[0] == "label"][:_COMPARABLE_VALUES]
    values = defaultdict(list)
    for _, label in sorted(labels, key=lambda term: (span.first_seen[term], len(term[1]), term)):
        key, _, value = label.partition("=")
        values[key].append(value)
    return {key: values[key] for key in sorted(values) if len(values[key]) > 1}

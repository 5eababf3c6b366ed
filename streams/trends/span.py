"""The runs of a span of time, by the rule that the list of runs uses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from math import ceil, inf
from urllib.parse import urlencode

from runvitals.streams.calibrate.statistics import share
from runvitals.streams.trends.figures import Point
from runvitals.streams.trends.ledger import RunRecord, Term
from runvitals.streams.trends.question import Question
from runvitals.times import format_time

LISTED_RUNS = 10
MAX_STEPS = 31
_DAY_S = 86_400
_STEPS_S = (60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, _DAY_S)

FigureFields = tuple[int, int, float, float, str, list[str]]


class Span:
    """A run counts if it was going at any moment of the span, and an alarm if it was raised in it.

    A run with no clock lies outside no span, and in none of its steps.
    """

    def __init__(self, records: Sequence[RunRecord], question: Question) -> None:
        runs = [run for run in records if run.first_at < inf]
        first = min((run.first_at for run in runs if run.first_at), default=0)
        last = max((run.changed_at for run in runs), default=0)
        self.since = since = (
            question.since if question.since is not None else min(first, question.until or inf)
        )
        self.until = until = question.until if question.until is not None else max(last, since)
        self._terms = question.terms
        if question.agent:
            runs = [run for run in runs if run.agent == question.agent]
        for label in question.labels:
            runs = [run for run in runs if label in run.labels]
        self.runs = [
            run
            for run in runs
            if run.first_at <= until and (run.changed_at >= since or not run.ended or not run.first_at)
        ]
        days = ceil((until - since) / MAX_STEPS / _DAY_S)
        self.step_s = next((step for step in _STEPS_S if until - since <= step * MAX_STEPS), days * _DAY_S)
        self._steps = range(int(since // self.step_s), int(until // self.step_s) + 1) if until else range(0)
        self._going = self._count_going()
        # Dicts, as sets that keep their order.
        self.found: defaultdict[Term, dict[RunRecord, None]] = defaultdict(dict)
        self._found_in_step: defaultdict[tuple[Term, int], dict[RunRecord, None]] = defaultdict(dict)
        for run in self.runs:
            for at, terms in run.alarms:
                for term in terms if self.holds(at) else ():
                    self.found[term][run] = None
                    if run.first_at:
                        self._found_in_step[term, int(at // self.step_s)][run] = None

    def holds(self, at: float) -> bool:
        return self.since <= at <= self.until or not at

    def figure(
        self, runs: Sequence[RunRecord], of: int, *terms: Term, during: Sequence[str] = ()
    ) -> FigureFields:
        times = zip(("since", "until"), during or map(format_time, (self.since, self.until)), strict=True)
        query, interval = urlencode([*dict.fromkeys([*terms, *self._terms]), *times]), share(len(runs), of)
        latest = [run.run_id for run in runs[: -LISTED_RUNS - 1 : -1]]
        return len(runs), of, round(interval.low, 6), round(interval.high, 6), query, latest

    def series(self, term: Term) -> list[Point]:
        points = []
        for step, going in zip(self._steps, self._going, strict=False):
            ends = max(self.since, step * self.step_s), min(self.until, (step + 1) * self.step_s - 1e-6)
            since, until = map(format_time, ends)
            runs = list(self._found_in_step.get((term, step), ()))
            points.append(Point(*self.figure(runs, going, term, during=(since, until)), since, until))
        return points

    def _count_going(self) -> list[int]:
        first, count, step_s = self._steps.start, len(self._steps), self.step_s
        changes = [0] * (count + 1)
        for run in self.runs:
            if run.first_at and count:
                changes[max(0, int(run.first_at // step_s) - first)] += 1
                changes[min(count, int(run.changed_at // step_s) - first + 1) if run.ended else count] -= 1
        return list(accumulate(changes))

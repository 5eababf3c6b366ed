"""The runs and alarms of a span of time, by the conditions that the list of runs uses."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from math import ceil, inf
from typing import NamedTuple
from urllib.parse import urlencode

from runvitals.streams.analysis.calibrate.statistics import share
from runvitals.streams.analysis.trends.figures import Point
from runvitals.streams.analysis.trends.question import Question
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.terms import Term, decode_terms, lasting_in
from runvitals.times import format_time

LISTED_RUNS = 10
MAX_STEPS = 31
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


class Span:
    """A run counts if it was going at any moment of the span, under each name that it had then.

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
            f" count(*) FROM ({each_run}) GROUP BY 3, 4, 2, 1",
            (self.since, self.step_s, self.until, self.step_s, *self._where.values),
        )
        changes, terms_of = Counter[int](), cache(decode_terms)
        for names, has_no_clock, first_step, last_step, runs in alike:
            self.runs += runs
            for term in {term for stint in names.split("\n") for term in terms_of(stint)}:
                self.runs_with[term] += runs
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

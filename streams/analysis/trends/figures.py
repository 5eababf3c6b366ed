"""Trends as the API and `report --json` give them. docs/trends.md describes each field."""

from typing import Literal

import msgspec

from runvitals.streams.analysis.calibrate.statistics import Share


class Figure(msgspec.Struct):
    """`runs` of `of`, with a 95% interval. `query` finds them in the list of runs."""

    runs: int
    of: int
    low: float
    high: float
    query: str
    run_ids: list[str]

    @property
    def share(self) -> Share:
        return Share(self.runs, self.of, self.low, self.high)


class Row(Figure):
    name: str


class Point(Figure):
    since: str
    until: str


class Alarm(Row):
    series: list[Point]


class Cost(Row):
    """Of the runs' loops. It is None in a unit that none of them reports."""

    loops: int
    tokens: int | None
    usd: float | None


class Loops(msgspec.Struct):
    total: Cost
    still_open: int
    without_cost: int
    agents: list[Cost]
    runs: list[Cost]


class Difference(msgspec.Struct):
    """The second share less the first lies between `low` and `high`."""

    name: str
    first: Row
    second: Row
    low: float
    high: float
    finding: Literal["worse", "better", "unclear"]


class Trends(msgspec.Struct, kw_only=True):
    v: Literal[1] = 1
    since: str | None
    until: str | None
    step_s: int
    cut_before: str | None
    without_clock: int
    all: Figure
    alarms: list[Alarm]
    agents: list[Row]
    tools: list[Row]
    labels: list[Row]
    loops: Loops
    comparison: list[Difference]
    comparable: dict[str, list[str]]

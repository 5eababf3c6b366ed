"""Trends in words and tables, which the terminal, the page and the HTML file all show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runvitals.streams.calibrate.wording import percent, share_text
from runvitals.streams.terminal import counted
from runvitals.streams.trends.figures import Cost, Difference, Figure, Row, Trends
from runvitals.streams.trends.ledger import ANY
from runvitals.streams.trends.summing import ENOUGH_RUNS

_FINDINGS = {"worse": "worse", "better": "better", "unclear": "could be noise"}


class Cell(NamedTuple):
    text: str
    figure: Figure | None = None
    """The runs behind it."""


class Table(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def alarm_name(name: str) -> str:
    return "any alarm" if name == ANY else name


def minute(time: str) -> str:
    return f"{time[:10]} {time[11:16]}"


def tokens_text(cost: Cost) -> str:
    return "-" if cost.tokens is None else f"{cost.tokens:,}"


def usd_text(cost: Cost) -> str:
    return "-" if cost.usd is None else f"${cost.usd:,.{4 if 0 < cost.usd < 0.01 else 2}f}"


def extent(trends: Trends) -> str:
    during = (
        f" from {minute(trends.since)} to {minute(trends.until)} UTC" if trends.since and trends.until else ""
    )
    return f"{counted(trends.all.runs, 'run')}{during}."


def caveats(trends: Trends) -> Iterator[str]:
    if trends.cut_before:
        yield f"History from before {minute(trends.cut_before)} UTC is no longer whole."
    if trends.without_clock:
        yield f"With no clock, and so counted but not plotted: {counted(trends.without_clock, 'run')}."
    for side in (trends.comparison[0].first, trends.comparison[0].second) if trends.comparison else ():
        if not side.of:
            yield f"No run in this span has the label {side.name}."


def comparison(differences: Sequence[Difference]) -> Table:
    first, second = differences[0].first.name, differences[0].second.name
    return Table(
        f"{first} against {second}",
        "The change is in percentage points. Its 95% intervals hold for all rows together, "
        "and one that includes zero could be noise.",
        ("alarm", first, second, "change", "finding"),
        [
            (
                Cell(alarm_name(one.name)),
                _share(one.first),
                _share(one.second),
                _change(one),
                Cell(_FINDINGS[one.finding]),
            )
            for one in differences
        ],
    )


def worst(trends: Trends) -> list[Table]:
    ranking = f"Ranked by the low end of the 95% interval; those with under {ENOUGH_RUNS} runs come last."
    tables = [
        _shares("Worst agents", ranking, ("agent", "runs with an alarm"), trends.agents),
        _shares("Worst label values", ranking, ("label", "runs with an alarm"), trends.labels),
        _shares(
            "Worst tools",
            "As a share of all runs.",
            ("tool", "runs with an alarm that names it"),
            trends.tools,
        ),
    ]
    return [table for table in tables if table.rows]


def costs(trends: Trends) -> list[Table]:
    loops = trends.loops
    note = "Spent since the last new evidence."
    if loops.still_open:
        note += f" Still open: {counted(loops.still_open, 'loop')}."
    if loops.without_cost:
        note += f" With no cost reported: {counted(loops.without_cost, 'loop')}."
    tables = [
        _costs(
            "What the loops cost", note, "agent", [loops.total, *loops.agents] if loops.total.loops else []
        ),
        _costs("Dearest loops", "By dollars, then by tokens.", "run", loops.runs),
    ]
    return [table for table in tables if table.rows]


def _share(figure: Figure) -> Cell:
    return Cell(share_text(figure.share), figure)


def _change(one: Difference) -> Cell:
    if not (one.first.of and one.second.of):
        return Cell("-")
    gap = one.second.share.rate - one.first.share.rate
    middle, low, high = (
        f"{'-' if each < 0 else '+'}{percent(abs(each))[:-1]}" for each in (gap, one.low, one.high)
    )
    return Cell(f"{middle} ({low} to {high})")


def _shares(title: str, note: str, header: Sequence[str], rows: Sequence[Row]) -> Table:
    return Table(title, note, header, [(Cell(row.name), _share(row)) for row in rows])


def _costs(title: str, note: str, kind: str, rows: Sequence[Cost]) -> Table:
    cells = [
        (Cell(row.name), *(Cell(text, row) for text in (f"{row.loops:,}", tokens_text(row), usd_text(row))))
        for row in rows
    ]
    return Table(title, note, (kind, "loops", "tokens", "dollars"), cells)

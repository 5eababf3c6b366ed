"""Trends as one table, with a row for each figure."""

import csv
from collections.abc import Iterator
from typing import Any, TextIO

from msgspec.structs import asdict

from runvitals.streams.terminal import printable
from runvitals.streams.trends.figures import Figure, Trends

COLUMNS = (
    *("table", "name", "label", "since", "until", "runs", "of", "share", "low", "high"),
    *("loops", "tokens", "usd", "change_low", "change_high", "finding", "query"),
)
# Full-width forms too, which some spreadsheets take for the others.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_csv(trends: Trends, file: TextIO) -> None:
    # All text is quoted, or a spreadsheet that splits at semicolons would begin a cell inside a name.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(COLUMNS)
    for table, figure, more in _figures(trends):
        rate = round(figure.share.rate, 6) if figure.of else None
        row = (
            {"table": table, "since": trends.since, "until": trends.until, "share": rate}
            | asdict(figure)
            | more
        )
        writer.writerow(_inert(row.get(column)) for column in COLUMNS)


def _figures(trends: Trends) -> Iterator[tuple[str, Figure, dict[str, Any]]]:
    yield "all", trends.all, {}
    for table, rows in (
        ("alarms", trends.alarms),
        ("agents", trends.agents),
        ("tools", trends.tools),
        ("labels", trends.labels),
        ("loops", [trends.loops.total]),
        ("loops_by_agent", trends.loops.agents),
        ("loops_by_run", trends.loops.runs),
    ):
        yield from ((table, row, {}) for row in rows)
    for one in trends.comparison:
        change = {"change_low": one.low, "change_high": one.high, "finding": one.finding}
        yield "comparison", one.first, {"name": one.name, "label": one.first.name}
        yield "comparison", one.second, {"name": one.name, "label": one.second.name} | change
    for alarm in trends.alarms:
        yield from (("series", point, {"name": alarm.name}) for point in alarm.series)


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

"""Trends as a report, which the terminal, the page, the HTML file and the CSV all show."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO
from xml.etree.ElementTree import Element

from msgspec.structs import asdict

from runvitals.amounts import counted, dollars
from runvitals.streams.analysis import document
from runvitals.streams.analysis.calibrate.statistics import percent, round_ticks
from runvitals.streams.analysis.document import Block, Cell, Panel, Paragraph, Table, linked, note, tag
from runvitals.streams.analysis.trends.figures import Alarm, Cost, Difference, Figure, Point, Trends
from runvitals.streams.analysis.trends.summing import ENOUGH_RUNS
from runvitals.streams.storage.terms import ANY
from runvitals.times import format_duration
from runvitals.verdicts import Severity

Link = Callable[[Figure], str]

CSV_COLUMNS = (
    *("table", "name", "label", "since", "until", "runs", "of", "share", "low", "high"),
    *("loops", "tokens", "usd", "change_low", "change_high", "finding", "query"),
)
_BARS = "▁▂▃▄▅▆▇█"


def print_trends(trends: Trends, subject: str) -> None:
    document.print_blocks([Paragraph(f"{_extent(trends)} {subject}"), *_caveats(trends)])
    if trends.all.runs:
        rows = [(_alarm_name(one.name), str(one.share), _bars(one.series)) for one in trends.alarms]
        step = format_duration(trends.step_s)
        how = f"In brackets, 95% intervals. A bar is {step}; each row has its own scale."
        alarms = Table("Runs with each alarm", how, ("alarm", "runs", "over time"), rows)
        document.print_blocks(
            [alarms, *_comparison(trends, None), *_worst(trends, None), *_costs(trends, None)]
        )


def lay_out(trends: Trends, link: Link) -> Element:
    """For the server's page."""
    return tag("div", *_drawn(trends, link), class_="report trends")


def trends_html(trends: Trends, subject: str, server: str | None) -> str:
    """With no server to link to, each figure opens the ids of its latest runs."""
    lists: dict[str, Element] = {}

    def link(figure: Figure) -> str:
        if server:
            return f"{server.rstrip('/')}/?{figure.query}"
        if figure.query not in lists:
            lists[figure.query] = _run_ids(figure, f"runs-{len(lists)}")
        return f"#{lists[figure.query].get('id')}"

    return document.html_file(
        "Trends", f"{_extent(trends)} {subject}", [*_drawn(trends, link), *lists.values()]
    )


def write_trends_csv(trends: Trends, file: TextIO) -> None:
    """One table, with a row for each figure."""
    span = {"since": trends.since, "until": trends.until}
    rows = (
        span
        | asdict(figure)
        | {"table": table, "share": round(figure.share.rate, 6) if figure.of else None}
        | more
        for table, figure, more in _figures(trends)
    )
    document.write_csv(CSV_COLUMNS, (map(row.get, CSV_COLUMNS) for row in rows), file)


def _figures(trends: Trends) -> Iterator[tuple[str, Figure, dict[str, Any]]]:
    tables: dict[str, Sequence[Figure]] = {
        "all": [trends.all],
        **{name: getattr(trends, name) for name in ("alarms", "agents", "tools", "labels")},
        "loops": [trends.loops.total],
        "loops_by_agent": trends.loops.agents,
        "loops_by_run": trends.loops.runs,
    }
    yield from ((table, row, {}) for table, rows in tables.items() for row in rows)
    for one in trends.comparison:
        change = {"change_low": one.low, "change_high": one.high, "finding": one.finding}
        yield "comparison", one.first, {"name": one.name, "label": one.first.name}
        yield "comparison", one.second, {"name": one.name, "label": one.second.name} | change
    for alarm in trends.alarms:
        yield from (("series", point, {"name": alarm.name}) for point in alarm.series)


def _drawn(trends: Trends, link: Link) -> Iterator[Block]:
    yield from _caveats(trends)
    if not trends.all.runs:
        yield tag("p", "No runs in this span.", class_="panel empty")
        return
    alarmed, loops = trends.alarms[0], trends.loops.total
    _, tokens, usd = _cost_cells(loops, link)
    yield document.headlines(
        ("Runs", _cell(f"{trends.all.runs:,}", trends.all, link), "going at some time in this span"),
        ("Had an alarm", _cell(percent(alarmed.share.rate), alarmed, link), counted(alarmed.runs, "run")),
        ("Tokens in loops", tokens, counted(loops.loops, "loop")),
        ("Dollars in loops", usd, f"in {counted(loops.runs, 'run')}"),
    )
    yield from _comparison(trends, link)
    step = format_duration(trends.step_s)
    how = note(f"Of the runs going in each {step}, the share that raised it, with a 95% interval. In UTC.")
    charts = tag("div", *(_chart(alarm, link) for alarm in trends.alarms), class_="plots")
    yield Panel("Runs with each alarm", [how, charts])
    for group in (list(_worst(trends, link)), list(_costs(trends, link))):
        if group:
            yield tag("div", *group, class_="beside")


def _extent(trends: Trends) -> str:
    since, until = trends.since, trends.until
    during = f" from {_minute(since)} to {_minute(until)} UTC" if since and until else ""
    return f"{counted(trends.all.runs, 'run')}{during}."


def _caveats(trends: Trends) -> list[Paragraph]:
    texts = []
    if trends.cut_before:
        texts.append(f"History from before {_minute(trends.cut_before)} UTC is no longer whole.")
    if trends.without_clock:
        texts.append(
            f"With no clock, and so counted but not plotted: {counted(trends.without_clock, 'run')}."
        )
    sides = (side for one in trends.comparison[:1] for side in (one.first, one.second))
    texts += [f"No run in this span has the label {side.name}." for side in sides if not side.of]
    return [Paragraph(text, "caveat") for text in texts]


def _comparison(trends: Trends, link: Link | None) -> Iterator[Table]:
    if not trends.comparison:
        return
    first, second = trends.comparison[0].first.name, trends.comparison[0].second.name
    rows: list[Sequence[Cell | str]] = []
    for one in trends.comparison:
        sides = (_cell(str(side.share), side, link) for side in (one.first, one.second))
        rows.append((_alarm_name(one.name), *sides, _change(one), _finding(one)))
    how = (
        "The change is in percentage points. Its 95% intervals hold for all rows together, "
        "and one that includes zero could be noise."
    )
    yield Table(
        f"{first} against {second}", how, ("alarm", first, second, "change", "finding"), rows, "comparison"
    )


def _finding(one: Difference) -> Cell:
    if one.finding == "unclear":
        return Cell("could be noise")
    tone: Severity = "critical" if one.finding == "worse" else "ok"
    return Cell(f"{one.second.name.partition('=')[2]} is {one.finding}", tone=tone)


def _change(one: Difference) -> str:
    if not (one.first.of and one.second.of):
        return "-"
    gap = one.second.share.rate - one.first.share.rate
    middle, low, high = (
        f"{'-' if each < 0 else '+'}{percent(abs(each))[:-1]}" for each in (gap, one.low, one.high)
    )
    return f"{middle} ({low} to {high})"


def _worst(trends: Trends, link: Link | None) -> Iterator[Table]:
    """Where a figure cannot link to its runs, it names one."""
    ranking = f"Ranked by the low end of the 95% interval; those with under {ENOUGH_RUNS} runs come last."
    for title, how, header, rows in (
        ("Worst agents", ranking, ("agent", "runs with an alarm"), trends.agents),
        ("Worst label values", ranking, ("label", "runs with an alarm"), trends.labels),
        (
            "Worst tools",
            "As a share of all runs.",
            ("tool", "runs with an alarm that names it"),
            trends.tools,
        ),
    ):
        width = 2 if link else 3
        cells = [(row.name, _cell(str(row.share), row, link), row.run_ids[0])[:width] for row in rows]
        if cells:
            yield Table(title, how, (*header, "such as")[:width], cells)


def _costs(trends: Trends, link: Link | None) -> Iterator[Table]:
    loops, spent = trends.loops, "Spent since the last new evidence."
    if loops.still_open:
        spent += f" Still open: {counted(loops.still_open, 'loop')}."
    if loops.without_cost:
        spent += f" With no cost reported: {counted(loops.without_cost, 'loop')}."
    for title, how, kind, rows in (
        ("What the loops cost", spent, "agent", [loops.total, *loops.agents] if loops.total.loops else []),
        ("Dearest loops", "By dollars, then by tokens.", "run", loops.runs),
    ):
        if cells := [(Cell(row.name), *_cost_cells(row, link)) for row in rows]:
            yield Table(title, how, (kind, "loops", "tokens", "dollars"), cells)


def _cost_cells(cost: Cost, link: Link | None) -> list[Cell]:
    tokens = "-" if cost.tokens is None else f"{cost.tokens:,}"
    usd = "-" if cost.usd is None else dollars(cost.usd)
    return [_cell(text, cost, link) for text in (f"{cost.loops:,}", tokens, usd)]


def _cell(text: str, figure: Figure, link: Link | None) -> Cell:
    return Cell(text, link(figure) if link and figure.runs else None)


def _run_ids(figure: Figure, anchor: str) -> Element:
    cut = f", the last {len(figure.run_ids)} of them" if figure.runs > len(figure.run_ids) else ""
    heading = tag("h2", f"{counted(figure.runs, 'run')}{cut}")
    names = tag("ul", *(tag("li", tag("code", run_id)) for run_id in figure.run_ids))
    return tag("aside", heading, names, tag("a", "Close", href="#closed"), id=anchor, class_="panel run-ids")


def _chart(alarm: Alarm, link: Link) -> Element:
    total = document.figure(_cell(str(alarm.share), alarm, link))
    caption = tag("figcaption", tag("strong", _alarm_name(alarm.name)), tag("p", *total))
    if not any(point.runs for point in alarm.series):
        return tag("figure", caption)
    top = min(1, round_ticks(1.25 * max(point.share.rate for point in alarm.series))[-1])
    scale = tag("div", *(tag("span", f"{100 * rate:g}%") for rate in (top, top / 2, 0)), class_="plot-scale")
    bars = tag("div", *(_bar(point, top, link) for point in alarm.series), class_="plot-bars")
    ends = (tag("span", _minute(time)[5:]) for time in (alarm.series[0].since, alarm.series[-1].until))
    return tag("figure", caption, scale, bars, tag("div", *ends, class_="plot-times"))


def _bar(point: Point, top: float, link: Link) -> Element:
    """A picture of its own, so that the chart takes any width while its text keeps its size."""
    low, rate, high = (
        100 - 100 * min(1.0, value / top) for value in (point.low, point.share.rate, point.high)
    )
    marks = [tag("rect", x=1, width=8, y=rate, height=100 - rate), tag("line", x1=5, x2=5, y1=low, y2=high)]
    picture = tag("svg", *(marks if point.of else ()), viewBox="0 0 10 100", preserveAspectRatio="none")
    title = f"From {_minute(point.since)} UTC: {point.share if point.of else 'no runs'}"
    return linked(link(point) if point.runs else None, picture, title=title)


def _bars(series: Sequence[Point]) -> str:
    top = max((point.share.rate for point in series), default=0)
    return "".join(
        _BARS[round(point.share.rate / top * (len(_BARS) - 1))] if point.runs else "·" if point.of else " "
        for point in series
    )


def _alarm_name(name: str) -> str:
    return "any alarm" if name == ANY else name


def _minute(time: str) -> str:
    return f"{time[:10]} {time[11:16]}"

"""Trends as a tree of elements: the body of both the page and the HTML file."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element

from runvitals.streams.calibrate.report.markup import document, note, tag
from runvitals.streams.calibrate.report.plot import round_ticks
from runvitals.streams.calibrate.wording import percent, share_text
from runvitals.streams.terminal import counted
from runvitals.streams.trends import tables
from runvitals.streams.trends.figures import Alarm, Figure, Point, Trends
from runvitals.streams.trends.tables import Cell, Table, alarm_name, minute
from runvitals.times import format_duration

Link = Callable[[Figure], str]

_STYLE_SHEETS = ("theme.css", "base.css", "trends.css")


def lay_out(trends: Trends, link: Link) -> Element:
    caveats = [tag("p", text, class_="caveat") for text in tables.caveats(trends)]
    if not trends.all.runs:
        return tag("div", *caveats, tag("p", "No runs in this span.", class_="panel empty"), class_="trends")
    compared = [tables.comparison(trends.comparison)] if trends.comparison else []
    step = format_duration(trends.step_s)
    how = f"Of the runs going in each {step}, the share that raised it, with a 95% interval. In UTC."
    charts = tag("div", *(_chart(alarm, link) for alarm in trends.alarms), class_="plots")
    return tag(
        "div",
        *caveats,
        _headlines(trends, link),
        *(_table(table, link, "comparison") for table in compared),
        _panel("Runs with each alarm", how, charts),
        *(
            tag("div", *(_table(table, link) for table in group), class_="beside")
            for group in (tables.worst(trends), tables.costs(trends))
            if group
        ),
        class_="trends",
    )


def as_lists(element: Element) -> list[Any]:
    """`[name, attributes, *children]`, from which the page builds elements without parsing markup."""
    children = [part for child in element for part in (as_lists(child), child.tail)]
    return [element.tag, element.attrib, *filter(None, [element.text, *children])]


def as_document(trends: Trends, subject: str, server: str | None) -> str:
    """With no server to link to, each figure opens the ids of its latest runs."""
    lists: dict[str, Element] = {}

    def link(figure: Figure) -> str:
        if server:
            return f"{server.rstrip('/')}/?{figure.query}"
        if figure.query not in lists:
            lists[figure.query] = _run_ids(figure, f"runs-{len(lists)}")
        return f"#{lists[figure.query].get('id')}"

    heading = tag(
        "header", tag("h1", "Trends"), note(f"{tables.extent(trends)} {subject}"), class_="trends-head"
    )
    main = tag("main", heading, lay_out(trends, link), *lists.values())
    page = files("runvitals.streams.server") / "page"
    style = "".join((page / name).read_text(encoding="utf-8") for name in _STYLE_SHEETS)
    return document("runvitals trends", style, main)


def _run_ids(figure: Figure, anchor: str) -> Element:
    cut = f", the last {len(figure.run_ids)} of them" if figure.runs > len(figure.run_ids) else ""
    return tag(
        "aside",
        tag("h2", f"{counted(figure.runs, 'run')}{cut}"),
        tag("ul", *(tag("li", tag("code", run_id)) for run_id in figure.run_ids)),
        tag("a", "Close", href="#closed"),
        id=anchor,
        class_="panel run-ids",
    )


def _linked(figure: Figure | None, link: Link, *children: Element | str | None, **attributes: str) -> Element:
    if figure is None or not figure.runs:
        return tag("span", *children, **attributes)
    return tag("a", *children, href=link(figure), **attributes)


def _headlines(trends: Trends, link: Link) -> Element:
    alarmed, loops = trends.alarms[0], trends.loops.total
    cards = [
        ("Runs", f"{trends.all.runs:,}", "going at some time in this span", trends.all),
        ("Had an alarm", percent(alarmed.share.rate), counted(alarmed.runs, "run"), alarmed),
        ("Tokens in loops", tables.tokens_text(loops), counted(loops.loops, "loop"), loops),
        ("Dollars in loops", tables.usd_text(loops), f"in {counted(loops.runs, 'run')}", loops),
    ]
    return tag(
        "div",
        *(
            _linked(
                figure, link, tag("span", title), tag("strong", text), tag("small", detail), class_="panel"
            )
            for title, text, detail, figure in cards
        ),
        class_="headlines",
    )


def _panel(title: str, remark: str, content: Element, kind: str = "") -> Element:
    return tag("section", tag("h2", title), note(remark), content, class_=f"panel {kind}", aria_label=title)


def _table(table: Table, link: Link, kind: str = "") -> Element:
    head = tag("tr", *(tag("th", title, scope="col") for title in table.header))
    rows = (
        tag(
            "tr",
            tag("th", name.text, scope="row"),
            *(
                tag("td", *_cell(cell, link), data_title=title)
                for cell, title in zip(cells, table.header[1:], strict=True)
            ),
        )
        for name, *cells in table.rows
    )
    return _panel(table.title, table.note, tag("table", tag("thead", head), tag("tbody", *rows)), kind)


def _cell(cell: Cell, link: Link) -> list[Element]:
    if cell.text in ("worse", "better"):
        return [tag("strong", cell.text, class_="critical" if cell.text == "worse" else "ok")]
    figure, bracket, interval = cell.text.partition(" (")
    return [_linked(cell.figure, link, figure), *([tag("small", f" ({interval}")] if bracket else [])]


def _chart(alarm: Alarm, link: Link) -> Element:
    caption = tag(
        "figcaption",
        tag("strong", alarm_name(alarm.name)),
        tag("p", *_cell(Cell(share_text(alarm.share), alarm), link)),
    )
    if not any(point.runs for point in alarm.series):
        return tag("figure", caption)
    top = min(1, round_ticks(1.25 * max(point.share.rate for point in alarm.series))[-1])
    scale = tag("div", *(tag("span", f"{100 * rate:g}%") for rate in (top, top / 2, 0)), class_="plot-scale")
    bars = tag("div", *(_bar(point, top, link) for point in alarm.series), class_="plot-bars")
    ends = (tag("span", minute(time)[5:]) for time in (alarm.series[0].since, alarm.series[-1].until))
    return tag("figure", caption, scale, bars, tag("div", *ends, class_="plot-times"))


def _bar(point: Point, top: float, link: Link) -> Element:
    """A picture of its own, so that the chart takes any width while its text keeps its size."""
    low, rate, high = (
        100 - 100 * min(1.0, value / top) for value in (point.low, point.share.rate, point.high)
    )
    marks = [
        tag("rect", x=1, width=8, y=rate, height=100 - rate),
        tag("line", x1=5, x2=5, y1=low, y2=high),
    ]
    picture = tag("svg", *(marks if point.of else ()), viewBox="0 0 10 100", preserveAspectRatio="none")
    title = f"From {minute(point.since)} UTC: {share_text(point.share) if point.of else 'no runs'}"
    return _linked(point, link, picture, title=title)

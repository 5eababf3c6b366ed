"""A report as a list of blocks, and its forms: a terminal's text, HTML and CSV. In each, text stays text."""

import csv
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, Literal, NamedTuple, TextIO
from xml.etree.ElementTree import Element, tostring

import rich.table
from rich.text import Text

from runvitals.streams.terminal import SEVERITY_STYLE, printable, stdout
from runvitals.verdicts import Severity

STYLE_SHEET = files("runvitals.streams.analysis") / "report.css"

_WIDTH_IN_A_FILE = 240
# Full-width forms too, which some spreadsheets take for the others.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


class Cell(NamedTuple):
    text: str
    link: str | None = None
    tone: Severity | None = None


class Table(NamedTuple):
    """`kind` is a class in the style sheet."""

    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    kind: str = ""


class Paragraph(NamedTuple):
    """`lead` comes first, and stands out."""

    text: str
    kind: Literal["text", "note", "caveat", "advice"] = "text"
    lead: str = ""


class Panel(NamedTuple):
    title: str
    blocks: "Sequence[Block]"


Block = Table | Paragraph | Panel | Element
"""An element, such as a chart, is for HTML alone."""


def print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Paragraph(text, kind, lead):
                style = {"note": "dim", "caveat": "yellow"}.get(kind, "")
                gap = "\n" if kind in ("caveat", "advice") else ""
                stdout.print(Text.assemble(gap, (lead and f"{lead} ", "bold"), printable(text)), style=style)
            case Panel(title, inner):
                stdout.print(f"\n{printable(title)}", style="bold")
                print_blocks(inner)
            case Table():
                _print_table(block)


def _print_table(table: Table) -> None:
    if not stdout.is_terminal:
        stdout.width = _WIDTH_IN_A_FILE
    columns = (rich.table.Column(printable(heading), overflow="fold") for heading in table.header)
    grid = rich.table.Table(*columns, box=None, padding=(0, 1), header_style="dim")
    for row in table.rows:
        cells = map(_as_cell, row)
        grid.add_row(
            *(Text(printable(text), SEVERITY_STYLE[tone] if tone else "") for text, _, tone in cells)
        )
    if table.title:
        stdout.print(f"\n{printable(table.title)}", style="bold")
    stdout.print(grid)
    stdout.print(table.note, style="dim")


def write_csv(header: Sequence[str], rows: Iterable[Iterable[object]], file: TextIO) -> None:
    # All text is quoted, or a spreadsheet that splits at semicolons would begin a cell inside a name.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def html_file(title: str, subject: str, blocks: Iterable[Block]) -> str:
    """One file, which may fetch nothing and run nothing."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", f"runvitals {title.lower()}"),
        verbatim("style", STYLE_SHEET.read_text(encoding="utf-8")),
    )
    heading = tag("header", tag("h1", title), note(subject))
    page = tag(
        "html", head, tag("body", tag("main", heading, *blocks, class_="report")), lang="en", class_="file"
    )
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def as_lists(element: Element) -> list[Any]:
    """`[name, attributes, *children]`, from which the page builds elements without parsing markup."""
    children = [part for child in element for part in (as_lists(child), child.tail)]
    return [element.tag, element.attrib, *filter(None, [element.text, *children])]


def tag(name: str, /, *children: Block | str | None, **attributes: str | float) -> Element:
    """In an attribute's name, a last `_` is dropped (`class_`) and any other becomes `-`."""
    element = Element(name)
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else printable(str(value))
        element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if isinstance(child, Block):
            element.append(_as_element(child))
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def _as_element(block: Block) -> Element:
    match block:
        case Paragraph(text, kind, lead):
            return tag("p", lead and tag("strong", f"{lead} "), text, class_=kind)
        case Panel(title, inner):
            return tag("section", tag("h2", title), *inner, class_="panel", aria_label=title)
        case Table():
            return _as_element(Panel(block.title, [note(block.note), bare_table(block)]))
    return block


def bare_table(table: Table) -> Element:
    head = tag("tr", *(tag("th", heading, scope="col") for heading in table.header))
    body = tag("tbody")
    for name, *cells in table.rows:
        titled = zip(cells, table.header[1:], strict=True)
        figures = (tag("td", *figure(_as_cell(cell)), data_title=title) for cell, title in titled)
        body.append(tag("tr", tag("th", _as_cell(name).text, scope="row"), *figures))
    return tag("div", tag("table", tag("thead", head), body), class_=f"scroller {table.kind}", tabindex="0")


def collapsed(table: Table) -> Element:
    return tag("details", tag("summary", table.title), note(table.note), bare_table(table))


def figure(cell: Cell) -> list[Element]:
    """It stays on one line, and the interval after it steps back."""
    text, bracket, interval = cell.text.partition(" (")
    kind = cell.tone or ("number" if text.lstrip("$+-")[:1].isdigit() else "words")
    return [linked(cell.link, text, class_=kind), *([tag("small", bracket, interval)] if bracket else [])]


def linked(link: str | None, *children: Element | str, **attributes: str) -> Element:
    return tag("a", *children, href=link, **attributes) if link else tag("span", *children, **attributes)


def headlines(*cards: tuple[str, Cell, str]) -> Element:
    """Each card is a name, its figure and a detail."""
    row = tag("div", class_="headlines")
    for name, (text, link, _), detail in cards:
        row.append(linked(link, tag("span", name), tag("strong", text), tag("small", detail), class_="panel"))
    return row


def legend(*entries: tuple[str, str]) -> Element:
    """Each entry is a swatch's class and its meaning."""
    return tag("ul", *(tag("li", tag("i", class_=kind), text) for kind, text in entries), class_="legend")


def note(text: str) -> Paragraph:
    return Paragraph(text, "note")


def verbatim(name: str, text: str) -> Element:
    """Keeps line breaks, which `tag` spells out."""
    element = Element(name)
    element.text = "\n".join(map(printable, text.split("\n")))
    return element


def _as_cell(cell: Cell | str) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell

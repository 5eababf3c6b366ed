"""Builds the page as a tree, so that text can never become markup."""

from xml.etree.ElementTree import Element, tostring

from runvitals.streams.calibrate.grids import Grid
from runvitals.streams.terminal import printable


def tag(name: str, /, *children: Element | str | None, **attributes: str | float) -> Element:
    """In an attribute's name, a last `_` is dropped (`class_`) and any other becomes `-`."""
    element = Element(name)
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else printable(str(value))
        element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def verbatim(name: str, text: str) -> Element:
    """Keeps line breaks, which `tag` spells out."""
    element = Element(name)
    element.text = "\n".join(map(printable, text.split("\n")))
    return element


def document(title: str, style: str, *body: Element) -> str:
    """One file, which may fetch nothing and run nothing."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        verbatim("style", style),
    )
    page = tag("html", head, tag("body", *body), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def table(grid: Grid) -> Element:
    head = tag("tr", *(tag("th", cell, scope="col") for cell in grid.header))
    rows = (tag("tr", tag("th", row[0], scope="row"), *map(_cell, row[1:])) for row in grid.rows)
    scroller = tag("table", tag("thead", head), tag("tbody", *rows))
    return tag("div", scroller, class_="table", tabindex="0", role="group", aria_label=grid.title)


def note(text: str) -> Element:
    return tag("p", text, class_="note")


def folded(grid: Grid) -> Element:
    return tag("details", tag("summary", grid.title), note(grid.note), table(grid))


def legend(*entries: tuple[str, str]) -> Element:
    """Each entry is a swatch's class and its meaning."""
    return tag("ul", *(tag("li", tag("i", class_=kind), text) for kind, text in entries), class_="legend")


def _cell(text: str) -> Element:
    """A figure stays on one line, and the interval after it steps back."""
    figure, bracket, interval = text.partition(" (")
    kind = "figure" if figure[:1].isdigit() else "words"
    return tag("td", tag("span", figure, class_=kind), tag("small", bracket, interval) if bracket else None)

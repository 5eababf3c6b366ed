"""A scatter plot in SVG, with the frontier of the points that no other beats."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from runvitals.streams.calibrate.report.markup import tag

_WIDTH, _HEIGHT = 520.0, 340.0
_LEFT, _RIGHT, _TOP, _BOTTOM = 72.0, _WIDTH - 24, 18.0, _HEIGHT - 48
_RADIUS = {"candidate": 3.5, "chosen": 6.0, "starting": 9.0}


class Point(NamedTuple):
    """Left is better, and so is up. `kind` is `candidate`, `starting` or `chosen`."""

    x: float
    y: float
    kind: str
    title: str


class Axis(NamedTuple):
    title: str
    spell: Callable[[float], str]
    end: float


def plot(points: Sequence[Point], x_axis: Axis, y_axis: Axis, budget: float | None = None) -> Element:
    """Points beyond the x axis's end are left out."""
    x_ticks, y_ticks = round_ticks(x_axis.end), round_ticks(y_axis.end)

    def across(x: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * x / x_ticks[-1]

    def down(y: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * y / y_ticks[-1]

    shown = [point for point in points if point.x <= x_ticks[-1]]
    parts = []
    if budget is not None:
        edge = across(budget)
        parts += [
            tag("rect", x=_LEFT, y=_TOP, width=edge - _LEFT, height=_BOTTOM - _TOP, class_="budget"),
            tag("line", x1=edge, x2=edge, y1=_TOP, y2=_BOTTOM, class_="limit"),
        ]
    for tick in y_ticks:
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=down(tick), y2=down(tick), class_="rule"))
        parts.append(tag("text", y_axis.spell(tick), x=_LEFT - 12, y=down(tick) + 4, text_anchor="end"))
    parts += [tag("text", x_axis.spell(tick), x=across(tick), y=_BOTTOM + 20) for tick in x_ticks]
    corners = " ".join(f"{across(x):.1f},{down(y):.1f}" for x, y in _frontier(shown, x_ticks[-1]))
    parts += [
        tag("text", x_axis.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, class_="axis"),
        tag("text", y_axis.title, x=-(_TOP + _BOTTOM) / 2, y=12, transform="rotate(-90)", class_="axis"),
        tag("polyline", points=corners, class_="frontier"),
    ]
    for x, y, kind, title in sorted(shown, key=lambda point: list(_RADIUS).index(point.kind)):
        parts.append(
            tag("circle", tag("title", title), cx=across(x), cy=down(y), r=_RADIUS[kind], class_=kind)
        )
    label = f"{y_axis.title} against {x_axis.title}"
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH:g} {_HEIGHT:g}", role="img", aria_label=label)


def round_ticks(end: float) -> list[float]:
    """Round numbers from 0 to the first at or past `end`."""
    power = 10.0 ** math.floor(math.log10(end / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if round(end / (power * factor), 6) <= 5)
    return [step * index for index in range(math.ceil(round(end / step, 6)) + 1)]


def _frontier(points: Sequence[Point], x_end: float) -> Iterator[tuple[float, float]]:
    best = None
    for point in sorted(points, key=lambda point: (point.x, -point.y)):
        if best is None or point.y > best:
            if best is not None:
                yield point.x, best
            best = point.y
            yield point.x, best
    if best is not None:
        yield x_end, best

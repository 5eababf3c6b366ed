"""One group's candidates: plotted, with the frontier of those that no other beats, and listed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from runvitals.amounts import counted
from runvitals.streams.analysis.calibrate.calibration import GroupResult, Option
from runvitals.streams.analysis.calibrate.settings import spelled
from runvitals.streams.analysis.calibrate.statistics import number, percent, round_ticks
from runvitals.streams.analysis.calibrate.trial import Score, score
from runvitals.streams.analysis.document import Block, Table, bare_table, collapsed, legend, note, tag

_MOST_RANKED = 6
_WIDTH, _HEIGHT = 520.0, 340.0
_LEFT, _RIGHT, _TOP, _BOTTOM = 72.0, _WIDTH - 24, 18.0, _HEIGHT - 48
_RADIUS = {"candidate": 3.5, "chosen": 6.0, "starting": 9.0}


class _Candidate(NamedTuple):
    """`steps_after` is summed over all the runs that it calls stuck."""

    settings: str
    kinds: list[str]
    score: Score
    flagged: int
    raised: int
    steps_after: int


class _Dot(NamedTuple):
    """Left is better, and so is up."""

    x: float
    y: float
    candidate: _Candidate
    result: str


class _Axis(NamedTuple):
    title: str
    spell: Callable[[float], str]
    end: float


def trade_off(result: GroupResult, budget: float) -> list[Block]:
    group = result.group
    steps = {run.run_id: run.steps for run in group.runs}
    candidates = [_candidate(option, result, steps) for option in result.candidates]
    labelled = bool(group.labelled["stuck"] and group.labelled["fine"])
    chart = _against_labels(candidates, budget) if labelled else _by_volume(candidates, len(steps))
    return [chart, collapsed(_listing(candidates, labelled))]


def _candidate(option: Option, result: GroupResult, steps: dict[str, int]) -> _Candidate:
    roles = {"starting": not option.changes, "chosen": option.changes == result.choice.changes}
    return _Candidate(
        settings=", ".join(f"{key} = {spelled(value)}" for key, value in option.changes.items())
        or "no change",
        kinds=[kind for kind, holds in roles.items() if holds],
        score=score(result.group.runs, option.flags),
        flagged=len(option.flags),
        raised=sum(flag.raised for flag in option.flags.values()),
        steps_after=sum(steps[run_id] - flag.step for run_id, flag in option.flags.items()),
    )


def _against_labels(candidates: list[_Candidate], budget: float) -> Element:
    dots = []
    for each in sorted(candidates, key=_rank):
        caught, false = each.score.caught, each.score.false_alarms
        dots.append(
            _Dot(
                false.rate, caught.rate, each, f"{caught.count} caught, {counted(false.count, 'false alarm')}"
            )
        )
    # A few wild candidates would squeeze all that matter against the axis.
    marked = max(dot.x for dot in dots if dot.candidate.kinds)
    end = min(max(4 * budget, 1.5 * marked, min(dots[-1].x, 0.05), 0.01), 1)
    x_axis, y_axis = _Axis("false alarms, of fine runs", percent, end), _Axis("stuck runs caught", percent, 1)
    explanation = note(
        "Each dot is a candidate, scored on all the labels. The line joins the best catch for each number of "
        "false alarms. Candidates far over the budget are only in the list."
    )
    rows = [
        (number(each.score.false_alarms.count), number(each.score.caught.count), _name(each))
        for _, _, each, _ in _frontier(dots)[:_MOST_RANKED]
    ]
    best = bare_table(Table("The best candidates", "", ("false", "caught", "settings"), rows))
    return _figure(dots, x_axis, y_axis, [explanation, best], budget)


def _by_volume(candidates: list[_Candidate], runs: int) -> Block:
    if not any(each.flagged for each in candidates):
        return note("No candidate calls any of these runs stuck, so there is nothing to trade.")
    dots = [
        _Dot(each.flagged / runs, each.steps_after, each, f"{each.flagged} called stuck")
        for each in candidates
    ]
    x_axis = _Axis("runs called stuck", percent, max(0.01, *(dot.x for dot in dots)))
    y_axis = _Axis("steps made after an alarm", number, max(5, *(dot.y for dot in dots)))
    explanation = note(
        "Each dot is a candidate: how many runs it would bring to you, against the steps that stopping them "
        "would have saved. It takes both stuck and fine labels to tell which of those alarms are right."
    )
    return _figure(dots, x_axis, y_axis, [explanation])


def _listing(candidates: list[_Candidate], labelled: bool) -> Table:
    header = ["settings", "runs called stuck", "alarms", "steps after an alarm"]
    rows = []
    for each in sorted(candidates, key=_rank if labelled else lambda each: each.flagged):
        figures: list[float] = [each.flagged, each.raised, each.steps_after]
        delay = each.score.delay_steps
        scored = [*map(number, (each.score.caught.count, each.score.false_alarms.count))]
        scored.append(number(delay.value) if delay else "-")
        rows.append([_name(each), *map(number, figures), *(scored if labelled else ())])
    return Table(
        f"All {len(candidates)} candidates",
        "An alarm is a stuck_loop or stalled record, and a run that relapses raises several. A candidate "
        "that names no stall_s has the one derived from healthy runs, if there is one.",
        header + (["caught", "false alarms", "median delay"] if labelled else []),
        rows,
    )


def _rank(each: _Candidate) -> tuple[int, int, bool]:
    return each.score.false_alarms.count, -each.score.caught.count, "chosen" not in each.kinds


def _name(each: _Candidate) -> str:
    return each.settings + (" ← chosen" if "chosen" in each.kinds else "")


def _figure(
    dots: Sequence[_Dot], x_axis: _Axis, y_axis: _Axis, caption: Sequence[Block], budget: float | None = None
) -> Element:
    """Dots beyond the x axis's end are left out."""
    x_ticks, y_ticks = round_ticks(x_axis.end), round_ticks(y_axis.end)

    def across(x: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * x / x_ticks[-1]

    def down(y: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * y / y_ticks[-1]

    shown = [dot for dot in dots if dot.x <= x_ticks[-1]]
    parts, keys = [], [("starting", "no change"), ("chosen", "chosen"), ("candidate", "other candidates")]
    if budget is not None:
        edge = across(budget)
        keys.append(("budget", "within the budget"))
        parts += [
            tag("rect", x=_LEFT, y=_TOP, width=edge - _LEFT, height=_BOTTOM - _TOP, class_="budget"),
            tag("line", x1=edge, x2=edge, y1=_TOP, y2=_BOTTOM, class_="limit"),
        ]
    for tick in y_ticks:
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=down(tick), y2=down(tick), class_="rule"))
        parts.append(tag("text", y_axis.spell(tick), x=_LEFT - 12, y=down(tick) + 4, text_anchor="end"))
    parts += [tag("text", x_axis.spell(tick), x=across(tick), y=_BOTTOM + 20) for tick in x_ticks]
    first, *rest = _frontier(shown)
    treads = (f"H{across(dot.x):.1f} V{down(dot.y):.1f}" for dot in rest)
    stairs = f"M{across(first.x):.1f},{down(first.y):.1f} {' '.join(treads)} H{_RIGHT}"
    parts += [
        tag("text", x_axis.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, class_="axis"),
        tag("text", y_axis.title, x=-(_TOP + _BOTTOM) / 2, y=12, transform="rotate(-90)", class_="axis"),
        tag("path", d=stairs, class_="frontier"),
    ]
    for kind, radius in _RADIUS.items():
        for x, y, each, result in (dot for dot in shown if kind in (dot.candidate.kinds or ["candidate"])):
            title = tag("title", f"{each.settings}: {result}")
            parts.append(tag("circle", title, cx=across(x), cy=down(y), r=radius, class_=kind))
    label = f"{y_axis.title} against {x_axis.title}"
    plot = tag("svg", *parts, viewBox=f"0 0 {_WIDTH:g} {_HEIGHT:g}", role="img", aria_label=label)
    return tag("figure", tag("div", plot, legend(*keys)), tag("figcaption", *caption), class_="trade-off")


def _frontier(dots: Sequence[_Dot]) -> list[_Dot]:
    best: list[_Dot] = []
    for dot in sorted(dots, key=lambda dot: (dot.x, -dot.y)):
        if not best or dot.y > best[-1].y:
            best.append(dot)
    return best

"""One group's candidates: plotted, and listed."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from runvitals.streams.calibrate.calibration import Calibration, GroupResult
from runvitals.streams.calibrate.candidates import describe
from runvitals.streams.calibrate.choice import Option
from runvitals.streams.calibrate.grids import Grid, accuracy
from runvitals.streams.calibrate.report.markup import folded, legend, note, table, tag
from runvitals.streams.calibrate.report.plot import Axis, Point, plot
from runvitals.streams.calibrate.scores import Score, score
from runvitals.streams.calibrate.wording import number, percent
from runvitals.streams.terminal import counted

_MOST_RANKED = 6


class _Candidate(NamedTuple):
    """`steps_after` is summed over all the runs that it calls stuck."""

    settings: str
    kinds: list[str]
    score: Score
    flagged: int
    raised: int
    steps_after: int


def trade_off(calibration: Calibration, result: GroupResult) -> Element:
    group = result.group
    steps = {run.run_id: len(run.actions) for run in group.runs}
    candidates = [_candidate(option, result, steps) for option in result.candidates]
    labelled = bool(group.labelled["stuck"] and group.labelled["fine"])
    by_class = accuracy(calibration, f"{group.name}, against the labels", group.runs)
    return tag(
        "section",
        tag("h3", group.name, tag("small", f" {counted(len(group.runs), 'run')}")),
        table(by_class) if by_class.rows and len(calibration.groups) > 1 else None,
        _against_labels(candidates, calibration.budget) if labelled else _by_volume(candidates, len(steps)),
        folded(_listing(candidates, labelled)),
        class_="card",
    )


def _candidate(option: Option, result: GroupResult, steps: dict[str, int]) -> _Candidate:
    roles = {"starting": not option.changes, "chosen": option.changes == result.choice.changes}
    return _Candidate(
        settings=describe(option.changes) or "no change",
        kinds=[kind for kind, holds in roles.items() if holds],
        score=score(result.group.runs, option.alarms),
        flagged=len(option.alarms),
        raised=sum(alarm.raised for alarm in option.alarms.values()),
        steps_after=sum(steps[run_id] - alarm.step for run_id, alarm in option.alarms.items()),
    )


def _against_labels(candidates: list[_Candidate], budget: float) -> Element:
    points = []
    for each in candidates:
        caught, false = each.score.caught, each.score.false_alarms
        title = f"{each.settings}: {caught.count} caught, {counted(false.count, 'false alarm')}"
        points += [Point(false.rate, caught.rate, kind, title) for kind in each.kinds or ["candidate"]]
    # A few wild candidates would squeeze all that matter against the axis.
    marked = max(point.x for point in points if point.kind != "candidate")
    end = min(max(4 * budget, 1.5 * marked, min(max(point.x for point in points), 0.05), 0.01), 1)
    chart = plot(
        points,
        Axis("false alarms, of fine runs", percent, end),
        Axis("stuck runs caught", percent, 1),
        budget,
    )
    explanation = (
        "Each dot is a candidate, scored on all the labels. The line joins the best catch for each number of "
        "false alarms. Candidates far over the budget are only in the list."
    )
    return _figure(chart, explanation, _best_per_price(candidates), ("budget", "within the budget"))


def _by_volume(candidates: list[_Candidate], runs: int) -> Element:
    if not any(each.flagged for each in candidates):
        return note("No candidate calls any of these runs stuck, so there is nothing to trade.")
    points = [
        Point(each.flagged / runs, each.steps_after, kind, f"{each.settings}: {each.flagged} called stuck")
        for each in candidates
        for kind in each.kinds or ["candidate"]
    ]
    x_axis = Axis("runs called stuck", percent, max(0.01, *(point.x for point in points)))
    y_axis = Axis("steps made after an alarm", number, max(5, *(point.y for point in points)))
    explanation = (
        "Each dot is a candidate: how many runs it would bring to you, against the steps that stopping them "
        "would have saved. It takes both stuck and fine labels to tell which of those alarms are right."
    )
    return _figure(plot(points, x_axis, y_axis), explanation, None)


def _figure(chart: Element, explanation: str, beside: Element | None, *keys: tuple[str, str]) -> Element:
    key = legend(("starting", "no change"), ("chosen", "chosen"), ("candidate", "other candidates"), *keys)
    return tag("figure", tag("div", chart, key), tag("figcaption", note(explanation), beside))


def _best_per_price(candidates: list[_Candidate]) -> Element:
    best: list[_Candidate] = []
    for each in sorted(candidates, key=_rank):
        if not best or each.score.caught.count > best[-1].score.caught.count:
            best.append(each)
    rows = [
        (number(each.score.false_alarms.count), number(each.score.caught.count), _name(each))
        for each in best[:_MOST_RANKED]
    ]
    return table(Grid("The best candidates", "", ("false", "caught", "settings"), rows))


def _listing(candidates: list[_Candidate], labelled: bool) -> Grid:
    header = ["settings", "runs called stuck", "alarms", "steps after an alarm"]
    rows = []
    for each in sorted(candidates, key=_rank if labelled else lambda each: each.flagged):
        figures: list[float] = [each.flagged, each.raised, each.steps_after]
        delay = each.score.delay_steps
        scored = [*map(number, (each.score.caught.count, each.score.false_alarms.count))]
        scored.append(number(delay.value) if delay else "-")
        rows.append([_name(each), *map(number, figures), *(scored if labelled else ())])
    return Grid(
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

"""Lays out the report."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.caveats import caveats
from runvitals.streams.calibrate.feedback.advice import remedied_text, sentences, title
from runvitals.streams.calibrate.grids import summary
from runvitals.streams.calibrate.policy_file import policy_text
from runvitals.streams.calibrate.recommendation import recommend
from runvitals.streams.calibrate.report.cases import case_sections
from runvitals.streams.calibrate.report.markup import document, note, table, tag, verbatim
from runvitals.streams.calibrate.report.trade_off import trade_off
from runvitals.streams.calibrate.scores import score
from runvitals.streams.calibrate.wording import extent, number, percent


def render_report(calibration: Calibration, sources: Sequence[str]) -> str:
    sections = list(_sections(calibration))
    header = tag(
        "header",
        tag("h1", "Calibration ", tag("small", "runvitals")),
        note(f"{extent(calibration.history, sources)}, starting from {calibration.start.id}."),
        tag("nav", *(tag("a", heading, href=f"#{anchor}") for anchor, heading, _ in sections)),
    )
    _, advice, reason = recommend(calibration)
    main = tag(
        "main",
        tag("p", tag("strong", advice), f" {reason}", class_="card recommendation"),
        tag("div", *_headlines(calibration), class_="headlines"),
        tag("ul", *(tag("li", caveat) for caveat in caveats(calibration)), class_="caveats"),
        *(tag("section", tag("h2", heading), *content, id=anchor) for anchor, heading, content in sections),
    )
    style = (files(__package__) / "report.css").read_text(encoding="utf-8")
    return document("runvitals calibration", style, header, main)


def _sections(calibration: Calibration) -> Iterator[tuple[str, str, list[Element]]]:
    grids = summary(calibration)
    cards = [
        tag("section", tag("h3", grid.title), table(grid), note(grid.note), class_="card") for grid in grids
    ]
    yield "results", "Results", cards
    if calibration.remedies.found:
        yield "remedies", "Marked as false alarms", list(_remedies(calibration))
    yield "trade-off", "Trade-off", [trade_off(calibration, result) for result in calibration.groups]
    yield from case_sections(calibration)
    is_advised = recommend(calibration).policy == "calibrated"
    usage = "Put it in force with runvitals policy apply." if is_advised else "It is here for reference."
    usage = f"Records that it judges name it {calibration.chosen.id}. {usage}"
    yield "policy", "Calibrated policy", [note(usage), verbatim("pre", policy_text(calibration))]


def _remedies(calibration: Calibration) -> Iterator[Element]:
    remedies = calibration.remedies
    for remedy in remedies.found:
        advice = (tag("p", sentence) for sentence in sentences(remedy, remedies))
        yield tag("article", tag("h3", title(remedy)), *advice, class_="card")
    if text := remedied_text(remedies):
        yield note("The remedied policy is the starting one with these changes, and no others.")
        yield verbatim("pre", text)


def _headlines(calibration: Calibration) -> Iterator[Element]:
    runs = calibration.history.runs
    held_out = score(runs, calibration.held_out)
    for name, share in (("Stuck runs caught", held_out.caught), ("False alarms", held_out.false_alarms)):
        if share.total:
            detail = f"held out; 95% interval {percent(share.low)} to {percent(share.high)}"
            yield _headline(name, f"{share.count:,} of {share.total:,}", detail)
    if delay := held_out.delay_steps:
        yield _headline(
            "Steps to detect", number(delay.value), "held out; median, counted from the labelled onset"
        )
    if not calibration.has_labels:
        flagged = len(calibration.under_chosen.alarms)
        yield _headline("Runs called stuck", f"{flagged:,} of {len(runs):,}", "by the calibrated policy")
    before, after = (
        number(100 * policy.alerts.total() / len(runs))
        for policy in (calibration.under_start, calibration.under_chosen)
    )
    yield _headline("Alerts per 100 runs", after, f"{before} under the starting policy")


def _headline(name: str, figure: str, detail: str) -> Element:
    return tag("p", tag("span", name), tag("strong", figure), tag("small", detail), class_="card")

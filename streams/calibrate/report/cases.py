"""The runs worth a look: those that were missed, falsely flagged, or flagged and not yet labelled."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from runvitals.streams.calibrate.alarms import Alarm
from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.streams.calibrate.report.markup import note, tag
from runvitals.streams.calibrate.report.timeline import timeline, timeline_legend
from runvitals.streams.calibrate.scores import is_mistake
from runvitals.streams.terminal import counted

MAX_MISTAKES_DRAWN = 250
MAX_UNLABELLED_DRAWN = 25

_ON_TURNS = "Where a user spoke, the count of repeats starts again."


def case_sections(calibration: Calibration) -> Iterator[tuple[str, str, list[Element]]]:
    """Each section's anchor, heading and content."""
    runs, alarms = calibration.history.runs, calibration.under_chosen.alarms
    if calibration.has_labels:
        wrong = [run for run in runs if is_mistake(run, alarms) or is_mistake(run, calibration.held_out)]
        for truth, anchor, heading in (("stuck", "missed", "Missed"), ("fine", "false", "False alarms")):
            cases = [run for run in wrong if run.truth == truth]
            lead = f"Runs labelled {truth} that the calibrated policy, or one chosen without them, got wrong."
            yield anchor, f"{heading} ({len(cases):,})", _cases(calibration, cases, lead, MAX_MISTAKES_DRAWN)
    if unlabelled := [run for run in runs if run.truth is None and run.run_id in alarms]:
        lead = "The calibrated policy calls these stuck. Label them, and a random sample of the rest."
        content = _cases(calibration, unlabelled, lead, MAX_UNLABELLED_DRAWN)
        yield "unlabelled", f"Flagged, not labelled ({len(unlabelled):,})", content


def _cases(calibration: Calibration, runs: Sequence[RecordedRun], lead: str, most: int) -> list[Element]:
    if not runs:
        return [note("None.")]
    content = [
        note(f"{lead} {_ON_TURNS}"),
        timeline_legend(),
        *(_case(calibration, run) for run in runs[:most]),
    ]
    if rest := runs[most:]:
        names = tag("ul", *(tag("li", tag("code", run.run_id)) for run in rest))
        summary = tag("summary", f"{len(rest):,} more, whose timelines runvitals explain prints")
        content.append(tag("details", summary, names))
    return content


def _case(calibration: Calibration, run: RecordedRun) -> Element:
    alarm, held_out = calibration.under_chosen.alarms.get(run.run_id), calibration.held_out.get(run.run_id)
    facts = [
        run.task_class,
        counted(len(run.actions), "step"),
        None if run.onset_step is None else f"stuck from step {run.onset_step:,}",
        f"stopped: {run.final_stop.cause or 'no cause given'}" if run.final_stop else None,
    ]
    disagree = run.truth is not None and (alarm is None) != (held_out is None)
    drawn = alarm or held_out
    return tag(
        "article",
        tag("h3", tag("code", run.run_id), tag("small", " · ".join(filter(None, facts)))),
        _finding("Calibrated policy", alarm),
        _finding("Chosen without this run", held_out) if disagree else None,
        *timeline(run, drawn.step if drawn else None),
        class_="card",
    )


def _finding(who: str, alarm: Alarm | None) -> Element:
    if alarm is None:
        return tag("p", f"{who}: no alarm.")
    return tag("p", f"{who}: ", tag("strong", alarm.verdict), f" at step {alarm.step:,}, {alarm.reason}.")

"""The runs worth a look, step by step: those missed, falsely flagged, or flagged and not yet labelled."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low
from string import ascii_uppercase
from typing import NamedTuple
from xml.etree.ElementTree import Element

from runvitals.amounts import counted
from runvitals.events import Action, Event, Lease, RunStarted, UserInput
from runvitals.streams.analysis.calibrate.calibration import Calibration
from runvitals.streams.analysis.calibrate.history import RecordedRun
from runvitals.streams.analysis.calibrate.trial import Flag
from runvitals.streams.analysis.document import Block, Panel, Paragraph, Table, collapsed, legend, note, tag
from runvitals.tables.policy import Policy
from runvitals.tables.story import Story
from runvitals.times import format_duration

MAX_MISTAKES_DRAWN = 250
MAX_UNLABELLED_DRAWN = 25
MAX_STEPS_SHOWN = 120

Chapter = tuple[str, str, Sequence[Block]]
"""Its anchor, heading and content."""

_STEPS_OF_LEAD_IN = 30
_DEGREES_BETWEEN_HUES = 137
_LONG_PAUSE_S = 60
_TIMES_THE_USUAL_GAP = 3
# These start a fresh window or excuse a wait, so they often explain a miss.
_INTERRUPTIONS: dict[type[Event], str] = {UserInput: "user", Lease: "lease", RunStarted: "start"}
_LEGEND = (
    ("call", "call made once"),
    ("call repeated", "repeated call: same letter, same call"),
    ("answer new", "new answer"),
    ("answer seen", "answer seen before"),
    ("answer error", "error"),
    ("onset", "labelled stuck"),
    ("alarm", "alarm"),
)


class _Step(NamedTuple):
    """`repeat` numbers the calls that were made more than once. `answer` is a class in the style sheet."""

    number: int
    tool: str
    repeat: int | None
    answer: str
    remark: str
    preceded_by: str

    @property
    def letter(self) -> str:
        if self.repeat is None:
            return ""
        lap, place = divmod(self.repeat, len(ascii_uppercase))
        return f"{ascii_uppercase[place]}{lap or ''}"


def cases(calibration: Calibration) -> Iterator[Chapter]:
    runs, flags = calibration.history.runs, calibration.under_chosen.flags
    if calibration.has_labels:
        for truth, anchor, heading in (("stuck", "missed", "Missed"), ("fine", "false", "False alarms")):
            wrong = [
                run
                for run in runs
                if run.truth == truth
                and any((run.run_id in each) == (truth == "fine") for each in (flags, calibration.held_out))
            ]
            lead = f"Runs labelled {truth} that the calibrated policy, or one chosen without them, got wrong."
            yield anchor, f"{heading} ({len(wrong):,})", _drawn(calibration, wrong, lead, MAX_MISTAKES_DRAWN)
    if unlabelled := [run for run in runs if run.truth is None and run.run_id in flags]:
        lead = "The calibrated policy calls these stuck. Label them, and a random sample of the rest."
        content = _drawn(calibration, unlabelled, lead, MAX_UNLABELLED_DRAWN)
        yield "unlabelled", f"Flagged, not labelled ({len(unlabelled):,})", content


def _drawn(calibration: Calibration, runs: Sequence[RecordedRun], lead: str, most: int) -> list[Block]:
    if not runs:
        return [note("None.")]
    content: list[Block] = [
        note(f"{lead} Where a user spoke, the count of repeats starts again."),
        legend(*_LEGEND),
    ]
    content += [Panel(run.run_id, list(_case(calibration, run))) for run in runs[:most]]
    if rest := runs[most:]:
        title = f"{len(rest):,} more, whose timelines runvitals explain prints"
        content.append(collapsed(Table(title, "", ["run"], [[run.run_id] for run in rest])))
    return content


def _case(calibration: Calibration, run: RecordedRun) -> Iterator[Block]:
    flag, held_out = calibration.under_chosen.flags.get(run.run_id), calibration.held_out.get(run.run_id)
    facts = [
        run.task_class,
        counted(run.steps, "step"),
        None if run.onset_step is None else f"stuck from step {run.onset_step:,}",
        f"stopped: {run.first_stop.cause or 'no cause given'}" if run.first_stop else None,
    ]
    yield note(" · ".join(filter(None, facts)))
    yield _finding("Calibrated policy:", flag)
    if run.truth is not None and (flag is None) != (held_out is None):
        yield _finding("Chosen without this run:", held_out)
    drawn = flag or held_out
    yield from _timeline(list(_steps(run, calibration.chosen)), run.onset_step, drawn.step if drawn else None)


def _finding(who: str, flag: Flag | None) -> Paragraph:
    return Paragraph(
        f"{flag.verdict} at step {flag.step:,}, {flag.reason}." if flag else "no alarm.", lead=who
    )


def _timeline(steps: list[_Step], onset_step: int | None, alarm_step: int | None) -> list[Block]:
    if not steps:
        return [note("This run made no tool call.")]
    focus = alarm_step or onset_step or len(steps)
    first = max(0, min(focus - _STEPS_OF_LEAD_IN, len(steps) - MAX_STEPS_SHOWN))
    shown = steps[first : first + MAX_STEPS_SHOWN]
    cells = (cell for step in shown for cell in _cells(step, onset_step, alarm_step))
    extent = f"Steps {shown[0].number:,} to {shown[-1].number:,} of {len(steps):,}"
    rows = [(str(step.number), step.preceded_by, step.tool, step.letter, step.remark) for step in shown]
    return [
        tag("div", *cells, class_="steps", role="img", aria_label=f"{extent}, also listed below"),
        note(_tools_of_letters(shown)),
        collapsed(Table(extent, "", ("step", "after", "tool", "call", "answer"), rows)),
    ]


def _tools_of_letters(steps: list[_Step]) -> str:
    letters = defaultdict(list)
    for letter, tool in dict.fromkeys((step.letter, step.tool) for step in steps if step.letter):
        letters[tool].append(letter)
    return " · ".join(f"{tool}: {', '.join(own)}" for tool, own in letters.items())


def _steps(run: RecordedRun, policy: Policy) -> Iterator[_Step]:
    actions = [event for event, _ in run.arrivals if isinstance(event, Action)]
    calls = Counter(action.signature for action in actions if action.signature)
    repeats = {signature: index for index, signature in enumerate(s for s in calls if calls[s] > 1)}
    gaps = [0.0, *(later.ts - earlier.ts if earlier.ts else 0 for earlier, later in pairwise(actions))]
    long_s = max(_LONG_PAUSE_S, _TIMES_THE_USUAL_GAP * median_low(gaps[1:]) if len(gaps) > 3 else 0)
    story, between = Story(policy), list[str]()
    first_seen: dict[str, int] = {}
    for event, observed_at in run.arrivals:
        is_new, number = story.feed(event, observed_at).is_new, story.spent.steps
        if not isinstance(event, Action):
            between += [_INTERRUPTIONS[type(event)]] if number and type(event) in _INTERRUPTIONS else []
            continue
        answer, remark = "none", "no evidence"
        if evidence := event.progress or event.result or event.error_class:
            since = first_seen.setdefault(evidence, number)
            seen = "nothing new" if since == number else f"as at step {since}"
            answer, remark = ("new", "new") if is_new else ("seen", seen)
        if event.error_class:
            answer, remark = "error", f"{event.error_class}: {remark}"
        between += [format_duration(gaps[number - 1])] if gaps[number - 1] >= long_s else []
        yield _Step(
            number,
            event.tool,
            repeats.get(event.signature or ""),
            answer,
            remark,
            ", ".join(dict.fromkeys(between)),
        )
        between = []


def _cells(step: _Step, onset_step: int | None, alarm_step: int | None) -> Iterator[Element]:
    if step.preceded_by:
        inside = onset_step is not None and step.number > onset_step
        yield tag("span", step.preceded_by, class_="between onset" if inside else "between")
    marks = {
        "step": True,
        "onset": onset_step is not None and step.number >= onset_step,
        "alarm": step.number == alarm_step,
    }
    hue = 220 + (step.repeat or 0) * _DEGREES_BETWEEN_HUES
    numbered = step.number % 5 == 0 or step.number in (1, onset_step, alarm_step)
    yield tag(
        "span",
        tag("b", str(step.number) if numbered else None),
        tag("i", step.letter, class_="call repeated" if step.letter else "call", style=f"--turn: {hue}"),
        tag("i", class_=f"answer {step.answer}"),
        class_=" ".join(mark for mark, holds in marks.items() if holds),
        title=f"{step.number}. {step.tool}: {step.remark}",
    )

"""The results of a calibration: for a program, for the terminal, and as one HTML file."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runvitals.amounts import counted, listed
from runvitals.streams.analysis.calibrate.advice import caveats, recommend
from runvitals.streams.analysis.calibrate.calibration import FOLDS, Calibration, GroupResult, SectionTiming
from runvitals.streams.analysis.calibrate.cases import Chapter, cases
from runvitals.streams.analysis.calibrate.history import RecordedRun
from runvitals.streams.analysis.calibrate.norms import DURATION_PERCENTILE, QUIET_PERCENTILE, STALL_MARGIN
from runvitals.streams.analysis.calibrate.settings import differences, spelled
from runvitals.streams.analysis.calibrate.statistics import number, percent
from runvitals.streams.analysis.calibrate.trade_off import trade_off
from runvitals.streams.analysis.calibrate.trial import Score, Trial, score, try_policy
from runvitals.streams.analysis.document import (
    Block,
    Cell,
    Panel,
    Paragraph,
    Table,
    bare_table,
    headlines,
    html_file,
    note,
    print_blocks,
    tag,
    verbatim,
)
from runvitals.streams.terminal import printable, stdout
from runvitals.tables.policy.rules import Rules
from runvitals.times import format_duration

_DAY_S = 86_400
_MEASURES = {
    "caught": "caught",
    "missed": "missed",
    "false_alarms": "false alarms",
    "delay_steps": "detection delay",
    "steps_after_alarm": "steps after alarm",
    "tokens_after_alarm": "tokens after alarm",
}


def results(calibration: Calibration) -> dict[str, Any]:
    """docs/calibration.md describes the fields."""
    return {
        "v": 1,
        "runs": len(calibration.history.runs),
        "budget": calibration.budget,
        "policy": calibration.chosen.id,
        "recommendation": recommend(calibration)._asdict(),
        "changes": [edit.as_json() for edit in differences(calibration.start, calibration.chosen)],
        "remedies": calibration.remedies.as_json(),
        "starting": calibration.scores[0],
        "held_out": calibration.scores[1],
        "choices": [
            {
                **group.section._asdict(),
                "candidates": len(candidates),
                "changes": choice.changes,
                "enough_labels": group.has_enough_labels,
                "held_out": score(group.runs, calibration.held_out),
            }
            for group, choice, candidates in calibration.groups
        ],
        "timings": [
            {**section._asdict(), "healthy_runs": runs, "timing": timing}
            for section, runs, timing in calibration.timings
        ],
        "alerts": {"starting": calibration.under_start.alerts, "calibrated": calibration.under_chosen.alerts},
        "caveats": caveats(calibration),
    }


def print_results(
    calibration: Calibration, sources: Sequence[str], report: Path, policies: Mapping[str, Path]
) -> None:
    advised = Table(_advised_name(calibration), "", ("", "figure", ""), list(_headlines(calibration)))
    lead: list[Block] = [Paragraph(_extent(calibration, sources)), _advice(calibration), advised]
    print_blocks([*lead, *_remedies(calibration), *_tables(calibration), *_caveats(calibration)])
    unchanged = " (the starting policy, unchanged)" if calibration.chosen is calibration.start else ""
    stdout.print(f"\nReport: {printable(str(report))}")
    stdout.print(printable(f"Policy: {policies['calibrated']}{unchanged}"))
    if "remedied" in policies:
        stdout.print(printable(f"Remedied policy: {policies['remedied']}"))


def print_next_steps(policy: Path, start: Path | None, sources: Sequence[str], data: Path | None) -> None:
    export = f"runvitals export --data {shlex.quote(str(data))} | " if data else ""
    replay = shlex.join(
        [*(sources or ["-"]), *(["--policy", str(start)] if start else []), "--against", str(policy)]
    )
    apply = f"runvitals policy apply {shlex.quote(str(policy))}{' --url URL' if data else ''}"
    stdout.print(
        printable(f"To see the verdicts that it changes: {export}runvitals replay {replay}"), style="dim"
    )
    stdout.print(printable(f"To adopt it: {apply}"), style="dim")


def render_report(calibration: Calibration, sources: Sequence[str]) -> str:
    chapters = list(_chapters(calibration))
    return html_file(
        "Calibration",
        _extent(calibration, sources),
        [
            tag("nav", *(tag("a", heading, href=f"#{anchor}") for anchor, heading, _ in chapters)),
            _advice(calibration),
            tag("h2", _advised_name(calibration)),
            headlines(*_headlines(calibration)),
            *_caveats(calibration),
            *(
                tag("section", tag("h2", title), *blocks, id=anchor, class_="chapter")
                for anchor, title, blocks in chapters
            ),
        ],
    )


def _chapters(calibration: Calibration) -> Iterator[Chapter]:
    if remedies := _remedies(calibration):
        if text := calibration.remedies.text:
            remedies.append(
                note("The remedied policy is the starting one with these changes, and no others.")
            )
            remedies.append(verbatim("pre", text))
        yield "remedies", "Marked as false alarms", remedies
    yield "results", "Results", _tables(calibration)
    yield "trade-off", "Trade-off", [_of_group(calibration, result) for result in calibration.groups]
    yield from cases(calibration)
    is_advised = recommend(calibration).policy == "calibrated"
    usage = "Put it in force with runvitals policy apply." if is_advised else "It is here for reference."
    usage = f"Records that it judges name it {calibration.chosen.id}. {usage}"
    yield "policy", "Calibrated policy", [note(usage), verbatim("pre", calibration.text)]


def _extent(calibration: Calibration, sources: Sequence[str]) -> str:
    runs = calibration.history.runs
    labelled = f"{sum(run.truth is not None for run in runs) or 'none'} labelled"
    if by_feedback := sum(run.is_labelled_by_feedback for run in runs):
        labelled += f" ({by_feedback:,} by resolutions)"
    read = f"{counted(len(runs), 'run')} from {listed(sources)}"
    return f"{read}, {labelled}, starting from {calibration.start.id}."


def _advice(calibration: Calibration) -> Paragraph:
    _, advice, reason = recommend(calibration)
    return Paragraph(reason, "advice", advice)


def _caveats(calibration: Calibration) -> list[Paragraph]:
    return [Paragraph(text, "caveat") for text in caveats(calibration)]


def _remedies(calibration: Calibration) -> list[Block]:
    remedies = calibration.remedies
    return [
        Panel(f"Marked as a false alarm: {remedy.title}", [*map(Paragraph, remedies.advice(remedy))])
        for remedy in remedies.found
    ]


def _advised_name(calibration: Calibration) -> str:
    name = recommend(calibration).policy
    policies = {"starting": calibration.start, "calibrated": calibration.chosen}
    return f"The {name} policy, {policies.get(name, calibration.remedies.policy).id}"


def _advised(calibration: Calibration) -> tuple[Trial, Score, str]:
    """How the advised policy does, and what its score is measured on."""
    match recommend(calibration).policy:
        case "calibrated":
            return calibration.under_chosen, calibration.scores[1], "held out"
        case "starting":
            return calibration.under_start, calibration.scores[0], "all labelled runs"
    trial = try_policy(calibration.history.runs, calibration.remedies.policy)
    return trial, score(calibration.history.runs, trial.flags), "not held out"


def _headlines(calibration: Calibration) -> Iterator[tuple[str, Cell, str]]:
    runs, (trial, scored, basis) = len(calibration.history.runs), _advised(calibration)
    for name, share in (("Stuck runs caught", scored.caught), ("False alarms", scored.false_alarms)):
        if share.total:
            detail = f"{basis}; 95% interval {percent(share.low)} to {percent(share.high)}"
            yield name, Cell(f"{share.count:,} of {share.total:,}"), detail
    if delay := scored.delay_steps:
        yield "Steps to detect", Cell(number(delay.value)), f"{basis}; median, from the labelled onset"
    if not calibration.has_labels:
        yield "Runs called stuck", Cell(f"{len(trial.flags):,} of {runs:,}"), "with no labels to score by"
    before, after = (number(100 * one.alerts.total() / runs) for one in (calibration.under_start, trial))
    detail = "as now" if trial is calibration.under_start else f"{before} under the starting policy"
    yield "Alerts per 100 runs", Cell(after), detail


def _of_group(calibration: Calibration, result: GroupResult) -> Panel:
    group = result.group
    accuracy = _accuracy(calibration, group.runs)
    own = [bare_table(accuracy)] if accuracy.rows and len(calibration.groups) > 1 else []
    return Panel(
        f"{group.name}: {counted(len(group.runs), 'run')}", [*own, *trade_off(result, calibration.budget)]
    )


def _tables(calibration: Calibration) -> list[Table]:
    labelled = [_accuracy(calibration, calibration.history.runs), _choices(calibration)]
    tables = [
        _changes(calibration),
        *labelled * calibration.has_labels,
        _timings(calibration),
        volume(calibration),
    ]
    return [table for table in tables if table.rows]


def _accuracy(calibration: Calibration, runs: Sequence[RecordedRun]) -> Table:
    scores = [vars(score(runs, flags)) for flags in (calibration.under_start.flags, calibration.held_out)]
    rows = [(name, *(str(each[field] or "-") for each in scores)) for field, name in _MEASURES.items()]
    return Table(
        "Against the labels",
        f"Held out: each run is judged by a policy chosen without it ({FOLDS} folds). Delay is in steps. "
        "It and the rows below it are medians over caught runs. In brackets, 95% confidence intervals.",
        ("", "starting policy", "calibrated, held out"),
        [row for row in rows if row[1:] != ("-", "-")],
    )


def _changes(calibration: Calibration) -> Table:
    is_advised = recommend(calibration).policy == "calibrated"
    return Table(
        "What the calibrated policy changes" + ("" if is_advised else " (not recommended)"),
        "Every other setting and section is kept.",
        ("setting", "old", "new"),
        [
            (edit.key, spelled(edit.old), spelled(edit.new))
            for edit in differences(calibration.start, calibration.chosen)
        ],
    )


def _choices(calibration: Calibration) -> Table:
    return Table(
        "Settings chosen by the labels",
        f"The best catch with false alarms on at most {percent(calibration.budget)} of fine runs.",
        ("runs", "stuck", "fine", "candidates", "change", "why"),
        [
            (
                group.name,
                *map(number, (group.labelled["stuck"], group.labelled["fine"], len(candidates))),
                ", ".join(choice.changes) or "none",
                choice.reason,
            )
            for group, choice, candidates in calibration.groups
        ],
    )


def _timings(calibration: Calibration) -> Table:
    return Table(
        "Timing of healthy runs",
        f"The estimate is the {DURATION_PERCENTILE}th percentile of working time. The stall window is at "
        f"least {STALL_MARGIN} times the quiet spell that {QUIET_PERCENTILE}% stay within, unless labels "
        "moved it.",
        ("runs", "healthy", "median", "quiet spell", "estimate", "stall window"),
        [_timing_cells(row, calibration.chosen.rules_for(*row.section)) for row in calibration.timings],
    )


def volume(calibration: Calibration) -> Table:
    runs, policies = calibration.history.runs, (calibration.under_start, calibration.under_chosen)
    verdicts = (policies[0].alerts + policies[1].alerts).most_common()
    rows = [(verdict, *(number(policy.alerts[verdict]) for policy in policies)) for verdict, _ in verdicts]

    def per(unit: str, units: float) -> tuple[str, ...]:
        return (f"all, per {unit}", *(number(policy.alerts.total() / units) for policy in policies))

    rows.append(per("100 runs", len(runs) / 100))
    times = [observed_at for run in runs if run.has_clock for _, observed_at in run.arrivals]
    if times and (days := (max(times) - min(times)) / _DAY_S) >= 1:
        rows.append(per("day", days))
    rows.append(("runs called stuck", *(f"{len(policy.flags):,} of {len(runs):,}" for policy in policies)))
    return Table(
        "Alert volume",
        "Records at warning or above that this history would have raised, labelled or not.",
        ("", "starting policy", "calibrated"),
        rows,
    )


def _timing_cells(row: SectionTiming, rules: Rules) -> list[str]:
    measured = (row.timing.median_duration_s, row.timing.quiet_s) if row.timing else (None, None)
    seconds = (*measured, rules.estimated_remaining_s, rules.stall_s)
    return [
        row.section.name,
        number(row.healthy_runs),
        *("-" if value is None else format_duration(value) for value in seconds),
    ]

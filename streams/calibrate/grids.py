"""The results as tables of text, which the terminal and the report both show."""

from collections.abc import Sequence
from typing import NamedTuple

from runvitals.streams.calibrate.alarms import Replayed
from runvitals.streams.calibrate.calibration import FOLDS, Calibration, SectionTiming
from runvitals.streams.calibrate.edits import differences, spelled
from runvitals.streams.calibrate.history import RecordedRun
from runvitals.streams.calibrate.recommendation import recommend
from runvitals.streams.calibrate.scores import Score, score
from runvitals.streams.calibrate.timing import DURATION_PERCENTILE, QUIET_PERCENTILE, STALL_MARGIN
from runvitals.streams.calibrate.wording import median_text, number, percent, share_text
from runvitals.tables.policy.rules import Rules
from runvitals.times import format_duration

_DAY_S = 86_400
_MEASURES = (
    "caught",
    "missed",
    "false alarms",
    "detection delay",
    "steps after alarm",
    "tokens after alarm",
)


class Grid(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def accuracy(calibration: Calibration, title: str, runs: Sequence[RecordedRun]) -> Grid:
    alarms = (calibration.under_start.alarms, calibration.held_out)
    rows = zip(_MEASURES, *(_score_cells(score(runs, each)) for each in alarms), strict=True)
    return Grid(
        title,
        f"Held out: each run is judged by a policy chosen without it ({FOLDS} folds). Delay is in steps. "
        "It and the rows below it are medians over caught runs. In brackets, 95% confidence intervals.",
        ("", "starting policy", "calibrated, held out"),
        [row for row in rows if row[1:] != ("-", "-")],
    )


def changes(calibration: Calibration) -> Grid:
    is_advised = recommend(calibration).policy == "calibrated"
    return Grid(
        "What the calibrated policy changes" + ("" if is_advised else " (not recommended)"),
        "Every other setting and section is kept.",
        ("setting", "old", "new"),
        [
            (edit.key, spelled(edit.old), spelled(edit.new))
            for edit in differences(calibration.start, calibration.chosen)
        ],
    )


def choices(calibration: Calibration) -> Grid:
    return Grid(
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


def timings(calibration: Calibration) -> Grid:
    return Grid(
        "Timing of healthy runs",
        f"The estimate is the {DURATION_PERCENTILE}th percentile of working time. The stall window is at "
        f"least {STALL_MARGIN} times the quiet spell that {QUIET_PERCENTILE}% stay within, unless labels "
        "moved it.",
        ("runs", "healthy", "median", "quiet spell", "estimate", "stall window"),
        [_timing_cells(row, calibration.chosen.rules_for(*row.section)) for row in calibration.timings],
    )


def volume(calibration: Calibration) -> Grid:
    runs, policies = calibration.history.runs, (calibration.under_start, calibration.under_chosen)
    verdicts = (policies[0].alerts + policies[1].alerts).most_common()
    rows = [(verdict, *(number(policy.alerts[verdict]) for policy in policies)) for verdict, _ in verdicts]

    def per(unit: str, units: float) -> tuple[str, ...]:
        return (f"all, per {unit}", *(number(policy.alerts.total() / units) for policy in policies))

    rows.append(per("100 runs", len(runs) / 100))
    times = [observed_at for run in runs if run.has_clock for _, observed_at in run.arrivals]
    if times and (days := (max(times) - min(times)) / _DAY_S) >= 1:
        rows.append(per("day", days))
    rows.append(("runs called stuck", *(_flagged(policy, runs) for policy in policies)))
    return Grid(
        "Alert volume",
        "Records at warning or above that this history would have raised, labelled or not.",
        ("", "starting policy", "calibrated"),
        rows,
    )


def summary(calibration: Calibration) -> list[Grid]:
    grids = [changed] if (changed := changes(calibration)).rows else []
    if calibration.has_labels:
        grids += [accuracy(calibration, "Against the labels", calibration.history.runs), choices(calibration)]
    if calibration.timings:
        grids.append(timings(calibration))
    return [*grids, volume(calibration)]


def _score_cells(result: Score) -> list[str]:
    return [
        *map(share_text, (result.caught, result.missed, result.false_alarms)),
        *map(median_text, (result.delay_steps, result.steps_after_alarm, result.tokens_after_alarm)),
    ]


def _timing_cells(row: SectionTiming, rules: Rules) -> list[str]:
    measured = (row.timing.median_duration_s, row.timing.quiet_s) if row.timing else (None, None)
    seconds = (*measured, rules.estimated_remaining_s, rules.stall_s)
    return [
        row.section.name,
        number(row.healthy_runs),
        *("-" if value is None else format_duration(value) for value in seconds),
    ]


def _flagged(policy: Replayed, runs: Sequence[RecordedRun]) -> str:
    return f"{len(policy.alarms):,} of {len(runs):,}"

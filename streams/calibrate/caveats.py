"""What the figures cannot be trusted for, in plain sentences."""

from collections.abc import Iterator

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.groups import MIN_FINE_LABELS, MIN_STUCK_LABELS, Group
from runvitals.streams.calibrate.norms import MIN_SPENDING_RUNS
from runvitals.streams.calibrate.recommendation import is_no_better
from runvitals.streams.calibrate.scores import score
from runvitals.streams.calibrate.statistics import runs_to_bound
from runvitals.streams.calibrate.timing import MIN_HEALTHY_RUNS
from runvitals.streams.calibrate.wording import listed, percent
from runvitals.streams.terminal import counted


def caveats(calibration: Calibration) -> list[str]:
    return [
        *_of_labels(calibration),
        *_of_gain(calibration),
        *_of_timing(calibration),
        *_of_spend(calibration),
        *_of_history(calibration),
    ]


def _of_labels(calibration: Calibration) -> Iterator[str]:
    if not calibration.has_labels:
        yield (
            "No run is labelled stuck or fine, so nothing shows which alarms are right, and the loop "
            f"settings stay as they were. To tune them, label at least {MIN_STUCK_LABELS} stuck and "
            f"{MIN_FINE_LABELS} fine runs: with --labels, or as you resolve their alarms."
        )
        return
    for group, _, _ in calibration.groups:
        if not group.has_enough_labels:
            yield _too_few(group)
    false_alarms = score(calibration.history.runs, calibration.held_out).false_alarms
    if false_alarms.total and not calibration.history.has_sample:
        yield (
            "Every run labelled fine is one whose alarm was marked false, so the false-alarm rate reads far "
            "too high. To measure it, label a random sample of the other runs with --labels."
        )
        return
    budget = calibration.budget
    if false_alarms.rate > budget:
        yield (
            f"On held-out runs, false alarms came to {percent(false_alarms.rate)}, which is over the "
            f"budget of {percent(budget)}. The report shows each one."
        )
    elif false_alarms.high > budget > 0 and percent(false_alarms.high) != percent(budget):
        needed = runs_to_bound(budget)
        more = f" It takes at least {needed:,} fine labels." if false_alarms.total < needed else ""
        yield (
            f"The budget of {percent(budget)} is not confirmed: the true false-alarm rate could be as high "
            f"as {percent(false_alarms.high)}, going by {counted(false_alarms.total, 'fine run')}.{more}"
        )


def _of_gain(calibration: Calibration) -> Iterator[str]:
    if is_no_better(calibration):
        yield (
            "On held-out runs, the calibrated policy caught no more than the starting one, and raised no "
            "fewer false alarms."
        )


def _too_few(group: Group) -> str:
    effect = (
        "Its settings change only to get within the budget"
        if group.can_choose
        else "The loop settings stay as they were"
    )
    return (
        f"Too few labels for {group.name}: {group.labelled['stuck']} stuck and {group.labelled['fine']} "
        f"fine, where a choice takes {MIN_STUCK_LABELS} and {MIN_FINE_LABELS}. {effect}."
    )


def _of_timing(calibration: Calibration) -> Iterator[str]:
    if not calibration.timings:
        yield "These runs have no timestamps, so no duration estimate or stall window was derived."
    elif few := [row.section.name for row in calibration.timings if row.timing is None]:
        yield (
            f"Too few healthy runs to derive a duration estimate and a stall window for {listed(few)}. "
            f"It takes {MIN_HEALTHY_RUNS} that ended by themselves."
        )


def _of_spend(calibration: Calibration) -> Iterator[str]:
    if few := [
        section.name
        for section, spends in calibration.spends.items()
        if 0 < sum(spend.tokens > 0 for spend in spends) < MIN_SPENDING_RUNS
        and calibration.chosen.rules_for(*section).budget_tokens is None
    ]:
        yield f"Too few healthy runs to derive a budget for {listed(few)}. It takes {MIN_SPENDING_RUNS}."


def _of_history(calibration: Calibration) -> Iterator[str]:
    history = calibration.history
    if cut := history.without_start:
        yield f"Left out {counted(len(cut), 'run')} that may have begun before this history: {listed(cut)}."
    if strays := history.stray_labels:
        places = listed([stray.place for stray in strays])
        yield f"Ignored {counted(len(strays), 'label')} with an unknown run id: {places}."

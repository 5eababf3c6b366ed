"""What to do about a calibration, and what its figures cannot be trusted for."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from runvitals.amounts import counted, listed
from runvitals.streams.analysis.calibrate.calibration import STEPS_PER_CHANGE, Calibration
from runvitals.streams.analysis.calibrate.norms import MIN_HEALTHY_RUNS, MIN_SPENDING_RUNS
from runvitals.streams.analysis.calibrate.statistics import percent, runs_to_bound
from runvitals.streams.analysis.calibrate.sweep import MIN_FINE_LABELS, MIN_STUCK_LABELS, Group


class Recommendation(NamedTuple):
    """The one thing to do, which leads every output."""

    policy: Literal["starting", "calibrated", "remedied"]
    advice: str
    reason: str


def recommend(calibration: Calibration) -> Recommendation:
    found = _choose(calibration)
    if (logged := calibration.history.logged_policies) and logged[-1] != calibration.start:
        return found._replace(
            reason=f"{found.reason} But this began from {calibration.start.id}, and the policy in force "
            f"is {logged[-1].id}. To keep its settings, give no --policy."
        )
    return found


def _choose(calibration: Calibration) -> Recommendation:
    is_better, reason = _weigh(calibration)
    if is_better:
        return Recommendation("calibrated", "Adopt the calibrated policy.", reason)
    changes = [remedy for remedy in calibration.remedies.found if remedy.edits]
    if changes and not any(remedy.real_alarms_lost for remedy in changes):
        alarms = counted(sum(len(remedy.marks) for remedy in changes), "false alarm")
        reason = f"It is the starting policy with a change that prevents {alarms}."
        return Recommendation("remedied", "Adopt the remedied policy.", reason)
    return Recommendation("starting", "Keep the policy that you have.", reason)


def _is_no_better(calibration: Calibration) -> bool:
    """The best of many candidates can look better by luck alone, and the held-out runs show when it did."""
    before, after = calibration.scores
    return (
        any(result.choice.changes for result in calibration.groups)
        and after.caught.count <= before.caught.count
        and after.false_alarms.count >= before.false_alarms.count
    )


def _weigh(calibration: Calibration) -> tuple[bool, str]:
    if calibration.chosen is calibration.start:
        return False, "Nothing in this history shows a better one."
    before, after = calibration.scores
    old, new = ((one.caught.count, one.false_alarms.count) for one in (before, after))
    figures = (
        f"On held-out runs it catches {new[0]:,} with {counted(new[1], 'false alarm')}, and the starting one "
        f"{old[0]:,} with {old[1]:,}."
    )
    budget = calibration.budget
    if new[0] > old[0] and new[1] > old[1] and after.false_alarms.rate > budget:
        return False, f"The calibrated one is over the budget. {figures}"
    # Catches are given up only for a false-alarm rate that was truly measured, and is over the budget.
    is_worth_it = new[0] >= old[0] or (before.false_alarms.rate > budget and calibration.history.has_sample)
    if new[0] > old[0] or (new[1] < old[1] and is_worth_it):
        return True, figures
    delays = [one.delay_steps.value for one in (before, after) if one.delay_steps]
    if new == old and len(delays) == 2 and delays[0] - delays[1] > STEPS_PER_CHANGE:
        return True, "On held-out runs it catches as many, and sooner."
    if new != old or _is_no_better(calibration):
        return False, f"The calibrated one is no better. {figures}"
    if calibration.remedies.policy != calibration.start:
        return False, "The calibrated one does no better on the labelled runs."
    return True, "It sets limits from what is normal for your healthy runs."


def caveats(calibration: Calibration) -> list[str]:
    """What the figures cannot be trusted for, in plain sentences."""
    return [text for of in (_of_labels, _of_gain, _of_norms, _of_history) for text in of(calibration)]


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
    false_alarms = calibration.scores[1].false_alarms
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
    if _is_no_better(calibration):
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


def _of_norms(calibration: Calibration) -> Iterator[str]:
    if not calibration.timings:
        yield "These runs have no timestamps, so no duration estimate or stall window was derived."
    elif few := [row.section.name for row in calibration.timings if row.timing is None]:
        yield (
            f"Too few healthy runs to derive a duration estimate and a stall window for {listed(few)}. "
            f"It takes {MIN_HEALTHY_RUNS} that ended by themselves."
        )
    if few := [
        section.name
        for section, healthy in calibration.healthy.items()
        if 0 < sum(run.dearest_task["budget_tokens"] > 0 for run in healthy) < MIN_SPENDING_RUNS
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

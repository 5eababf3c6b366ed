"""The one thing to do, which leads every output."""

from typing import Literal, NamedTuple

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.choice import STEPS_PER_CHANGE
from runvitals.streams.calibrate.scores import Score, score
from runvitals.streams.terminal import counted


class Recommendation(NamedTuple):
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
        reason = f"It is the starting policy with the least change that prevents {alarms}."
        return Recommendation("remedied", "Adopt the remedied policy.", reason)
    return Recommendation("starting", "Keep the policy that you have.", reason)


def is_no_better(calibration: Calibration) -> bool:
    """The best of many candidates can look better by luck alone, and the held-out runs show when it did."""
    before, after = _scores(calibration)
    return (
        any(result.choice.changes for result in calibration.groups)
        and after.caught.count <= before.caught.count
        and after.false_alarms.count >= before.false_alarms.count
    )


def _weigh(calibration: Calibration) -> tuple[bool, str]:
    if calibration.chosen is calibration.start:
        return False, "Nothing in this history shows a better one."
    before, after = _scores(calibration)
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
    if new != old or is_no_better(calibration):
        return False, f"The calibrated one is no better. {figures}"
    if calibration.remedies.policy != calibration.start:
        return False, "The calibrated one does no better on the labelled runs."
    return True, "It sets limits from what is normal for your healthy runs."


def _scores(calibration: Calibration) -> tuple[Score, Score]:
    runs = calibration.history.runs
    return score(runs, calibration.under_start.alarms), score(runs, calibration.held_out)

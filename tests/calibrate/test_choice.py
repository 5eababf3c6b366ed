"""Labelled history in, settings out."""

import pytest

from runvitals.streams.analysis.calibrate.advice import caveats
from runvitals.streams.analysis.calibrate.trial import score, try_policy
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy
from tests.calibrate.histories import calibrated, fresh, many, pollers, run, same

pytestmark = pytest.mark.slow


def counts(calibration, alarms):
    result = score(calibration.history.runs, alarms)
    return result.caught.count, result.false_alarms.count


def test_healthy_polling_stops_raising_alarms_and_real_loops_are_still_caught():
    calibration = calibrated(pollers())
    written = parse_policy(calibration.text)

    assert written.id == calibration.chosen.id
    assert counts(calibration, calibration.under_start.flags) == (12, 25)
    assert counts(calibration, try_policy(calibration.history.runs, written).flags) == (12, 0)
    assert counts(calibration, calibration.held_out) == (12, 0)


def test_delay_and_waste_count_from_the_first_alarm():
    calibration = calibrated(pollers())
    result = score(calibration.history.runs, calibration.under_start.flags)

    # The loop begins at step 4, its fourth call is step 7, and the run makes 23 calls of 100 tokens.
    assert result.delay_steps.value == 3
    assert result.steps_after_alarm.value == 16
    assert result.tokens_after_alarm.value == 1600


def test_each_task_class_gets_its_own_settings():
    brisk = many(25, "fine-brisk", fresh(6), task_class="brisk")
    brisk += many(12, "stuck-brisk", fresh(3) + same(5), task_class="brisk")
    calibration = calibrated(pollers("export") + brisk)

    assert calibration.chosen.rules_for("export").confirm_windows > DEFAULT_POLICY.defaults.confirm_windows
    assert calibration.chosen.rules_for("brisk") == calibration.chosen.defaults == DEFAULT_POLICY.defaults
    assert counts(calibration, calibration.held_out) == (24, 0)


def test_classes_with_few_labels_are_tuned_together():
    events = []
    for name in "abc":
        events += many(8, f"fine-{name}", fresh(6), task_class=name)
        events += many(4, f"stuck-{name}", fresh(3) + same(3), task_class=name)
    calibration = calibrated(events)

    assert [result.group.name for result in calibration.groups] == ["all runs"]
    assert calibration.chosen.document() == {"version": 1, "name": "calibrated", "confirm_windows": 1}


@pytest.mark.parametrize(("budget", "expected"), [(0, (12, 0)), (0.03, (12, 0)), (0.04, (18, 1))])
def test_the_budget_decides_whether_a_false_alarm_may_buy_more_catches(budget, expected):
    events = many(24, "fine", fresh(6)) + run("fine-poller", fresh(3) + same(6))
    events += many(12, "stuck-long", fresh(3) + same(20)) + many(6, "stuck-short", fresh(3) + same(6))
    calibration = calibrated(events, budget=budget)

    assert counts(calibration, calibration.under_chosen.flags) == expected


def test_a_run_has_no_say_in_the_policy_that_it_is_scored_by():
    events = many(24, "fine", fresh(6)) + run("fine-poller", fresh(3) + same(6))
    calibration = calibrated(events + many(12, "stuck", fresh(3) + same(20)))

    assert "fine-poller" not in calibration.under_chosen.flags
    assert "fine-poller" in calibration.held_out
    assert "false alarms came to 4%, which is over the budget of 1%" in " ".join(caveats(calibration))


def test_a_gain_that_rests_on_one_run_is_doubted():
    events = many(25, "fine", fresh(6)) + many(12, "stuck", fresh(3) + same(20))
    calibration = calibrated(events + run("stuck-briefly", fresh(3) + same(3)))

    assert "stuck-briefly" in calibration.under_chosen.flags
    assert "caught no more than the starting one" in " ".join(caveats(calibration))


def test_a_policy_that_nothing_beats_comes_back_as_it_was():
    calibration = calibrated(many(25, "fine", fresh(6)) + many(12, "stuck", fresh(3) + same(20)))

    assert parse_policy(calibration.text).id == DEFAULT_POLICY.id


def test_a_handful_of_labels_changes_nothing_and_is_called_too_few():
    calibration = calibrated(many(3, "fine", same(5)) + many(2, "stuck", same(20)))

    assert calibration.chosen is DEFAULT_POLICY
    assert caveats(calibration)[0].startswith("Too few labels for all runs: 2 stuck and 3 fine")


def test_repeated_false_alarms_are_mended_with_the_least_change_even_with_no_stuck_label():
    calibration = calibrated(many(6, "fine", fresh(3) + same(5)))

    assert calibration.groups[0].choice.changes == {"confirm_windows": 5}
    assert caveats(calibration)[0].startswith("Too few labels")


def test_a_budget_that_no_candidate_meets_is_owned_up_to():
    calibration = calibrated(many(20, "fine", same(40)))

    assert calibration.groups[0].choice.reason.startswith("no candidate is within the budget")


def test_settings_that_are_not_swept_survive():
    start = parse_policy(
        """
        silence_s = 120
        severity.stop.bounded_stop = "info"
        task_class.export.max_renewals = 9
        task_class.absent.stall_s = 77
        """
    )
    written = parse_policy(calibrated(pollers("export"), start=start).text)

    assert written.defaults == start.defaults
    assert written.rules_for("absent") == start.rules_for("absent")
    assert written.rules_for("export").max_renewals == 9
    assert written.rules_for("export").confirm_windows > start.defaults.confirm_windows

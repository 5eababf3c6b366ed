"""Duration estimates, stall windows and alert volume."""

import pytest

from runvitals.streams.analysis.calibrate.advice import caveats
from runvitals.streams.analysis.calibrate.report import volume
from runvitals.tables.policy import DEFAULT_POLICY
from tests.calibrate.histories import NOON, calibrated, fresh, many, run, same

pytestmark = pytest.mark.slow


def timing_of(events, task_class=None):
    rules = calibrated(events).chosen.rules_for(task_class)
    return rules.estimated_remaining_s, rules.stall_s


def test_each_class_is_timed_by_its_own_high_percentiles_with_no_labels():
    events = [event for n in range(1, 41) for event in run(f"a{n}", fresh(n), task_class="chat", gap_s=10)]
    events += many(20, "b", fresh(3), task_class="export", gap_s=1100)
    calibration = calibrated(events)
    chat, export = map(calibration.chosen.rules_for, ("chat", "export"))

    assert (chat.estimated_remaining_s, chat.stall_s) == (390, 45)  # the 38th of 40 runs
    assert (export.estimated_remaining_s, export.stall_s) == (4400, 1800)
    assert calibration.chosen.defaults == DEFAULT_POLICY.defaults
    assert ("stalled", "80", "0") in volume(calibration).rows


@pytest.mark.parametrize(
    "unhealthy",
    [
        many(5, "capped", fresh(3), gap_s=500, cause="step_cap"),
        many(5, "open", fresh(3), gap_s=500, cause=None),
        many(5, "looping", [{"signature": "s", "error_class": "Refused"}] * 9, gap_s=15),
        many(5, "stuck", fresh(3), gap_s=500),
        many(5, "empty", [*fresh(3), {"type": "outcome", "verified": False, "source": "checker"}], gap_s=500),
    ],
    ids=lambda events: events[0]["run_id"],
)
def test_runs_that_went_wrong_set_no_pace(unhealthy):
    assert timing_of(many(20, "good", fresh(3), gap_s=10) + unhealthy) == (40, 45)


def test_a_run_that_polled_and_went_on_does_set_the_pace():
    assert timing_of(many(20, "poller", same(10) + fresh(3), gap_s=10)) == (140, 180)


def test_polling_is_working_time_even_where_the_policy_excuses_it():
    ready = {"tool": "poll", "signature": "poll", "result": "ready"}
    chosen = calibrated(many(20, "r", [*same(4), ready], gap_s=10)).chosen

    assert (chosen.tool_rules("poll").poll_for_s, chosen.defaults.estimated_remaining_s) == (60, 60)


def test_waiting_for_a_person_is_not_working_time():
    lease = {"type": "lease", "lease_id": "l", "kind": "approval", "owner": "ops", "expires_at": NOON + 9000}
    steps = [*fresh(2), lease, {"type": "lease_released", "lease_id": "l", "after_s": 3600}]

    assert timing_of(many(20, "asks", steps, gap_s=10)) == (40, 45)


def test_a_source_that_records_no_stops_is_timed_to_each_runs_last_event():
    events = [
        e for n in range(20) for e in run(f"r{n}", fresh(3), gap_s=10, cause=None, start=NOON + n * 9000)
    ]

    assert timing_of(events) == (30, 45)
    assert not calibrated(events).under_start.alerts


def test_too_few_healthy_runs_derive_nothing():
    calibration = calibrated(many(19, "r", fresh(3), task_class="chat", gap_s=10))

    assert calibration.chosen is DEFAULT_POLICY
    assert "Too few healthy runs to derive a duration estimate and a stall window for chat" in " ".join(
        caveats(calibration)
    )


def test_a_class_with_too_few_runs_inherits_no_timing_from_unclassed_runs():
    events = many(20, "plain", fresh(3), gap_s=10) + many(2, "rare", fresh(3), task_class="rare", gap_s=300)

    assert timing_of(events, "rare") == (None, DEFAULT_POLICY.defaults.stall_s)


def test_labels_shorten_the_stall_window_no_further_than_it_takes_to_catch_a_hang():
    hang = [*fresh(2), {"signature": "late", "result": "late", "after_s": 400}]
    calibration = calibrated(many(20, "fine", fresh(3), gap_s=280) + many(10, "stuck", hang, gap_s=10))

    assert calibration.timings[0].timing.stall_s == 450
    assert calibration.chosen.defaults.stall_s == 300
    assert {(alarm.verdict, alarm.step) for alarm in calibration.held_out.values()} == {("stalled", 2)}


def test_a_timeout_and_a_budget_of_steps_come_from_healthy_runs_and_alarm_none_of_them():
    events = many(30, "ok", fresh(10), gap_s=10)
    calibration = calibrated(events)
    rules = calibration.chosen.defaults

    assert (rules.timeout_s, rules.budget_steps, calibration.under_chosen.alerts) == (240, 20, {})
    quick = calibrated(many(30, "ok", fresh(2), gap_s=0.1))
    assert (quick.chosen.defaults.timeout_s, quick.under_chosen.alerts) == (60, {})
    assert calibrated(many(30, "ok", fresh(10))).chosen.defaults.timeout_s is None

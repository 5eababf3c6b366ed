"""The intervals, against values that can be looked up."""

import pytest

from runvitals.streams.analysis.calibrate.statistics import Median, median, runs_to_bound, share


@pytest.mark.parametrize(
    ("count", "total", "interval"), [(0, 10, (0, 0.2775)), (5, 10, (0.2366, 0.7634)), (10, 10, (0.7225, 1))]
)
def test_a_share_has_wilsons_interval(count, total, interval):
    result = share(count, total)
    assert (result.low, result.high) == pytest.approx(interval, abs=1e-4)


def test_the_runs_said_to_confirm_a_budget_are_just_enough():
    needed = runs_to_bound(0.01)
    assert share(0, needed).high <= 0.01 < share(0, needed - 1).high


@pytest.mark.parametrize(
    ("count", "expected"),
    [(5, Median(3, None, None, 5)), (6, Median(3.5, 1, 6, 6)), (100, Median(50.5, 40, 61, 100))],
)
def test_a_median_has_the_sign_tests_interval(count, expected):
    assert median(range(count, 0, -1)) == expected

"""A few of each fault. `python -m tests.chaos` runs them at full length."""

import pytest

from tests.chaos.scene import SHORT
from tests.chaos.suite import run_suite
from tests.support.broker_fixtures import new_broker

pytestmark = pytest.mark.slow


@pytest.mark.timeout(600)
def test_no_verdict_or_incident_is_lost_wrong_or_conflicting_under_faults(tmp_path):
    with new_broker(tmp_path / "kafka") as broker:
        results = run_suite(broker, tmp_path, SHORT, seed=1)

    assert [result.problems() for result in results.values()] == [[], []]
    assert results["verdicts"].records > 1000 and results["incidents"].records > 50

"""The rule that notices an agent that has stopped starting runs. Times are in minutes."""

from itertools import accumulate

import pytest
import yaml

from tests.deploy.files import RULES
from tests.deploy.promtool import assert_firing

pytestmark = pytest.mark.slow

MISSED = ["AgentStoppedStartingRuns"]
DAY = 1440
BUSY_DAY = [1] * DAY


@pytest.fixture
def check(tmp_path):
    """Only the agents' group is run, as days of all the others would be slow."""
    groups = [group for group in yaml.safe_load(RULES.read_text())["groups"] if "agents" in group["name"]]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": groups}))

    def check(pauses, expected, *, exported_for=DAY, server_up_for=9 * DAY):
        """The agent pauses so long between its runs. After the last, its metric stays `exported_for`."""
        lasting = zip(accumulate(pauses, initial=0), [*pauses, exported_for], strict=True)
        latest = " ".join(f"{60 * start}x{minutes - 1}" for start, minutes in lasting)
        series = {
            'runvitals_last_run_started_timestamp_seconds{agent="importer"}': f"{latest} stale",
            "runvitals_view_age_seconds": f"1x{server_up_for} stale",
        }
        assert_firing(tmp_path, tmp_path / "rules.yml", series, expected)

    return check


def test_a_busy_agent_is_missed_after_half_an_hour(check):
    check(BUSY_DAY, {DAY + 30: [], DAY + 36: MISSED})


def test_an_hourly_agent_is_missed_after_two_hours_until_it_is_back(check):
    check([*[60] * 24, 200], {DAY + 120: [], DAY + 126: MISSED, DAY + 200: []})


def test_the_nights_of_an_agent_that_works_office_hours_are_usual(check):
    office_day = [*[10] * 48, DAY - 480]
    check(office_day * 2, {DAY - 1: [], 2 * DAY - 1: []})


@pytest.mark.parametrize("pauses", [[1] * 60, [DAY // 2] * 2], ids=["one burst", "three runs"])
def test_an_agent_with_no_rhythm_is_not_missed(check, pauses):
    check(pauses, {sum(pauses) + 2 * max(pauses) + 60: []})


def test_an_agent_is_still_missed_once_the_server_has_forgotten_it(check):
    check(BUSY_DAY, {DAY + 60: MISSED}, exported_for=10)


def test_agents_are_not_blamed_for_a_dead_server(check):
    check(BUSY_DAY, {DAY + 60: []}, server_up_for=DAY)

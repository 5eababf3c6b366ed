"""The alert rules, run by promtool over a healthy stack with one thing changed."""

import pytest

from tests.deploy.files import RULES, output_of, rules
from tests.deploy.promtool import assert_firing

pytestmark = pytest.mark.slow

WORKER, OTHER_WORKER = '{job="runvitals-worker", instance="a"}', '{job="runvitals-worker", instance="b"}'
LONG = 60


def steady(value):
    return f"{value}x{LONG}"


HEALTHY = {
    **{f"runvitals_worker_ready{worker}": steady(1) for worker in (WORKER, OTHER_WORKER)},
    **{f"runvitals_worker_partitions{worker}": steady(12) for worker in (WORKER, OTHER_WORKER)},
    f"runvitals_worker_topic_partitions{WORKER}": steady(24),
    f"process_start_time_seconds{WORKER}": steady(0),
    f"up{WORKER}": steady(1),
    'up{job="something-else"}': steady(0),
    f"runvitals_incidents_enabled{WORKER}": steady(1),
    f"runvitals_incidents_lag_seconds{WORKER}": steady(2),
    "runvitals_view_age_seconds": steady(1),
    "runvitals_group_lag_seconds": steady(5),
    "runvitals_notify_kafka_up": steady(1),
    'runvitals_ingest_requests_total{status="200"}': f"0+60x{LONG}",
}
ONE_UNREADY = {f"runvitals_worker_ready{WORKER}": steady(0)}
LATE_INCIDENTS = {f"runvitals_incidents_lag_seconds{WORKER}": steady(61)}
STUCK_SLACK = {
    'runvitals_notify_oldest_pending_seconds{receiver="slack"}': "0+60x60",
    'runvitals_notify_failing{receiver="slack"}': steady(1),
}

# The alert, what changes, a minute at which it is still quiet, and one at which it fires.
FAULTS = [
    ("ProcessDown", {f"up{WORKER}": steady(0)}, 4, 5),
    ("ProcessRestarting", {f"process_start_time_seconds{WORKER}": "0 60 120 180x9"}, 2, 3),
    ("NoWorkers", ONE_UNREADY | {f"runvitals_worker_ready{OTHER_WORKER}": "stale"}, 1, 9),
    ("PartitionsUnjudged", ONE_UNREADY, 4, 5),
    ("PartitionsUnjudged", {f"runvitals_worker_partitions{WORKER}": steady(0)}, 4, 5),
    ("VerdictsLate", {f"runvitals_worker_lag_seconds{WORKER}": steady(61)}, 4, 5),
    ("VerdictsLate", {"runvitals_group_lag_seconds": steady(61)}, 4, 5),
    ("EventsLost", {f"runvitals_worker_records_lost_total{WORKER}": steady(7)}, 31, 0),
    ("EventsLost", {f"runvitals_worker_records_lost_total{WORKER}": "0x40 7x9"}, 40, 41),
    ("RunNotJudged", {'runvitals_worker_rejects_total{kind="fold_failed"}': "0 0 1x9"}, 1, 2),
    ("InvalidEvents", {'runvitals_worker_rejects_total{kind="invalid"}': "0+1x60"}, 15, 16),
    ("IncidentsOff", {f"runvitals_incidents_enabled{WORKER}": steady(0)}, 4, 5),
    ("IncidentsLate", LATE_INCIDENTS, 4, 5),
    ("VerdictsLate", LATE_INCIDENTS | {"runvitals_group_lag_seconds": steady(61)}, 4, 5),
    ("NoServer", {"runvitals_view_age_seconds": "1 stale"}, 2, 3),
    ("ServerImpaired", {'runvitals_server_problems{code="broker_away"}': steady(1)}, 2, 3),
    ("PublisherAtFault", {'runvitals_server_problems{code="clock_behind"}': steady(1)}, 2, 3),
    ("PublisherAtFault", {'runvitals_server_problems{code="keys_mixed"}': steady(1)}, 2, 3),
    ("IngestRefusing", {'runvitals_ingest_requests_total{status="401"}': "0+1x60"}, 10, 11),
    ("IngestRefusing", {'runvitals_ingest_requests_total{status="503"}': "0+1x60"}, 10, 11),
    ("InvalidLines", {"runvitals_ingest_rejects_total": "0+1x60"}, 15, 16),
    ("NoNotifier", {"runvitals_notify_kafka_up": steady(0)}, 2, 3),
    ("NotificationsStuck", STUCK_SLACK, 5, 6),
    ("OutboxFailing", {"runvitals_notify_store_failing": steady(1)}, 0, 1),
    ("NotificationsDropped", {'runvitals_notify_dropped_total{receiver="slack"}': "0 0 1x9"}, 1, 2),
]


def test_promtool_accepts_the_rules():
    assert f"{len(rules())} rules found" in output_of("promtool", "check", "rules", "--lint-fatal", RULES)


def test_every_alert_is_tested_and_says_what_to_do():
    alerts = [rule for rule in rules() if "alert" in rule]
    assert {rule["alert"] for rule in alerts} == {
        f"Runvitals{name}" for name, *_ in [*FAULTS, ["AgentStoppedStartingRuns"]]
    }
    for rule in alerts:
        assert rule["annotations"].keys() == {"summary", "description"}


@pytest.mark.parametrize(
    ("alert", "changes", "quiet_at", "firing_at"), FAULTS, ids=[row[0] for row in FAULTS]
)
def test_a_fault_fires_its_alert_and_no_other(tmp_path, alert, changes, quiet_at, firing_at):
    assert_firing(tmp_path, RULES, HEALTHY | changes, {quiet_at: [], firing_at: [alert]})


def test_a_rolling_restart_and_one_bad_event_are_no_news(tmp_path):
    changes = {
        f"up{WORKER}": "1 0 1x60",
        f"runvitals_worker_ready{WORKER}": "1 stale 0 0 1x60",
        f"process_start_time_seconds{WORKER}": "0 stale 100x60",
        "runvitals_group_lag_seconds": "5 65 125 70 5x60",
        'runvitals_worker_rejects_total{kind="invalid"}': "0 1x60",
    }
    assert_firing(tmp_path, RULES, HEALTHY | changes, {minute: [] for minute in range(30)})

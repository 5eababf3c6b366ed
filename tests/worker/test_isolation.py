"""One run's trouble stays with that run, and does not come back at a restart."""

import os

from tests.support.broker_records import run_on
from tests.support.rigged_worker import RiggedWorker
from tests.support.topic_limits import set_record_limit

POISON = """
from runvitals.events import UserInput
from runvitals.tables.handlers import HANDLERS
HANDLERS[UserInput] = lambda *_: 1 / 0
"""


def swell(topics, run_id):
    """To about 200 KB of state that does not compress."""
    for _ in range(200):
        names = {name: os.urandom(128).hex() for name in ("operation_id", "request_hash", "idempotency_key")}
        topics.send(run_id, type="effect_intent", **names)


def test_a_run_that_fails_or_outgrows_its_record_is_closed_and_reported(kafka, topics, tmp_path):
    set_record_limit(kafka, kafka.changelog_topic, 131_072)
    poisoned, swollen = run_on(0), run_on(1)
    topics.repeat_step("neighbour", 3)
    topics.repeat_step(poisoned, 3)
    poison = topics.send(poisoned, type="user_input")
    swell(topics, swollen)

    with RiggedWorker(kafka, tmp_path, patch=POISON, session_s=2) as worker:
        failed, too_large = (topics.rejects.wait_for(run_id=run_id) for run_id in (poisoned, swollen))
        assert worker.metric("rejects_total", kind="fold_failed") == 1
        assert worker.metric("rejects_total", kind="state_too_large") == 1
    with RiggedWorker(kafka, tmp_path, patch=POISON):
        topics.repeat_step("neighbour", 1)
        topics.repeat_step(poisoned, 4)
        topics.repeat_step(swollen, 4)
        run_ids = ("neighbour", poisoned, swollen)
        loops = [topics.alerts.wait_for(run_id=run_id, to="stuck_loop") for run_id in run_ids]

    assert [verdict["evidence"]["step"] for verdict in loops] == [4, 4, 4]
    causes = [topics.alerts.wait_for(run_id=run_id, check="loop", to="expired") for run_id in run_ids[1:]]
    assert [last["evidence"]["run_closed"] for last in causes] == ["fold_failed", "state_too_large"]
    assert failed["offset"] == poison.offset() and "ZeroDivisionError" in failed["problem"]
    assert "raise max.message.bytes" in too_large["problem"]

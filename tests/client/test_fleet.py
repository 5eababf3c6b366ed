"""Eight processes publish through the client to real Kafka, a real worker judges, and a subscriber reads."""

import subprocess
import sys

import pytest

import runvitals
from runvitals.verdicts import needs_a_person
from tests.client import fleet_agent
from tests.support.broker_records import Records
from tests.support.doc_examples import run_python
from tests.support.processes import PATIENCE_S, clean_environment, eventually
from tests.support.workers import Worker

pytestmark = pytest.mark.slow

PROCESSES = [f"p{number}" for number in range(8)]


def test_a_subscriber_sees_exactly_the_planted_faults(kafka, tmp_path):
    scripts = {f"{name}-{n}": script for name in PROCESSES for n, script in enumerate(fleet_agent.SCRIPTS)}
    planted = [
        (run_id, fleet_agent.FAULTS[each]) for run_id, each in scripts.items() if each in fleet_agent.FAULTS
    ]
    environment = clean_environment(RUNVITALS_BROKER=kafka.broker, RUNVITALS_PREFIX=kafka.prefix)
    seen = []

    def unjudged():
        seen.extend(subscriber.poll())
        last_words = {"verified_complete", "false_complete", "failed", "bounded_stop", "waiting_unrouted"}
        return scripts.keys() - {change.run_id for change in seen if change.to in last_words}

    with Worker(kafka, tmp_path) as worker, runvitals.Subscriber(broker=kafka, incidents=False) as subscriber:
        agents = [
            subprocess.Popen(
                [sys.executable, fleet_agent.__file__, name],
                cwd=tmp_path,
                env=environment,
                stderr=subprocess.PIPE,
            )
            for name in PROCESSES
        ]
        endings = [(agent.communicate(timeout=PATIENCE_S)[1], agent.returncode) for agent in agents]
        assert endings == [(b"", 0)] * 8
        eventually(lambda: not unjudged(), worker.log)
        assert Records(kafka, kafka.rejects_topic).count() == 0

    assert (len(scripts), len(planted)) == (400, 56)
    assert sorted((each.run_id, each.to) for each in seen if needs_a_person(each.severity)) == sorted(planted)
    assert {"retrying", "waiting", "verified_applied"} <= {change.to for change in seen}


def test_a_script_that_first_connects_as_it_exits_reaches_a_broker_by_name(kafka, tmp_path):
    Records(kafka, kafka.secret_topic).create(partitions=1)
    events = Records(kafka).create()
    script = "import runvitals; runvitals.Client(exit_flush_s=60).attach('brief').user_input()"
    broker = kafka.broker.replace("127.0.0.1", "localhost")
    done = run_python(script, tmp_path, RUNVITALS_BROKER=broker, RUNVITALS_PREFIX=kafka.prefix)
    assert (events.count(), done.stderr) == (1, "")


def test_events_wait_for_their_topic_to_be_created(kafka, caplog):
    with runvitals.Client(broker=kafka) as client:
        client.run().stop()
        eventually(lambda: "has no topic" in caplog.text)
        Records(kafka, kafka.secret_topic).create(partitions=1)
        events = Records(kafka).create()
        assert client.flush(PATIENCE_S)
    assert events.count() == 2

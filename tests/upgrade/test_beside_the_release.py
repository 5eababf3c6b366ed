"""Release 1, installed from this project's history, beside the present code."""

import json
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest

from tests.support.broker_records import event_value
from tests.support.processes import PATIENCE_S, clean_environment, eventually
from tests.support.release import NoHistory, install_release
from tests.support.server import Server
from tests.support.workers import Worker, wait_until_shared
from tests.worker.topics import Topics

RELEASED_PROGRAM = """
import json, sys
from runvitals import Client, Subscriber
client = Client(sys.argv[1])
with client.run(run_id="released", expects_outcome=False) as run:
    for _ in range(5):
        run.call("search", {"query": "q"}).finish("nothing")
client.close()
for change in Subscriber(sys.argv[1], from_start=True):
    print(json.dumps([change.run_id, change.check, change.to]))
    if (change.run_id, change.to) == ("released", "finished"):
        break
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    try:
        return install_release(tmp_path_factory.mktemp("release"))
    except NoHistory as missing:
        pytest.skip(str(missing))


def test_its_client_and_subscriber_work_against_a_server_that_has_newer_records(release, tmp_path):
    now = time.time()
    with Server(tmp_path) as server:
        failure = {"type": "action", "ts": now, "tool": "api", "signature": "s", "error_class": "down"}
        server.send(*(failure | {"run_id": f"run-{number}"} for number in range(5)))
        server.send(
            {"type": "run_started", "run_id": "costly", "ts": now, "budget_tokens": 10},
            {"type": "model_call", "run_id": "costly", "ts": now, "input_tokens": 100},
        )

        def newer_checks():
            records = server.get("/v1/verdicts", after="start", checks="all", incidents="true")["verdicts"]
            return {"tool", "spend"} <= {record["check"] for record in records}

        eventually(newer_checks)
        program = [release / "python", "-c", RELEASED_PROGRAM, server.url]
        done = subprocess.run(
            program, env=clean_environment(), capture_output=True, text=True, timeout=PATIENCE_S
        )

    assert (done.returncode, done.stderr) == (0, "")
    assert ["released", "loop", "stuck_loop"] in map(json.loads, done.stdout.splitlines())


def test_a_rolling_upgrade_under_load_loses_no_run(release, kafka, tmp_path):
    steps, stopping = Counter(), threading.Event()

    def work():
        while not stopping.wait(0.05):
            for run_id in (f"run-{number}" for number in range(40)):
                steps[run_id] += 1
                evidence = f"{steps[run_id] // 8}"  # it loops and recovers, so verdicts flow throughout
                step = {"type": "action", "tool": "search", "signature": "s", "progress": evidence}
                topics.events.producer.produce(
                    kafka.events_topic, event_value(run_id, ts=time.time(), **step), run_id
                )

    def judge_for_a_while(workers):
        """An old worker that is given a new one's state exits 1, and the rest take over."""

        def judged():
            living = [worker for worker in workers if worker.running]
            shared = (
                all(worker.ready for worker in living) and sum(w.metric("partitions") for w in living) == 4
            )
            return shared and all(worker.metric("events_total") > 200 for worker in living)

        eventually(judged, lambda: "\n".join(worker.log() for worker in workers))

    with ExitStack() as stack:
        old = [
            stack.enter_context(Worker(kafka, tmp_path, launcher=[release / "runvitals"])) for _ in range(2)
        ]
        wait_until_shared(old)
        topics, new, load = Topics(kafka), [], threading.Thread(target=work)
        load.start()
        stack.callback(stopping.set)
        while old:
            judge_for_a_while(old + new)
            leaver = old.pop()
            assert leaver.stop() == 0 or "A newer release wrote it" in leaver.log(), leaver.log()
            new.append(stack.enter_context(Worker(kafka, tmp_path)))
        judge_for_a_while(new)
        stopping.set()
        load.join()
        for run_id in steps:
            topics.send(run_id, type="run_stopped", cause="natural")
        ends = {run_id: topics.alerts.wait_for(run_id=run_id, check="loop", to="ended") for run_id in steps}
        for number in range(5):
            topics.send(f"failing-{number}", type="action", tool="api", signature="s", error_class="down")
        topics.incidents.wait_for(to="outage")

    assert {run_id: end["evidence"]["step"] for run_id, end in ends.items()} == steps
    numbers = defaultdict(set)
    for verdict in topics.alerts.parsed():
        numbers[verdict["run_id"]].add(verdict["seq"])
    assert all(seen == set(range(1, len(seen) + 1)) for seen in numbers.values())
    assert topics.rejects.everything() == []

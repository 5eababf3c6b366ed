"""Importing, exiting and forking, each in a process of its own."""

import ast
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import runvitals
from tests.support.broker_records import Records
from tests.support.doc_examples import run_python
from tests.support.local_http import closed_port
from tests.support.processes import PATIENCE_S, clean_environment

pytestmark = pytest.mark.slow

ONE_RUN = """
import runvitals
runvitals.Client(exit_flush_s={exit_flush_s}).run("agent").stop()
"""


def test_the_queue_is_flushed_at_exit(ingest, tmp_path):
    done = run_python(ONE_RUN.format(exit_flush_s=60), tmp_path, RUNVITALS_URL=ingest.url)
    assert (ingest.types(), done.stderr) == (["run_started", "run_stopped"], "")


def test_a_server_that_never_answers_does_not_keep_the_process(ingest, tmp_path):
    ingest.gate.clear()
    done = run_python(ONE_RUN.format(exit_flush_s=0.2), tmp_path, timeout=18, RUNVITALS_URL=ingest.url)
    assert done.stderr == "runvitals: dropped 2 event(s): the destination is slow\n"


def test_an_absent_broker_costs_only_the_events(tmp_path):
    with closed_port() as address:
        done = run_python(ONE_RUN.format(exit_flush_s=0.5), tmp_path, RUNVITALS_BROKER=address)
    assert "dropped 2 event(s)" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_fork_neither_repeats_its_parents_events_nor_stops_its_run(ingest, tmp_path):
    script = """
import os, sys, runvitals
client = runvitals.Client(exit_flush_s=60)
with client.run(run_id="parent") as run:
    if os.fork() == 0:
        run.call("in_child", {}).finish(1)
        client.run(run_id="child").stop()
        sys.exit()
    run.call("in_parent", {}).finish(1)
    assert os.wait()[1] == 0
"""
    run_python(script, tmp_path, RUNVITALS_URL=ingest.url)
    counts = Counter(kind for kind in ingest.types("parent") if kind != "action_started")
    assert counts == {"run_started": 1, "action": 2, "run_stopped": 1}
    assert ingest.types("child") == ["run_started", "run_stopped"]
    assert len({event["id"] for event in ingest.events}) == len(ingest.events)
    assert len({event["call_id"] for event in ingest.events if event["type"] == "action"}) == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_multiprocessing_worker_flushes_as_it_ends(ingest, tmp_path, method):
    script = f"""
import multiprocessing, runvitals
client = runvitals.Client(exit_flush_s=60)

def work():
    client.attach("worker").user_input()

if __name__ == "__main__":
    client.attach("main").user_input()
    worker = multiprocessing.get_context({method!r}).Process(target=work)
    worker.start()
    worker.join()
"""
    run_python(script, tmp_path, RUNVITALS_URL=ingest.url)
    assert sorted(event["run_id"] for event in ingest.events) == ["main", "worker"]


def test_the_client_loads_nothing_heavy_and_starts_no_thread_until_it_is_used(ingest, tmp_path):
    script = """
import sys, threading, runvitals
runvitals.Client(), runvitals.tool
heavy = {"faust", "aiokafka", "aiohttp", "asyncio", "rich", "click", "sqlite3", "runvitals.tables"}
print(sorted(heavy & sys.modules.keys()), threading.active_count())
"""
    assert run_python(script, tmp_path, RUNVITALS_URL=ingest.url).stdout == "[] 1\n"


def test_type_checkers_see_the_names_that_are_exported():
    nodes = ast.walk(ast.parse(Path(runvitals.__file__).read_text()))
    typed = sorted(node.asname for node in nodes if isinstance(node, ast.alias) and node.asname)
    assert typed == runvitals.__all__
    assert all(getattr(runvitals, name) for name in typed)
    assert not hasattr(runvitals, "Sender")


IMPORTS_OF_THE_SENDER = """
import sys, threading, runvitals
client, imported = runvitals.Client(), []

class Onlooker:
    def find_spec(self, name, *_):
        if threading.current_thread() is not threading.main_thread():
            imported.append(name)

sys.meta_path.insert(0, Onlooker())
client.run("agent", max_steps="to be mended").stop()
print(client.flush(60), imported)
"""


def test_the_sender_imports_nothing_that_a_fork_could_leave_locked(ingest, kafka, tmp_path):
    for topic in (kafka.events_topic, kafka.secret_topic):
        Records(kafka, topic).create(partitions=1)
    over_kafka = {"RUNVITALS_BROKER": kafka.broker, "RUNVITALS_PREFIX": kafka.prefix}
    for destination in ({"RUNVITALS_URL": ingest.url}, over_kafka):
        assert run_python(IMPORTS_OF_THE_SENDER, tmp_path, **destination).stdout == "True []\n"


PAID_THEN_TERMINATED = """
import os, signal, sys, runvitals
{handler}
client = runvitals.Client(exit_flush_s=60)
with client.run(run_id="parent"), client.run(run_id="child"):
    runvitals.Effect(runvitals.ReceiptStore("db"), "pay", 9, runvitals.Provider()).perform(lambda effect: 1)
    {later_handler}
    signal.raise_signal(signal.SIGTERM)
    print("went on")
"""


def terminated(ingest, folder, handler="", later_handler=""):
    script = PAID_THEN_TERMINATED.format(handler=handler, later_handler=later_handler)
    environment = clean_environment(RUNVITALS_URL=ingest.url)
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, timeout=PATIENCE_S
    )
    stops = [(each["run_id"], each["cause"]) for each in ingest.events if each["type"] == "run_stopped"]
    return done.returncode, done.stdout, stops


def test_sigterm_stops_the_runs_delivers_the_receipts_and_takes_its_course(ingest, tmp_path):
    assert terminated(ingest, tmp_path) == (
        -signal.SIGTERM,
        b"",
        [("child", "aborted"), ("parent", "aborted")],
    )
    assert "effect_transport" in ingest.types("child")


@pytest.mark.parametrize(
    "own",
    [
        {"handler": "signal.signal(signal.SIGTERM, lambda *_: None)"},
        {"later_handler": "ours = signal.signal(signal.SIGTERM, lambda *given: ours(*given))"},
    ],
    ids=["set before", "passing it on"],
)
def test_a_programs_own_handler_stays_in_charge(ingest, tmp_path, own):
    assert terminated(ingest, tmp_path, **own) == (
        0,
        b"went on\n",
        [("child", "natural"), ("parent", "natural")],
    )


def test_prices_are_loaded_by_another_thread_and_a_fork_meanwhile_has_them_too(ingest, tmp_path):
    script = """
import os, sys, threading, runvitals
client, loading = runvitals.Client(exit_flush_s=60), threading.Event()

class Onlooker:
    def find_spec(self, name, *_):
        if name == "genai_prices":
            print(threading.current_thread().name, flush=True)
            loading.set()

sys.meta_path.insert(0, Onlooker())
client.run().model_call("gpt-4o", input_tokens=1000)
loading.wait()
if os.fork() == 0:
    client.run().model_call("gpt-4o", input_tokens=2000)
else:
    os.wait()
"""
    assert run_python(script, tmp_path, RUNVITALS_URL=ingest.url).stdout == "runvitals-sender\n"
    assert sorted(each["cost_usd"] for each in ingest.events if each["type"] == "model_call") == [
        0.0025,
        0.005,
    ]


def test_leaving_a_pool_loses_nothing_of_its_workers(ingest, tmp_path):
    script = """
import multiprocessing, runvitals
client = runvitals.Client(exit_flush_s=60)

def work(number):
    client.attach(str(number)).user_input()

with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, range(4))
"""
    run_python(script, tmp_path, RUNVITALS_URL=ingest.url)
    assert sorted(event["run_id"] for event in ingest.events) == list("0123")

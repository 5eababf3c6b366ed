"""This tree and another commit at once on one core, so that the machine's noise falls on both alike.

Both are installed in the same way, and are driven only by their commands and documented names.
"""

import itertools
import json
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from tests.bench import hook, serve, tool_output, workload
from tests.bench.figures import Figure, Meter, say
from tests.bench.other_commit import install
from tests.support.broker import free_ports
from tests.support.broker_hosts import CACHE
from tests.support.paths import ROOT
from tests.support.processes import clean_environment, eventually

ROUNDS = 5
EVENTS = 200_000
SERVED_RUNS = 10_000
SESSION_COPIES = 300

DIGESTING = """
import json, sys, time
from runvitals import Digester
outputs, digester = json.load(open(sys.argv[1])), Digester()
for output in outputs[:9]:  # so that patterns are compiled
    digester.step("read", {}, output)
began = time.process_time()
for number, output in enumerate(outputs * 5):
    digester.step("read", {"page": number}, output)
print(1e6 * (time.process_time() - began) / len(outputs * 5))
"""


def measure(new_stage, scale, commit, names):
    with (
        tempfile.TemporaryDirectory(prefix="beside-", dir=CACHE) as folder,
        new_stage() as ours,
        new_stage() as theirs,
    ):
        sides = install(None, Path(folder, "here")), install(commit, Path(folder, "there"))
        for name in names:
            trials = [
                partial(TRIALS[name](stage, scale), programs)
                for stage, programs in zip((ours, theirs), sides, strict=True)
            ]
            yield from _compare([_round(trials, in_turn=name == "hook") for _ in range(ROUNDS)], commit)


def _round(trials, in_turn):
    """A hook is timed by the clock, so it cannot share its core."""
    if in_turn:
        return [trial() for trial in trials]
    core = {min(os.sched_getaffinity(0))}
    with ThreadPoolExecutor(2, initializer=os.sched_setaffinity, initargs=(0, core)) as pool:
        return [each.result() for each in [pool.submit(trial) for trial in trials]]


def _compare(rounds, commit):
    for name in rounds[0][0]:
        here, there = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        ratios = sorted(ours[name] / theirs[name] for ours, theirs in rounds)
        say(f"{name}: {here:,.2f} against {there:,.2f}; by round, {ratios[0]:.2f} to {ratios[-1]:.2f} times")
        yield Figure(name, f"{here:,.1f}, or {statistics.median(ratios):.2f} times {commit}'s")


def _log(scale):
    count = round(EVENTS * scale)
    return count, itertools.islice(workload.mixed(count // 40, workload.past_clock(count)), count)


def _cpu_s(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=clean_environment()) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def _worker(stage, scale):
    stage.send(_log(scale)[1])

    def trial(programs):
        worker = stage.worker(launcher=[programs / "runvitals"]).start()
        try:
            worker.wait_until(lambda: worker.url)
            cost = Meter(worker.pid).cost(stage.wait_until_judged())
            worker.stop()
        finally:
            worker.kill()
        stage.forget_workers()
        return {"a worker, CPU µs an event": cost.microseconds_each}

    return trial


def _fold(stage, scale):
    path, (count, log) = stage.folder / "events.ndjson", _log(scale)
    path.write_bytes(b"".join(value + b"\n" for _, value in log))
    return lambda programs: {
        "replay of events, CPU µs an event": 1e6
        * _cpu_s(programs / "runvitals", "replay", "--json", path)
        / count
    }


def _sessions(stage, scale):
    """Copies of a Codex rollout, with real tool output in place of the mock's short answers."""
    (rollout,) = (ROOT / "tests/sources/recorded/codex/looping").iterdir()
    folder, outputs, calls = stage.folder / "sessions", itertools.cycle(tool_output.samples()), 0
    folder.mkdir()
    for copy in range(round(SESSION_COPIES * scale)):
        lines = [json.loads(line) for line in rollout.read_text().splitlines()]
        for line in lines:
            if line["type"] == "session_meta":
                line["payload"]["id"] += f"-{copy}"
            if line["payload"].get("type") == "function_call_output":
                line["payload"]["output"] += next(outputs)
                calls += 1
        (folder / f"rollout-{copy}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return lambda programs: {
        "replay of Codex sessions, calls a CPU-second": calls
        / _cpu_s(programs / "runvitals", "replay", "--json", folder)
    }


def _digests(stage, scale):
    path = stage.folder / "outputs.json"
    path.write_text(json.dumps(tool_output.samples()))
    return lambda programs: {
        "digesting 4 KB of tool output, CPU µs": float(
            subprocess.check_output([programs / "python", "-c", DIGESTING, path])
        )
    }


def _hook(stage, scale):
    def trial(programs):
        commands = {
            "bare": [programs / "python", "-c", ""],
            "hook": [programs / "runvitals", "hook", "claude-code", "--nudge", "--stop-after=3"],
        }
        with tempfile.TemporaryDirectory() as state:
            environment = clean_environment(XDG_STATE_HOME=state)
            rounds = [
                [hook.time_ms(command, hook.payload(number), environment) for command in commands.values()]
                for number in range(max(3, round(30 * scale)))
            ]
        bare_ms, hook_ms = map(statistics.median, zip(*rounds, strict=True))
        return {"a hook, ms": hook_ms, "a hook, in starts of bare Python": hook_ms / bare_ms}

    return trial


def _server(stage, scale):
    bodies = [serve.body_of(first) for first in range(0, round(SERVED_RUNS * scale), serve.RUNS_IN_A_REQUEST)]

    def search(pid, ask, questions):
        meter = Meter(pid)
        assert all(ask(f"/v1/runs?{question}")["total"] for question in questions)
        return meter.cost(len(questions)).microseconds_each / 1000

    def trial(programs):
        labelled = [f"q=run-{start}&label=team%3Dteam-{team}" for start in range(1, 50) for team in range(7)]
        with _serving(programs) as (pid, ask):
            meter = Meter(pid)
            ingest = meter.cost(sum(ask("/v1/events", body.encode())["accepted"] for body in bodies))
            ask("/v1/runs")
            again = search(pid, ask, ["q=run-4&label=team%3Dteam-3"] * 500)
            new = search(pid, ask, labelled)
            for_a_word = search(pid, ask, [f"q=run-{start}" for start in range(1, 200)])
        return {
            "the server's ingest, CPU µs an event": ingest.microseconds_each,
            "the server's search, asked again, CPU ms": again,
            "the server's search, each one new, CPU ms": new,
            "the server's search, for a word alone, CPU ms": for_a_word,
        }

    return trial


@contextmanager
def _serving(programs):
    (port,) = free_ports(1)
    connection = HTTPConnection("127.0.0.1", port)  # kept open, as by a browser or a client

    def ask(path, body=None):
        connection.request("POST" if body else "GET", path, body)
        return json.load(connection.getresponse())

    with tempfile.TemporaryDirectory() as data, tempfile.NamedTemporaryFile() as log:
        command = [programs / "runvitals", "serve", "--quiet", "--port", str(port), "--data", data]
        with subprocess.Popen(command, stdout=log, stderr=log, env=clean_environment()) as server:
            try:
                eventually(lambda: "is at" in Path(log.name).read_text(), Path(log.name).read_text)
                yield server.pid, ask
            finally:
                connection.close()
                server.kill()


TRIALS = {
    "worker": _worker,
    "fold": _fold,
    "server": _server,
    "hook": _hook,
    "digests": _digests,
    "sessions": _sessions,
}

"""`serve --broker` in the path: agents and traces go in through it, and notices come out."""

import itertools
import json
import threading
import time
from contextlib import contextmanager

import runvitals
from runvitals.kafka.clients import partition_of
from tests.support import spans
from tests.support.processes import eventually
from tests.support.receivers import Mock
from tests.support.server import Server
from tests.support.timeline import START


class Front:
    def __init__(self, server, hook):
        self.server, self._hook = server, hook
        self._numbers = itertools.count(1)
        self._traces = []

    def probe_every_partition(self):
        """Until `serve` has taken a new run on each, a worker has judged it, and `serve` shows that."""
        count, names = self.server.kafka.partitions, map("front-{}".format, self._numbers)
        run_ids = [next(name for name in names if partition_of(name, count) == n) for n in range(count)]
        events = [{"type": "run_started", "run_id": run_id, "ts": time.time()} for run_id in run_ids]
        self._post("/v1/events", events)
        for run_id in run_ids:
            self.server.wait_for_run(run_id, lambda run: run["verdicts"])

    def wait_until_current(self):
        def codes():
            return {problem["code"] for problem in self.server.get("/v1/status")["problems"]}

        eventually(lambda: not codes() & {"broker_away", "view_stale", "workers_unknown"}, codes)

    def send_looping_trace(self):
        """Again until it is taken, as an exporter does."""
        now, trace_id = time.time() - START, f"{next(self._numbers):032x}"
        agent = spans.agent(now - 0.5, now, attributes={"gen_ai.agent.name": "traced"})
        calls = [spans.tool(now - 0.4 + step / 20, agent, lasts=0.01) for step in range(5)]
        self._post("/v1/traces", spans.export(*(span | {"traceId": trace_id} for span in [*calls, agent])))
        self._traces.append(trace_id)

    def check(self, verdicts):
        """Its log has each verdict once, and each trace's loop was told once. Returns what it saw."""
        ids = sorted(verdict.id for verdict in verdicts)
        eventually(lambda: sorted(change["id"] for change in self.server.verdicts(incidents="false")) == ids)
        loops = [one for one in verdicts if one.agent == "traced" and one.to == "stuck_loop"]
        assert [one.trace_id for one in loops] == self._traces, "each trace has one loop"

        def told():
            notices = [each["change"] for each in self._hook.notices() if each["status"] == "firing"]
            return sorted(change["id"] for change in notices if change["to"] == "stuck_loop")

        eventually(lambda: told() == sorted(one.id for one in loops), told)
        return f"{len(ids):,} verdicts in its log; {len(loops)} looping traces, each told once"

    @contextmanager
    def healthy_agents(self, name):
        """Runs of the real client that make steady progress, and a job that starts on time."""
        done, client = threading.Event(), runvitals.Client(self.server.url, heartbeat_s=1)

        def work(run_id):
            with client.run("steady", run_id=run_id, task_class="steady"):
                while not done.wait(0.3):
                    _read(time.time())

        def start_jobs():
            while not done.wait(0.5):
                with client.run("front-job"):
                    pass

        run_ids = [f"{name}-{number}" for number in range(12)]
        threads = [threading.Thread(target=work, args=(run_id,)) for run_id in run_ids]
        threads.append(threading.Thread(target=start_jobs))
        for thread in threads:
            thread.start()
        try:
            yield run_ids
        finally:
            done.set()
            for thread in threads:
                thread.join()
            client.close(30)
        assert not client.dropped

    def _post(self, path, body):
        request = "POST", path, json.dumps(body), {"Content-Type": "application/json"}
        eventually(lambda: self.server.request(*request).status == 200, self.server.output)


@runvitals.tool
def _read(page):
    return f"the text of page {page}"


@contextmanager
def open_front(kafka, folder):
    with Mock() as hook:
        (folder / "routes.toml").write_text(f'{hook.as_webhook()}[[route]]\nto = "hook"\nagent = "traced"\n')
        with Server(folder, "--routes", folder / "routes.toml", kafka=kafka) as server:
            yield Front(server, hook)

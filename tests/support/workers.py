"""Real worker processes."""

import re
import signal
import subprocess
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.paths import ROOT
from tests.support.processes import COMMAND, clean_environment, eventually, kafka_variables


class Worker:
    """`runvitals worker`. Entering it starts it and waits until it is ready; leaving it kills it.

    `launcher` stands for `runvitals`, for a test that changes the worker before it starts.
    """

    def __init__(self, kafka, folder, *arguments, policy=None, session_s=6, launcher=COMMAND, env=None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._log = Path(folder, f"worker-{uuid.uuid4().hex[:8]}.log")
        self._command = [*launcher, "worker", "--port", "0", *arguments]
        self._command += ["--session-timeout", str(session_s), *(["--policy", str(policy)] if policy else [])]
        self._env = clean_environment(PYTHONPATH=str(ROOT), **kafka_variables(kafka), **(env or {}))
        self.process = None

    def __enter__(self):
        self.start()
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def url(self):
        found = re.search(r"health and metrics on (\S+)\n", self.log())
        return found and found[1]

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, cwd=self.folder
            )
        return self

    def wait_until(self, condition):
        """Fails at once, with the log, if the worker ends first."""

        def reached():
            if not (result := condition()) and not self.running:
                raise AssertionError(f"the worker ended with {self.process.poll()}:\n{self.log()}")
            return result

        return eventually(reached, self.log)

    def wait_until_ready(self):
        self.wait_until(lambda: self.ready)

    def wait_for_exit(self):
        """Returns the exit status."""
        eventually(lambda: not self.running, self.log)
        return self.process.returncode

    def run_until_it_fails(self):
        """Returns the log."""
        try:
            assert self.start().wait_for_exit() == 1, self.log()
        finally:
            self.kill()
        return self.log()

    def stop(self):
        """A clean shutdown. Returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.wait_for_exit()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return self._log.read_text(errors="replace")

    def get(self, path):
        """The status and the text; None and nothing while the worker does not answer."""
        if not (url := self.url):
            return None, ""
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url + path, timeout=10
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum of the samples with these labels. The prefix runvitals_worker_ may be left out."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name in (name, f"runvitals_worker_{name}") and labels.items() <= sample.labels.items()
        )


def wait_until_shared(workers):
    """Until every worker is ready, and they have split the partitions between them."""

    def is_shared():
        for worker in workers:
            assert worker.running, worker.log()
        if not all(worker.ready for worker in workers):
            return False
        return sum(worker.metric("partitions") for worker in workers) == workers[0].metric("topic_partitions")

    eventually(is_shared, lambda: "\n".join(worker.log() for worker in workers))


@contextmanager
def running_workers(kafka, folder, count=2, **options):
    with ExitStack() as stack:
        workers = [Worker(kafka, folder, **options) for _ in range(count)]
        for worker in workers:
            stack.callback(worker.start().kill)
        wait_until_shared(workers)
        yield workers

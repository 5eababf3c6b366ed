"""The workers under test, and the supervisor that restarts them."""

import signal

from tests.chaos.load import POLICIES
from tests.support.processes import eventually
from tests.support.rigged_worker import RiggedWorker

SESSION_S = 4


class Fleet:
    def __init__(self, kafka, folder, settings):
        self.workers = []
        self.policy = "first"
        self.in_hand = set()
        """The ids of the verdicts that workers had in hand when they died."""
        self.unplanned_exits = []
        self._kafka, self.folder, self._settings = kafka, folder, settings
        for name, text in POLICIES.items():
            (folder / f"{name}.toml").write_text(text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def add(self):
        policy = self.folder / f"{self.policy}.toml"
        options = {"policy": policy, "session_s": SESSION_S, "settings": self._settings}
        self.workers.append(RiggedWorker(self._kafka, self.folder, **options).start())
        return self.workers[-1]

    def resize(self, count):
        while len(self.workers) < count:
            self.add()
        self.settle()
        if len(self.workers) > count:
            self.stop(*self.workers[count:])
            self.settle()

    def stop(self, *workers):
        for worker in workers:
            worker.process.send_signal(signal.SIGTERM)
        for worker in workers:
            self.bury(worker, 0)

    def bury(self, worker, status):
        """Waits for it to end, as it must, with this status."""
        assert worker.wait_for_exit() == status, f"expected exit status {status}:\n{worker.log()}"
        self._remove(worker)

    def settle(self, workers=None):
        """Until these workers, or all, are judging every partition between them."""

        def is_settled():
            for worker in [worker for worker in self.workers if not worker.running]:
                self.unplanned_exits.append(worker.log())
                self._remove(worker)
                self.add()
            members = workers or self.workers
            if not all(worker.ready for worker in members):
                return False
            shares = [worker.metric("partitions") for worker in members]
            return all(shares) and sum(shares) == self._kafka.partitions

        eventually(is_settled, lambda: "\n".join(worker.log() for worker in self.workers))

    def metric(self, name, **labels):
        return sum(worker.metric(name, **labels) for worker in self.workers)

    def _remove(self, worker):
        self.in_hand |= worker.verdicts_in_hand()
        self.workers.remove(worker)

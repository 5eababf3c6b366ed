"""A real worker that can be killed or frozen at an exact step of its writes.

Run as a module, this is `runvitals` with the traps in place. RIG_SETTINGS changes constants of the worker.
"""

import importlib
import json
import os
import signal
import sys
from pathlib import Path

from tests.support.workers import Worker

STEPS = ("before verdicts", "after verdicts", "before state", "after state", "before commit", "after commit")
_WRITES = {"alerts": "verdicts", "changelog": "state"}


class RiggedWorker(Worker):
    """`settings` maps names such as "partition.MARKER_LIFE_S" to values. `patch` is code to run first."""

    def __init__(self, kafka, folder, *arguments, settings=None, patch="", **options):
        env = {"RIG_SETTINGS": json.dumps(settings or {}), "RIG_PATCH": patch}
        launcher = [sys.executable, "-m", "tests.support.rigged_worker"]
        super().__init__(kafka, folder, *arguments, launcher=launcher, env=env, **options)

    def arm(self, step, number):
        """It sends itself this signal when it next reaches the step. Waiting is up to the caller."""
        draft = self._file("draft")
        draft.write_text(json.dumps([step, int(number)]))
        draft.rename(self._file("trap"))

    def sprang(self, step):
        return f"trap sprang {step}\n" in self.log()

    def verdicts_in_hand(self):
        """The ids of the verdicts whose runs it had not yet saved when it ended."""
        record = self._file("in-hand")
        return set(record.read_text().split()) if record.exists() else set()

    def _file(self, kind):
        return Path(self.folder, f"{self.pid}.{kind}")


def _reach(step):
    trap = Path(f"{os.getpid()}.trap")
    if trap.exists() and (armed := json.loads(trap.read_text()))[0] == step:
        trap.unlink()
        print(f"trap sprang {step}", file=sys.stderr, flush=True)
        signal.raise_signal(armed[1])


def _rig():
    from runvitals.streams.worker.reader import GroupReader
    from runvitals.streams.worker.sender import Sender

    deliver, commit = Sender.deliver, GroupReader.commit
    in_hand = Path(f"{os.getpid()}.in-hand")

    async def rigged_deliver(sender, outbox):
        kinds = {to: _WRITES.get(to[0].rpartition(".")[2]) for to in outbox}
        write = next(filter(None, kinds.values()), None)
        if write == "verdicts":
            values = [value for to in outbox if kinds[to] for _, value, _ in outbox[to]]
            in_hand.write_text(" ".join(json.loads(value)["id"] for value in values))
        _reach(f"before {write}")
        receipts = await deliver(sender, outbox)
        if write == "state":
            in_hand.unlink(missing_ok=True)
        _reach(f"after {write}")
        return receipts

    async def rigged_commit(reader, resume_points):
        _reach("before commit")
        committed = await commit(reader, resume_points)
        _reach("after commit")
        return committed

    Sender.deliver, GroupReader.commit = rigged_deliver, rigged_commit
    for path, value in json.loads(os.environ["RIG_SETTINGS"]).items():
        module_name, name = path.split(".")
        module = importlib.import_module(f"runvitals.streams.worker.{module_name}")
        assert hasattr(module, name), path
        setattr(module, name, value)
    exec(os.environ["RIG_PATCH"], {})


if __name__ == "__main__":
    from runvitals.streams.cli.main import main

    _rig()
    main(prog_name="runvitals")

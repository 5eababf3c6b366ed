"""A real worker that can be killed or frozen at an exact step of its writes.

Run as a module, this is `runvitals` with the traps in place. RIG_SETTINGS changes constants of the worker.
"""

import asyncio
import importlib
import json
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

from aiokafka import AIOKafkaProducer

from tests.support.workers import Worker

STEPS = ("before verdicts", "after verdicts", "before state", "after state", "before commit", "after commit")
GROUP_STEPS = ("after signals", "before incidents", "after incidents", "after groups")
_WRITES = {
    "alerts": "verdicts",
    "changelog": "state",
    "signals": "signals",
    "incidents": "incidents",
    "groups": "groups",
}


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


@contextmanager
def holding_back(folder, topic, partition, what="reads"):
    """No rigged worker in this folder fetches the partition meanwhile, or gets a write to it through."""
    flag = Path(folder, f"hold-{what}-{topic}-{partition}")
    flag.touch()
    try:
        yield
    finally:
        flag.unlink()


def _reach(step):
    trap = Path(f"{os.getpid()}.trap")
    if trap.exists() and (armed := json.loads(trap.read_text()))[0] == step:
        trap.unlink()
        print(f"trap sprang {step}", file=sys.stderr, flush=True)
        signal.raise_signal(armed[1])


def _rig_writes():
    send_batch = AIOKafkaProducer.send_batch

    async def rigged_send_batch(producer, batch, topic, partition):
        flag = Path(f"hold-writes-{topic}-{partition}")

        async def when_let_through():
            while flag.exists():
                await asyncio.sleep(0.05)
            return await (await send_batch(producer, batch, topic, partition=partition))

        if flag.exists():
            return asyncio.create_task(when_let_through())
        return await send_batch(producer, batch, topic, partition=partition)

    AIOKafkaProducer.send_batch = rigged_send_batch


def _rig():
    from runvitals.streams.worker.reader import GroupReader
    from runvitals.streams.worker.sender import BatchSender

    deliver, commit, fetch = BatchSender.deliver, GroupReader.commit, GroupReader.fetch
    in_hand, has_hung = Path(f"{os.getpid()}.in-hand"), False

    async def rigged_deliver(sender, outbox):
        nonlocal has_hung
        kinds = {to: _WRITES.get(to[0].rpartition(".")[2]) for to in outbox}
        writes = set(kinds.values())
        if "verdicts" in writes:
            values = [value for to in outbox if kinds[to] == "verdicts" for _, value, _ in outbox[to]]
            with in_hand.open("a" if has_hung else "w") as ids:
                print(*(json.loads(value)["id"] for value in values), file=ids)
        for write in writes:
            _reach(f"before {write}")
        receipts = await deliver(sender, outbox)
        if sender.in_flight:
            has_hung = True
            return receipts
        if "state" in writes:
            in_hand.unlink(missing_ok=True)
            has_hung = False
        for write in writes:
            _reach(f"after {write}")
        return receipts

    async def rigged_commit(reader, resume_points):
        _reach("before commit")
        committed = await commit(reader, resume_points)
        _reach("after commit")
        return committed

    async def rigged_fetch(reader, wanted, timeout_s, patient):
        held = {path.name for path in Path().glob("hold-*")}
        return await fetch(
            reader,
            {at: n for at, n in wanted.items() if f"hold-reads-{at.topic}-{at.partition}" not in held},
            timeout_s,
            patient,
        )

    BatchSender.deliver, GroupReader.commit, GroupReader.fetch = rigged_deliver, rigged_commit, rigged_fetch
    for path, value in json.loads(os.environ["RIG_SETTINGS"]).items():
        module_name, name = path.split(".")
        module = importlib.import_module(f"runvitals.streams.worker.{module_name}")
        assert hasattr(module, name), path
        setattr(module, name, value)
    exec(os.environ["RIG_PATCH"], {})


if __name__ == "__main__":
    from runvitals.streams.cli.main import main

    _rig_writes()
    _rig()
    main(prog_name="runvitals")

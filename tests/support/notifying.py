"""Verdicts from the real fold, and the notifier with and without its clock and network."""

import asyncio
import time
from contextlib import asynccontextmanager, closing

from prometheus_client import CollectorRegistry

from runvitals.streams.notify.dispatch import Dispatcher
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes_file import parse_routes
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import Mute
from runvitals.tables.run_table import RunTable
from runvitals.wire import event_from_fields
from tests.support.processes import PATIENCE_S
from tests.support.timeline import START, Timeline

TO_HOOK = '[[route]]\nto = "hook"\n'


def slack_receivers(*names):
    return "".join(f'[receiver.{name}]\nkind = "slack"\nurl = "http://127.0.0.1/"\n' for name in names)


def looping(run_id, ts=None, **identity):
    """The events of a run that is stuck in a loop."""
    common = {"run_id": run_id, "ts": time.time() if ts is None else ts}
    call = {"type": "action", "tool": "search", "signature": "same", "result": "nothing"} | common
    return [{"type": "run_started"} | common | identity, *[call] * 5]


def progressing(run_id):
    return [{"type": "progress", "run_id": run_id, "ts": time.time(), "progress": "moved"}]


def failing(run_id):
    return [{"type": "run_stopped", "run_id": run_id, "ts": time.time(), "cause": "tool_error"}]


class Desk:
    """One run and the dispatcher, on virtual time."""

    def __init__(self, folder, routes=None, created_at=0):
        routes = routes or slack_receivers("hook") + TO_HOOK
        self.run = Timeline()
        self.outbox = Outbox(folder / "outbox.sqlite3", START + created_at)
        self.dispatcher = Dispatcher(parse_routes(routes), self.outbox, START + created_at)
        self._given = 0

    def loop(self):
        self.run.calls("aaaaa", result="nothing")

    def mute(self, until):
        self.dispatch()
        self.dispatcher.mute([Mute("run", START + until)], START + self.run.now)

    def dispatch(self, late_s=0):
        changes, self._given = self.run.changes[self._given :], len(self.run.changes)
        self.dispatcher.accept([Judged(change, late_s) for change in changes], {}, START + self.run.now)
        self.dispatcher.release_held(START + self.run.now)

    def told(self, receiver="hook"):
        """The status and the trouble of each notice since the last call."""
        self.dispatch()
        with self.outbox.transaction():
            message = self.outbox.next_message(receiver, 1000, START)
            if message is None:
                return []
            self.outbox.remove(receiver, message)
        return [(notice.status, notice.alert.to) for notice in message.notices]


class Live:
    """A running notifier, fed by a fold of its own."""

    def __init__(self, notifier, registry):
        self.notifier, self._registry, self._runs = notifier, registry, RunTable()

    async def send(self, events):
        changes = [
            change for each in events for change in self._runs.apply(event_from_fields(each), time.time())
        ]
        await self.notifier.accept([Judged(change, 0) for change in changes], {})

    def metric(self, name, receiver="hook"):
        return self._registry.get_sample_value(f"runvitals_notify_{name}", {"receiver": receiver})

    async def drained(self, receiver="hook"):
        await until(lambda: self.metric("pending", receiver) == 0)


@asynccontextmanager
async def notifying(folder, routes):
    registry = CollectorRegistry()
    with closing(Notifier(parse_routes(routes), folder / "outbox.sqlite3", registry)) as notifier:
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(notifier.run())
            yield Live(notifier, registry)
            running.cancel()


async def until(find):
    """The first true value that `find` returns, with the event loop running meanwhile."""
    async with asyncio.timeout(PATIENCE_S):
        while not (found := find()):
            await asyncio.sleep(0.01)
    return found

"""Verdicts from the real fold, and the notifier with and without its clock and network."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager, closing, contextmanager

from prometheus_client import CollectorRegistry

from runvitals.streams.log.lateness import Judged, run_late_s
from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify.dispatch import Dispatcher
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes_file import parse_routes
from runvitals.tables.checks import CHECKS
from runvitals.tables.engine import Engine
from runvitals.times import format_time
from runvitals.verdicts import verdict_from_fields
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


def incident(to="outage", at=None, check="tool", group="search", **fields):
    """A record of the incidents topic, as its readers get it."""
    record = {
        "id": uuid.uuid4().hex,
        "run_id": "first",
        "seq": 1,
        "at": format_time(time.time() if at is None else at),
        "check": check,
        "group": group,
        "to": to,
        "severity": CHECKS[check].rows.get(to, "ok") if check in CHECKS else "critical",
        "run_severity": "ok",
        "labels": {},
        "reason": f"{group} is {to}",
        "next_action": "Look.",
        "evidence": {"runs": 5, "tool": group, "error_class": "Timeout"},
        "policy": "default",
    }
    absent = dict.fromkeys(["subject", "from", "agent", "task_class", "parent_run_id", "trace_id"])
    return verdict_from_fields(absent | record | fields)


def failing_on_a_tool(run_id, **identity):
    """The events of a run that loops on a dead tool."""
    start, call, *_ = looping(run_id, **identity)
    return [start, *[call | {"result": None, "error_class": "Timeout"}] * 5]


class Desk:
    """One run and the dispatcher, on virtual time."""

    def __init__(self, folder, routes=None, created_at=0, policy=""):
        self._routes = parse_routes(routes or slack_receivers("hook") + TO_HOOK)
        self._path = folder / "outbox.sqlite3"
        self.run = Timeline(policy)
        self._given = 0
        self._start(START + created_at)

    def _start(self, now):
        self.outbox = Outbox(self._path, now)
        self.dispatcher = Dispatcher(self._routes, self.outbox, now)
        with self.outbox.db:
            self.dispatcher.expire_forgotten(now)

    def restart(self):
        self.dispatch()
        self.outbox.db.close()
        self._start(START + self.run.now)

    def at(self, seconds):
        """Let time pass, once the dispatcher has all that came before."""
        self.dispatch()
        self.run.at(seconds)
        return self

    def incident(self, to="outage", at=None, since=None, **fields):
        record = incident(to, START + (self.run.now if at is None else at), **fields)
        if since is not None:
            record.evidence["since"] = format_time(START + since)
        self.run.changes.append(record)
        self.dispatch()

    def fail(self, tool="search", times=5):
        for _ in range(times):
            self.run.action(tool=tool, signature="same", error_class="Timeout")

    def stand(self, until, **conditions):
        self.dispatch()
        self.put(Mute(until=START + until, since=START + self.run.now, **conditions))

    def loop(self):
        self.run.calls("aaaaa", result="nothing")

    def mute(self, until):
        self.dispatch()
        self.put(Mute(run_id="run", until=START + until, since=START + self.run.now))

    def put(self, mute):
        with self.outbox.db:
            self.dispatcher.mutes.add(mute)
            self.dispatcher.enforce([mute], START + self.run.now)

    def dispatch(self, late_s=None):
        if late_s is None:
            late_s = run_late_s(self.run.state) if self.run.now or self.run.changes else 0
        changes, self._given = self.run.changes[self._given :], len(self.run.changes)
        with self.outbox.db:
            self.dispatcher.accept([Judged(change, late_s) for change in changes], {}, START + self.run.now)
            self.dispatcher.release_held(START + self.run.now)

    def told(self, receiver="hook"):
        """The status and the trouble of each notice since the last call."""
        self.dispatch()
        with self.outbox.db:
            message = self.outbox.next_message(receiver, 1000, START)
            if message is None:
                return []
            self.outbox.remove(receiver, message)
        return [(notice.status, notice.trouble.to) for notice in message.notices]


class Live:
    """A running notifier, fed by a fold of its own."""

    def __init__(self, notifier, registry):
        self.notifier, self._registry, self._runs = notifier, registry, Engine(incidents=False)

    async def send(self, events):
        changes = [
            change for each in events for change in self._runs.feed(event_from_fields(each), time.time())
        ]
        await self.notifier.accept([Judged(change, 0) for change in changes], {})

    async def report(self, *incidents):
        await self.notifier.accept([Judged(each, 0) for each in incidents], {})

    @contextmanager
    def disk_full(self):
        """SQLite refuses every write meanwhile."""
        self.notifier._outbox.db.execute("PRAGMA query_only = 1")
        yield
        self.notifier._outbox.db.execute("PRAGMA query_only = 0")

    def metric(self, name, receiver="hook"):
        return self._registry.get_sample_value(f"runvitals_notify_{name}", {"receiver": receiver})

    def spared(self):
        return self._registry.get_sample_value("runvitals_notify_suppressed_total", {"reason": "incident"})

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

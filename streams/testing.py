"""A monitor in memory, for the tests of code that uses the client."""

import math
import threading
import time

from runvitals.client.channel import Channel
from runvitals.client.client import HEARTBEAT_S, Client
from runvitals.client.clock import Clock
from runvitals.client.delivery.encoding import encode_soundly
from runvitals.digests import Digester
from runvitals.events import Check, Event
from runvitals.tables.engine import Engine
from runvitals.tables.policy import DEFAULT_POLICY, Policy, parse_policy
from runvitals.verdicts import Incident, VerdictChange, needs_a_person
from runvitals.wire import decode_event

__all__ = ["Monitor"]


class Monitor:
    """Judges what `client` reports, at once and with the real fold. It needs no server, broker or thread.

    `policy` is a policy file's text. The clock is the real one, plus whatever `advance` has skipped.
    """

    def __init__(self, policy: str | Policy | None = None, *, digester: Digester | None = None) -> None:
        self.wire = bytearray()
        """Every byte that would have left the process."""
        self.events: list[Event] = []
        self.changes: list[VerdictChange] = []
        self.incidents: list[VerdictChange] = []
        """Groups are judged by the whole second, so an incident shows after the next `advance(1)`."""
        policy = parse_policy(policy) if isinstance(policy, str) else policy or DEFAULT_POLICY
        self._engine = Engine(policy)
        self._lock = threading.RLock()
        self._clock = _SkippingClock(self)
        self._next_pulse = self.now() + HEARTBEAT_S
        self._channel = Channel(lambda _: _Intake(self), self._clock, digester or Digester(), HEARTBEAT_S, 0)
        self.client: Client = _WiredClient(self._channel)

    def now(self) -> float:
        return self._clock.now()

    def advance(self, seconds: float, *, heartbeats: bool = True) -> None:
        """Let time pass, and fire the timers. Without `heartbeats` it is as if the process had died.

        As on a live monitor, a timer fires up to `tick_grace_s` late when no event follows it.
        """
        end = self.now() + seconds
        while heartbeats and self._next_pulse <= end:
            self._clock.skip_to(self._next_pulse)
            self._next_pulse = self.now() + HEARTBEAT_S if self._channel.pulse() else math.inf
        self._clock.skip_to(end)
        if not end < self._next_pulse < math.inf:
            self._next_pulse = end + HEARTBEAT_S
        with self._lock:
            for change in self._engine.advance(self.now()):
                (self.incidents if isinstance(change, Incident) else self.changes).append(change)

    def history(self, run_id: str, check: Check, subject: str | None = None) -> list[str]:
        """One check's verdicts so far. `subject` picks an operation or a target of `effect` or `cancel`."""
        return [
            change.to
            for change in self.changes
            if (change.run_id, change.check) == (run_id, check) and subject in (None, change.subject)
        ]

    def verdict(self, run_id: str, check: Check, subject: str | None = None) -> str | None:
        """The latest of `history`, or None if the check has not begun."""
        return next(reversed(self.history(run_id, check, subject)), None)

    def alarms(self, run_id: str | None = None) -> list[VerdictChange]:
        """Every change at warning or above, whether or not it has cleared since."""
        return [
            change
            for change in self.changes
            if needs_a_person(change.severity) and run_id in (None, change.run_id)
        ]

    def _take(self, event: Event) -> None:
        line = encode_soundly(event)
        with self._lock:
            self.wire += line + b"\n"
            self.events.append(decode_event(line))
            self.changes += self._engine.feed(self.events[-1], self.now())


class _SkippingClock(Clock):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._skipped_s = 0.0

    def now(self) -> float:
        return time.time() + self._skipped_s

    def skip_to(self, moment: float) -> None:
        self._skipped_s += max(0.0, moment - self.now())

    def sleep(self, seconds: float) -> None:
        self._monitor.advance(seconds)

    async def sleep_async(self, seconds: float) -> None:
        self._monitor.advance(seconds)
        await super().sleep_async(0)


class _Intake:
    dropped = 0

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def put(self, event: Event) -> None:
        self._monitor._take(event)

    def flush(self, timeout_s: float) -> bool:
        return True

    close = flush


class _WiredClient(Client):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

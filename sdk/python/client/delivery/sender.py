"""The background thread that empties the backlog. Only `flush` and `close` ever wait for it."""

import encodings.idna  # noqa: F401  (see Sender)
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from runvitals.client.channel import catch_sigterm
from runvitals.client.containment import contained, log
from runvitals.client.delivery.backlog import RECEIPTS, Backlog, Losses, Numbered
from runvitals.client.delivery.encoding import encode_soundly
from runvitals.client.delivery.transport import Line, Transport, insist
from runvitals.errors import RunvitalsError
from runvitals.events import Event, Heartbeat

LINGER_S = 0.05
IDLE_EXIT_S = 60.0


class Sender:
    """One batch is in flight at a time, and is sent again until it is stored, so order is kept.

    `pulse` is called every `pulse_s`, also between failed sends, and says whether any run is still open.
    The thread must import nothing unguarded: a child forked during an import waits on its lock for ever.
    """

    def __init__(
        self, transport: Transport, capacity: int, pulse: Callable[[], bool], pulse_s: float
    ) -> None:
        self._transport = transport
        self._pulse = pulse
        self._pulse_s = pulse_s
        self._id_prefix = os.urandom(6).hex()
        # A signal handler or a finalizer may emit in the middle of `put`: both of these are reentrant.
        self._lock = threading.RLock()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._delivered = threading.Condition(self._lock)
        self._losses = Losses()
        self._backlog = Backlog(capacity, self._losses)
        self._thread: threading.Thread | None = None
        self._in_flight: list[Numbered] = []
        self._settled_through = 0
        self._wanted_through = 0
        self._flush_asked = False
        self._closed = False
        self._next_pulse = 0.0

    @property
    def dropped(self) -> int:
        return self._losses.total

    def put(self, event: Event) -> None:
        with self._lock:
            if self._closed:
                if type(event) is not Heartbeat:
                    self._losses.add(1, "the client is closed")
                    self._losses.report()
                return
            was_empty = not self._backlog
            self._backlog.put(event)
            if type(event) in RECEIPTS:
                self._wanted_through = self._backlog.numbered
            elif not was_empty and self._thread:
                return
            self._wake()

    def flush(self, timeout_s: float) -> bool:
        with self._lock:
            last = self._wanted_through = self._backlog.numbered
            if self._settled_through < last and not self._closed:
                self._flush_asked = True
                self._wake()
                self._delivered.wait_for(lambda: self._settled_through >= last or self._closed, timeout_s)
            return self._settled_through >= last

    def close(self, timeout_s: float) -> bool:
        """Flush, and count as dropped what is left."""
        deadline = time.monotonic() + timeout_s
        flushed = self.flush(timeout_s)
        with self._lock:
            if not self._closed:
                self._closed = True
                self._losses.total += len(self._backlog) + len(self._in_flight)
                self._losses.report(final=True)
                self._wakeups.put(None)
                self._delivered.notify_all()
            thread = self._thread
        if thread and flushed:
            thread.join(max(0, deadline - time.monotonic()))
        return flushed

    def _wake(self) -> None:
        if self._thread:
            self._wakeups.put(None)
        else:
            catch_sigterm()  # The client may have been made in another thread, or before a fork.
            thread = threading.Thread(target=self._work, name="runvitals-sender", daemon=True)
            thread.start()
            self._thread = thread

    def _work(self) -> None:
        contained(self._deliver)()
        with self._lock:
            if self._thread is threading.current_thread():
                self._thread = None  # If it ended in a failure, the next event starts another.

    def _deliver(self) -> None:
        self._next_pulse = time.monotonic() + self._pulse_s
        while not self._closed:
            self._wait(IDLE_EXIT_S, lambda: bool(self._backlog))
            if self._backlog:
                self._wait(LINGER_S, lambda: self._wanted_through > self._settled_through)
                last = self._backlog.numbered
                while self._settled_through < last and not self._closed:
                    self._send_batch()
            elif self._retire():
                return
        self._transport.close()

    def _retire(self) -> bool:
        """A client that nobody uses keeps no thread or connection."""
        if self._pulse():
            return False
        self._transport.close()
        with self._lock:
            if not self._backlog:
                self._thread = None
            return self._thread is None

    def _send_batch(self) -> None:
        with self._lock:
            self._in_flight = self._backlog.take()
        lines = [line for entry in self._in_flight if (line := self._encoded(entry))]
        # Even a refused token may be put right, so no failure is a reason to give a batch up.
        refused = insist(lambda: self._send(lines), self._tell, retried=Exception, wait=self._back_off)
        with self._lock:
            if self._closed:
                return
            self._losses.add(
                refused, "the destination refused them as invalid or too large, or as not for an ingest token"
            )
            self._in_flight = []
            self._settled_through = self._backlog.first_waiting() - 1
            self._delivered.notify_all()
        self._keep_house()

    def _encoded(self, entry: Numbered) -> Line | None:
        number, event = entry
        event.id = f"{self._id_prefix}{number:x}"
        try:
            return Line(event.run_id, encode_soundly(event))
        except Exception:
            with self._lock:
                self._losses.cause = "they could not be encoded"
                self._backlog.lose(number, event)
            return None

    def _send(self, lines: list[Line]) -> int:
        try:
            return self._transport.send(lines) if lines and not self._closed else 0
        except Exception as error:
            self._losses.cause = str(error) if isinstance(error, RunvitalsError) else type(error).__name__
            self._transport.close()
            raise

    def _tell(self, failure: Exception | None) -> None:
        if failure:
            log.warning("runvitals: cannot send events, and will keep trying: %s", self._losses.cause)
        elif not self._closed:
            log.warning("runvitals: events are being sent again")

    def _back_off(self, seconds: float) -> bool:
        self._wait(seconds, lambda: self._flush_asked)
        was_asked, self._flush_asked = self._flush_asked, False
        return was_asked

    def _wait(self, seconds: float, ready: Callable[[], bool]) -> None:
        end = time.monotonic() + seconds
        while not self._closed and not ready() and (now := time.monotonic()) < end:
            with suppress(Empty):
                self._wakeups.get(timeout=max(0, min(end, self._next_pulse) - now))
            self._keep_house()

    def _keep_house(self) -> None:
        while not self._wakeups.empty():  # Each wait looks at the state itself, so old wakeups say nothing.
            self._wakeups.get()
        if time.monotonic() >= self._next_pulse:
            self._next_pulse = time.monotonic() + self._pulse_s
            self._pulse()
        self._losses.report()


class Unsent:
    """Stands in for the sender. A `cause` says that the settings are unusable, and events are dropped."""

    def __init__(self, cause: str | None = None) -> None:
        self._cause = cause
        self._losses = Losses()

    @property
    def dropped(self) -> int:
        return self._losses.total

    def put(self, event: Event) -> None:
        if self._cause:
            self._losses.add(1, self._cause)

    def flush(self, timeout_s: float) -> bool:
        return not self._losses.total

    def close(self, timeout_s: float) -> bool:
        self._losses.report(final=True)
        return self.flush(timeout_s)

"""Sends events that come from a blocking source, such as a file or a pipe, to a server or to Kafka."""

from collections.abc import Iterable
from queue import Queue
from threading import Thread

from runvitals.client.delivery.transport import Line, Transport, insist
from runvitals.errors import RunvitalsError
from runvitals.events import Event
from runvitals.streams.terminal import warn
from runvitals.wire import encode_event

MAX_BATCH = 1_000
"""A run remembers enough ids to know a batch of this size that is sent again."""


class Publisher:
    """Sends from a thread, so that an event from a quiet pipe leaves at once and waits for no batch."""

    def __init__(self, transport: Transport, outage: type[Exception], patience_s: float) -> None:
        """A batch that fails with `outage` is sent again, for `patience_s`."""
        self.sent = 0
        self._transport, self._outage, self._patience_s = transport, outage, patience_s
        self._waiting: Queue[Line | None] = Queue(MAX_BATCH)
        self._failure: Exception | None = None
        self._refused = 0
        self._is_away = False

    def publish(self, events: Iterable[Event]) -> None:
        """If the source fails or is interrupted, what it gave is still sent, unless there is an outage."""
        self._transport.send([])  # A wrong address or token shows before anything is read.
        self._transport.close()
        sender = Thread(target=self._send_until_the_end, daemon=True)
        sender.start()
        source_ended = False
        try:
            for event in events:
                if self._failure:
                    break
                self._waiting.put(Line(event.run_id, encode_event(event)))
            source_ended = True
        finally:
            if source_ended or not self._is_away:
                self._waiting.put(None)
                sender.join()
        if self._failure:
            raise RunvitalsError(f"{self._failure}; events known to be stored: the first {self.sent:,}")
        if self._refused:
            raise RunvitalsError(f"{self.sent:,} events were stored, and {self._refused:,} refused")

    def _send_until_the_end(self) -> None:
        while True:
            taken = [self._waiting.get()]
            taken += [self._waiting.get() for _ in range(min(self._waiting.qsize(), MAX_BATCH - 1))]
            if not self._failure and (batch := [line for line in taken if line]):
                try:
                    refused = self._send(batch)
                except Exception as error:
                    self._failure = error
                else:
                    self.sent += len(batch) - refused
                    self._refused += refused
            if taken[-1] is None:
                self._transport.close()
                return

    def _send(self, batch: list[Line]) -> int:
        def attempt() -> int:
            try:
                return self._transport.send(batch)
            except self._outage:
                self._transport.close()
                raise

        return insist(attempt, self._note_outage, retried=self._outage, patience_s=self._patience_s)

    def _note_outage(self, error: Exception | None) -> None:
        self._is_away = error is not None
        if error:
            warn(f"{error} Trying again.")

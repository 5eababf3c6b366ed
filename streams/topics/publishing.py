"""Sends events that come from a blocking source, such as a file or a pipe."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Full, Queue

from runvitals.events import Event
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable
from runvitals.kafka.producer import open_event_producer
from runvitals.streams.topics.creation import ensure_events_topic
from runvitals.wire import encode_event

MAX_BATCH = 5_000
_PAUSE_S = 0.02


class Publisher:
    """Sends from a thread, so that an event from a quiet pipe leaves at once and waits for no batch."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.sent = 0
        self._settings = settings
        self._waiting: Queue[tuple[str, bytes]] = Queue(MAX_BATCH)
        self._source_ended = False

    def publish(self, events: Iterable[Event]) -> None:
        """Creates the events topic if it is missing. If the source fails, what it gave is still sent."""
        asyncio.run(ensure_events_topic(self._settings))
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(asyncio.run, self._send_until_the_end())
            try:
                for event in events:
                    if not self._hand_over((event.run_id, encode_event(event)), sending):
                        break
            finally:
                self._source_ended = True
                sending.result()

    def _hand_over(self, record: tuple[str, bytes], sending: Future[None]) -> bool:
        """False once sending has failed."""
        while not sending.done():
            with suppress(Full):
                self._waiting.put(record, timeout=_PAUSE_S)
                return True
        return False

    async def _send_until_the_end(self) -> None:
        async with open_event_producer(self._settings) as producer:
            while not (self._source_ended and self._waiting.empty()):
                batch = [self._waiting.get() for _ in range(self._waiting.qsize())]
                if not batch:
                    await asyncio.sleep(_PAUSE_S)
                    continue
                try:
                    await producer.send_encoded(batch)
                except KafkaUnavailable as error:
                    stored = f"events stored: the first {self.sent:,}, and maybe up to {len(batch):,} more"
                    raise KafkaUnavailable(f"{error}; {stored}") from None
                self.sent += len(batch)

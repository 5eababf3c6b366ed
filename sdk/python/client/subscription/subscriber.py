"""Verdict changes as typed records, for blocking and asynchronous code alike."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Self

from runvitals.client.destination import Endpoint, choose_destination
from runvitals.client.subscription.feed import Feed
from runvitals.client.subscription.http import HttpFeed
from runvitals.client.subscription.worker import Worker
from runvitals.kafka import KafkaSettings
from runvitals.verdicts import VerdictChange

# Short, since closing has to wait for the poll in hand.
_POLL_S = 0.25


class Subscriber:
    """Yields each verdict change once, in order for each run. It finds its source as `Client` does.

    It begins after `cursor`, else at the oldest record with `from_start`, else at the moment it connects.
    Connecting raises `RunvitalsError` if the source is away; a later outage is waited out.
    With `incidents` it also yields each `Incident`, in order for each group.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        broker: str | KafkaSettings | None = None,
        from_start: bool = False,
        cursor: str | None = None,
        incidents: bool = False,
    ) -> None:
        self._source = choose_destination(url, token, broker)
        self._from_start, self._incidents = from_start, incidents
        self._cursor = self._cursor_after_batch = cursor and cursor.strip()
        self._batch: deque[VerdictChange] = deque()
        self._feed: Feed | None = None
        self._closed = False
        # The feed lives in one thread, so it neither blocks a caller's event loop nor minds one.
        self._thread = Worker()

    @property
    def cursor(self) -> str | None:
        """Save it after handling a change. A subscriber given it misses nothing, and may repeat a batch."""
        return self._cursor if self._batch else self._cursor_after_batch

    def poll(self, timeout_s: float = 1) -> list[VerdictChange]:
        """The next changes as soon as there are any, or none after `timeout_s`."""
        give_up_at = time.monotonic() + timeout_s
        while not self._batch and not self._closed:
            wait_s = min(_POLL_S, max(0, give_up_at - time.monotonic()))
            self._thread.submit(partial(self._fetch, wait_s)).result()
            if time.monotonic() >= give_up_at:
                break
        return [self._batch.popleft() for _ in range(len(self._batch))]

    def close(self) -> None:
        """It also ends an iteration in another thread or task."""
        if not self._closed:
            self._closed = True
            self._thread.submit(self._disconnect).result()

    def __iter__(self) -> Iterator[VerdictChange]:
        while not self._closed:
            if self._batch:
                yield self._batch.popleft()
            else:
                self._thread.submit(self._fetch).result()

    async def __aiter__(self) -> AsyncIterator[VerdictChange]:
        while not self._closed:
            if self._batch:
                yield self._batch.popleft()
            else:
                await asyncio.wrap_future(self._thread.submit(self._fetch))

    def __enter__(self) -> Self:
        self._thread.submit(self._connect).result()
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *ending: object) -> None:
        await asyncio.to_thread(self.close)

    def _connect(self) -> Feed:
        if self._feed is None:
            if isinstance(self._source, Endpoint):
                self._feed = HttpFeed(self._source, self._from_start, self._cursor, self._incidents)
            else:
                from runvitals.client.subscription.kafka import KafkaFeed  # needs the `kafka` extra

                self._feed = KafkaFeed(self._source, self._from_start, self._cursor, self._incidents)
            self._cursor_after_batch = self._feed.cursor
        return self._feed

    def _fetch(self, timeout_s: float = _POLL_S) -> None:
        """It keeps what it finds, so a caller that was cancelled meanwhile loses nothing."""
        if not self._batch and not self._closed:
            feed = self._connect()
            self._cursor = self._cursor_after_batch
            self._batch += feed.poll(timeout_s)
            self._cursor_after_batch = feed.cursor

    def _disconnect(self) -> None:
        if self._feed:
            self._feed.close()

"""Verdict changes as typed records, for blocking and asynchronous code alike."""

import asyncio
import threading
import time
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Protocol, Self

from runvitals.client.containment import log
from runvitals.client.delivery.http import Endpoint, HttpTransport, choose_destination
from runvitals.client.delivery.transport import ServerAway
from runvitals.kafka import KafkaSettings
from runvitals.verdicts import Incident, VerdictChange

# Short, since closing has to wait for the poll in hand.
_POLL_S = 0.25
POLL_INTERVAL_S = 0.2

_Jobs = SimpleQueue[tuple[Future[None], Callable[[], object]] | None]


class Feed(Protocol):
    """Making one connects it. It is used by one thread only."""

    @property
    def cursor(self) -> str:
        """From where a later feed would go on."""

    def poll(self, timeout_s: float) -> list[VerdictChange]:
        """Returns nothing while the source is away."""

    def close(self) -> None: ...


class HttpFeed:
    """From `runvitals serve`, which has dropped the repeats already."""

    def __init__(self, endpoint: Endpoint, from_start: bool, cursor: str | None, incidents: bool) -> None:
        self._server = HttpTransport(endpoint)
        self._away = False
        self._incidents = incidents
        start = cursor or ("start" if from_start else "now")
        first = self._server.verdicts_after(start)  # It proves the address, the token and the cursor.
        self.cursor = first.next if start == "now" else start

    def poll(self, timeout_s: float) -> list[VerdictChange]:
        try:
            page = self._server.verdicts_after(self.cursor)
        except ServerAway as error:
            if not self._away:
                log.warning("runvitals: cannot read verdicts, and will keep trying: %s", error)
            self._away = True
        else:
            self._away, self.cursor = False, page.next
            if page.verdicts:
                return [each for each in page.changes() if self._incidents or not isinstance(each, Incident)]
        time.sleep(min(timeout_s, POLL_INTERVAL_S))
        return []

    def close(self) -> None:
        self._server.close()


class Subscriber:
    """Yields each verdict change once, in order for each run. It finds its source as `Client` does.

    It begins after `cursor`, else at the oldest record with `from_start`, else at the moment it connects.
    Connecting raises `RunvitalsError` if the source is away; a later outage is waited out.
    Each `Incident` is among them, in order for each group, unless `incidents` is false.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        broker: str | KafkaSettings | None = None,
        from_start: bool = False,
        cursor: str | None = None,
        incidents: bool = True,
    ) -> None:
        self._source = choose_destination(url, token, broker)
        self._from_start, self._incidents = from_start, incidents
        self._cursor = self._cursor_after_batch = cursor and cursor.strip()
        self._batch: deque[VerdictChange] = deque()
        self._feed: Feed | None = None
        self._closed = False
        # The feed lives in one thread, so it neither blocks a caller's event loop nor minds one.
        self._thread = _FeedThread()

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


class _FeedThread:
    """Unlike an executor it takes work while the interpreter exits, and the exit does not wait for it."""

    def __init__(self) -> None:
        self._jobs = _Jobs()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def submit(self, work: Callable[[], object]) -> Future[None]:
        with self._starting:
            if self._thread is None:
                thread = threading.Thread(
                    target=_serve, args=[self._jobs], name="runvitals-subscriber", daemon=True
                )
                thread.start()
                self._thread = thread
        done: Future[None] = Future()
        self._jobs.put((done, work))
        return done


def _serve(jobs: _Jobs) -> None:
    while _do(jobs.get()):  # No job is kept between two, so that its subscriber can be collected.
        pass


def _do(job: tuple[Future[None], Callable[[], object]] | None) -> bool:
    if job and job[0].set_running_or_notify_cancel():
        done, work = job
        try:
            work()
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(None)
    return job is not None

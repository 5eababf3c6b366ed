"""Works through one receiver's queue. Each receiver has its own, so a dead one holds up no other."""

import asyncio
import contextlib
import os
import random
import time
from collections import Counter
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import responses

import aiohttp
from msgspec import Struct

from runvitals.streams.notify import log
from runvitals.streams.notify.notices import Message
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes import Routes

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 60
LONGEST_RETRY_AFTER_S = 3600
GIVE_UP_S = 3 * 86_400
GATHER_S = 0.5  # the first notice of a storm waits this long for the rest
# These answers may be about the one message, so after a few of them the others get their turn.
REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
MAX_REFUSALS = 3
SET_ASIDE_S = 900
IDLE_S = 30
_HEADERS = {"Content-Type": "application/json", "User-Agent": "runvitals"}


class NotDelivered(Exception):
    """Its message is safe to log: it has no address, and nothing that the receiver wrote."""

    def __init__(self, problem: str, status: int | None = None, retry_after_s: float = 0) -> None:
        super().__init__(problem)
        self.status = status
        self.retry_after_s = retry_after_s


class PartlyDelivered(NotDelivered):
    """Some of the receiver's targets have the message, so it is not sent again."""


class ReceiverStatus(Struct):
    name: str
    kind: str
    pending: int
    failing_since: float | None
    last_error: str | None


class ReceiverDelivery:
    def __init__(self, name: str, routes: Routes, outbox: Outbox) -> None:
        self.name = name
        self.receiver = routes.receiver[name]
        self.outcomes = Counter[str]()
        self.failing_since: float | None = None
        self.last_error: str | None = None
        self.work = asyncio.Event()
        self._routes = routes
        self._outbox = outbox
        self._limit = self.receiver.max_notices
        self._group_s: float = getattr(self.receiver, "group_s", 0)
        self._failures = 0
        self._refusals = 0

    def status(self) -> ReceiverStatus:
        pending, _ = self._outbox.backlog(self.name)
        return ReceiverStatus(self.name, self.receiver.kind, pending, self.failing_since, self.last_error)

    async def run(self) -> None:
        while True:
            try:
                await self._take_turn()
            except NotDelivered as failure:
                await self._back_off(failure)

    async def _take_turn(self) -> None:
        self.work.clear()
        message = await self._outbox.write(
            self._outbox.next_message, self.name, self._limit, time.time(), self.receiver.max_bytes
        )
        if message is None:
            await self._await_work()
            return
        try:
            await self._send(message)
        except PartlyDelivered as failure:
            self._note(failure)
            log.error("%s: %s", self.name, failure)
        except NotDelivered as failure:
            if self._shrinks(failure, len(message.notices)):
                await self._outbox.write(self._outbox.unpack, self.name, message)
                return
            if failure.status in REFUSALS:
                await self._refused(message, failure)
            raise
        # Sends, then records: a crash between the two repeats the message, under the same id.
        self._refusals = 0
        self.outcomes["delivered"] += len(message.notices)
        await self._outbox.write(self._outbox.remove, self.name, message)
        log.info("%s: delivered %d", self.name, len(message.notices))
        if not message.is_full:
            await asyncio.sleep(self._group_s)

    async def _await_work(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(IDLE_S):
                await self.work.wait()
            await asyncio.sleep(min(GATHER_S, self._group_s))

    async def _send(self, message: Message) -> None:
        await self.receiver.send(self._routes, message)
        self._failures, self.failing_since, self.last_error = 0, None, None

    def _shrinks(self, failure: NotDelivered, count: int) -> bool:
        """Whether it was too large, and half as many notices are worth a try."""
        if failure.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return False
        # One notice that is too large by itself says nothing of how many fit.
        self._limit = count // 2 or self.receiver.max_notices
        return count > 1

    async def _refused(self, message: Message, failure: NotDelivered) -> None:
        self._refusals += 1
        if self._refusals >= MAX_REFUSALS:
            self._refusals = 0
            await self._outbox.write(self._outbox.set_aside, self.name, message, time.time() + SET_ASIDE_S)

    def _note(self, failure: NotDelivered) -> None:
        self.outcomes["failures"] += 1
        self.failing_since, self.last_error = self.failing_since or time.time(), str(failure)

    async def _back_off(self, failure: NotDelivered) -> None:
        self._note(failure)
        if failure.status == HTTPStatus.GONE:
            log.error("%s: %s, so nothing more is sent to it until a restart", self.name, failure)
            while True:
                await self._drop_overdue()
                await asyncio.sleep(LONGEST_RETRY_S)
        delay_s = min(FIRST_RETRY_S * 2 ** min(self._failures, 16), LONGEST_RETRY_S) * random.uniform(0.8, 1)
        delay_s = max(delay_s, min(failure.retry_after_s, LONGEST_RETRY_AFTER_S))
        self._failures += 1
        log.warning("%s: %s; trying again in %.1f s", self.name, failure, delay_s)
        # Our own downtime is no reason to give up: the receiver gets some minutes of tries first.
        if self._failures > 10 or failure.status in REFUSALS:
            await self._drop_overdue()
        await asyncio.sleep(delay_s)

    async def _drop_overdue(self) -> None:
        if dropped := await self._outbox.write(self._outbox.drop_older, self.name, time.time() - GIVE_UP_S):
            self.outcomes["dropped"] += dropped
            log.error("%s: gave up on %d notices that it would not take for 3 days", self.name, dropped)


async def post(url: str, body: bytes, headers: dict[str, str], timeout_s: float) -> None:
    timeout = aiohttp.ClientTimeout(total=timeout_s)
    try:
        async with (
            aiohttp.ClientSession(headers=_HEADERS, timeout=timeout, trust_env=True) as session,
            session.post(url, data=body, headers=headers, allow_redirects=False) as answer,
        ):
            status, retry_after = answer.status, answer.headers.get("Retry-After", "")
    except TimeoutError:
        raise NotDelivered(f"no answer in {timeout.total:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NotDelivered(_cause(error)) from None
    if not 200 <= status < 300:
        problem = f"answered {status} {responses.get(status, '')}".strip()
        raise NotDelivered(problem, status, _seconds(retry_after))


def _cause(error: Exception) -> str:
    """Not `str(error)`, which can hold the URL."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its TLS certificate is not trusted"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"the request failed ({type(error).__name__})"


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0

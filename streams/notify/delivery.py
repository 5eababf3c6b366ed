"""Works through one receiver's queue. Each receiver has its own, so a dead one holds up no other."""

import asyncio
import contextlib
import math
import random
import time
from collections import Counter
from http import HTTPStatus

import aiohttp

from runvitals.streams.notify import log
from runvitals.streams.notify.notices import Message
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes import Routes
from runvitals.streams.notify.sending import NotDelivered, new_session, send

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


class ReceiverDelivery:
    def __init__(
        self,
        name: str,
        routes: Routes,
        outbox: Outbox,
        max_notices: int,
        group_s: float = 0,
        max_bytes: float = math.inf,
    ) -> None:
        self.name = name
        self.receiver = routes.receiver[name]
        self.outcomes = Counter[str]()
        self.failing_since: float | None = None
        self.last_error: str | None = None
        self.work = asyncio.Event()
        self._routes = routes
        self._outbox = outbox
        self._limit = self._max_notices = max_notices
        self._group_s = group_s
        self._max_bytes = max_bytes
        self._failures = 0
        self._refusals = 0

    async def run(self) -> None:
        async with new_session() as session:
            while True:
                try:
                    await self._take_turn(session)
                except NotDelivered as failure:
                    await self._back_off(failure)

    async def _take_turn(self, session: aiohttp.ClientSession) -> None:
        self.work.clear()
        message = await self._outbox.write(
            self._outbox.next_message, self.name, self._limit, time.time(), self._max_bytes
        )
        if message is None:
            await self._await_work()
            return
        try:
            await self._send(session, message)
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

    async def _send(self, session: aiohttp.ClientSession, message: Message) -> None:
        await send(session, self._routes, self.name, message)
        self._failures, self.failing_since, self.last_error = 0, None, None

    def _shrinks(self, failure: NotDelivered, count: int) -> bool:
        """Whether it was too large, and half as many notices are worth a try."""
        if failure.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return False
        # One notice that is too large by itself says nothing of how many fit.
        self._limit = count // 2 or self._max_notices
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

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
from runvitals.streams.notify.notices import Message, Notice
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.receivers import alertmanager, slack, webhook
from runvitals.streams.notify.routes import Alertmanager, Routes, Slack, Webhook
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

_MAX_NOTICES = {
    Alertmanager: alertmanager.MAX_NOTICES,
    Slack: slack.MAX_NOTICES,
    Webhook: webhook.MAX_NOTICES,
}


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
        self._limit = _MAX_NOTICES[type(self.receiver)]
        self._failures = 0
        self._refusals = 0
        self._resend_at = 0 if isinstance(self.receiver, Alertmanager) else math.inf

    async def run(self) -> None:
        async with new_session() as session:
            while True:
                try:
                    await self._take_turn(session)
                except NotDelivered as failure:
                    await self._back_off(failure)

    async def _take_turn(self, session: aiohttp.ClientSession) -> None:
        self.work.clear()
        with self._outbox.transaction():
            message = self._outbox.next_message(self.name, self._limit, time.time())
        if message:
            await self._deliver(session, message)
        if isinstance(self.receiver, Alertmanager) and time.monotonic() >= self._resend_at:
            await self._resend(session)
            self._resend_at = time.monotonic() + self.receiver.resend_s
        if message is None:
            await self._await_work()
        elif not isinstance(self.receiver, Alertmanager) and len(message.notices) < self._limit:
            await asyncio.sleep(self.receiver.group_s)

    async def _await_work(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(IDLE_S, self._resend_at - time.monotonic())):
                await self.work.wait()
            if not isinstance(self.receiver, Alertmanager):
                await asyncio.sleep(min(GATHER_S, self.receiver.group_s))

    async def _deliver(self, session: aiohttp.ClientSession, message: Message) -> None:
        """Sends, then records: a crash between the two repeats the message, under the same id."""
        try:
            await self._send(session, message)
        except NotDelivered as failure:
            self._refusals += failure.status in REFUSALS
            if self._refusals >= MAX_REFUSALS:
                self._refusals = 0
                with self._outbox.transaction():
                    self._outbox.set_aside(self.name, message, time.time() + SET_ASIDE_S)
            raise
        self._refusals = 0
        self.outcomes["delivered"] += len(message.notices)
        with self._outbox.transaction():
            self._outbox.remove(self.name, message)
        log.info("%s: delivered %d", self.name, len(message.notices))

    async def _resend(self, session: aiohttp.ClientSession) -> None:
        """Alertmanager keeps alerts only in memory, and resolves those that it stops hearing of."""
        after = 0
        while page := self._outbox.firing(self.name, after, self._limit):
            await self._send(session, Message("", [Notice("firing", change) for change in page.values()]))
            after = max(page)

    async def _send(self, session: aiohttp.ClientSession, message: Message) -> None:
        await send(session, self._routes, self.name, message)
        self._failures, self.failing_since, self.last_error = 0, None, None

    async def _back_off(self, failure: NotDelivered) -> None:
        self.outcomes["failures"] += 1
        self.failing_since, self.last_error = self.failing_since or time.time(), str(failure)
        if failure.status == HTTPStatus.GONE:
            log.error("%s: %s, so nothing more is sent to it until a restart", self.name, failure)
            while True:
                self._drop_overdue()
                await asyncio.sleep(LONGEST_RETRY_S)
        delay_s = min(FIRST_RETRY_S * 2 ** min(self._failures, 16), LONGEST_RETRY_S) * random.uniform(0.8, 1)
        delay_s = max(delay_s, min(failure.retry_after_s, LONGEST_RETRY_AFTER_S))
        self._failures += 1
        log.warning("%s: %s; trying again in %.1f s", self.name, failure, delay_s)
        # Our own downtime is no reason to give up: the receiver gets some minutes of tries first.
        if self._failures > 10 or failure.status in REFUSALS:
            self._drop_overdue()
        await asyncio.sleep(delay_s)

    def _drop_overdue(self) -> None:
        with self._outbox.transaction():
            dropped = self._outbox.drop_older(self.name, time.time() - GIVE_UP_S)
        if dropped:
            self.outcomes["dropped"] += dropped
            log.error("%s: gave up on %d notices that it would not take for 3 days", self.name, dropped)

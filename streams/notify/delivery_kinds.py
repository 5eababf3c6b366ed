"""What Alertmanager and PagerDuty ask of a sender, beyond working through a queue."""

import asyncio
import time
from collections import deque
from http import HTTPStatus

import aiohttp

from runvitals.streams.notify import log
from runvitals.streams.notify.delivery import ReceiverDelivery
from runvitals.streams.notify.notices import Message, Notice
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.receivers import alertmanager, webhook, wording
from runvitals.streams.notify.routes import Alertmanager, PagerDuty, Routes, Webhook
from runvitals.streams.notify.sending import NotDelivered, new_session

PAGERDUTY_EVENTS = 110  # it takes "about 120" a minute for each key
PAGERDUTY_WINDOW_S = 60
RENEWAL_RETRY_S = 5


def delivery_for(name: str, routes: Routes, outbox: Outbox) -> ReceiverDelivery:
    match receiver := routes.receiver[name]:
        case Alertmanager():
            return AlertmanagerDelivery(name, routes, outbox, receiver)
        case PagerDuty():
            return PagerDutyDelivery(name, routes, outbox)
        case Webhook():
            return ReceiverDelivery(
                name, routes, outbox, webhook.MAX_NOTICES, receiver.group_s, webhook.MAX_BYTES
            )
        case _:
            return ReceiverDelivery(name, routes, outbox, wording.MAX_NOTICES, receiver.group_s)


class AlertmanagerDelivery(ReceiverDelivery):
    """Alertmanager keeps alerts only in memory, and resolves those that it stops hearing of."""

    def __init__(self, name: str, routes: Routes, outbox: Outbox, settings: Alertmanager) -> None:
        super().__init__(name, routes, outbox, alertmanager.MAX_NOTICES)
        self._settings = settings
        # It ignores an end that its own clock has not reached, so recent ends are sent again too.
        self._ended: dict[alertmanager.Identity, Notice] = {}
        self._in_order = asyncio.Lock()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_renewing())
            await super().run()

    async def _send(self, session: aiohttp.ClientSession, message: Message) -> None:
        async with self._in_order:
            await super()._send(session, message)
            for notice in message.notices:
                if closed := notice.closes:
                    status = "changed" if notice.opens else notice.status
                    ending = Notice(status, notice.change, closed, notice.queued_at)
                    self._ended[alertmanager.identity(closed)] = ending
                if notice.opens:
                    self._ended.pop(alertmanager.identity(notice.change), None)

    async def _keep_renewing(self) -> None:
        """It writes nothing, so alerts outlast a full disk."""
        async with new_session() as session:
            while True:
                wait_s = self._settings.resend_s
                try:
                    async with self._in_order:
                        await self._renew(session)
                except NotDelivered as failure:
                    self._note(failure)
                    if failure.status == HTTPStatus.GONE:
                        return
                    if self._shrinks(failure, self._limit):
                        continue
                    log.warning("%s: %s, so its alerts were not renewed", self.name, failure)
                    wait_s = min(wait_s, RENEWAL_RETRY_S)
                await asyncio.sleep(wait_s)

    async def _renew(self, session: aiohttp.ClientSession) -> None:
        recent = time.time() - self._settings.hold_s
        self._ended = {alert: notice for alert, notice in self._ended.items() if notice.queued_at > recent}
        after = 0
        while page := self._outbox.firing(self.name, after, self._limit):
            for change in page.values():
                self._ended.pop(alertmanager.identity(change), None)
            await super()._send(session, Message("", [Notice("firing", change) for change in page.values()]))
            after = max(page)
        ended = list(self._ended.values())
        for start in range(0, len(ended), self._limit):
            await super()._send(session, Message("", ended[start : start + self._limit]))


class PagerDutyDelivery(ReceiverDelivery):
    def __init__(self, name: str, routes: Routes, outbox: Outbox) -> None:
        super().__init__(name, routes, outbox, 1)
        self._sent_at: deque[float] = deque(maxlen=PAGERDUTY_EVENTS)

    async def _take_turn(self, session: aiohttp.ClientSession) -> None:
        """It waits before it picks a notice, so that a mute or an incident can still come first."""
        if len(self._sent_at) == self._sent_at.maxlen:
            await asyncio.sleep(self._sent_at[0] + PAGERDUTY_WINDOW_S - time.monotonic())
        await super()._take_turn(session)

    async def _send(self, session: aiohttp.ClientSession, message: Message) -> None:
        try:
            await super()._send(session, message)
        finally:
            self._sent_at.append(time.monotonic())

    async def _refused(self, message: Message, failure: NotDelivered) -> None:
        """PagerDuty asks that an event which it calls invalid is not sent again."""
        if failure.status != HTTPStatus.BAD_REQUEST:
            await super()._refused(message, failure)
            return
        await self._outbox.write(self._outbox.remove, self.name, message)
        self.outcomes["dropped"] += 1
        log.error("%s: dropped an event that it called invalid; check the routing_key", self.name)

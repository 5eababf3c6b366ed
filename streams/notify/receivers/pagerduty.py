"""PagerDuty's Events API v2, which takes one event a request."""

import asyncio
import hashlib
import re
import time
from collections import deque
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import orjson

from runvitals.streams.notify import log
from runvitals.streams.notify.delivery import (
    NotDelivered,
    ReceiverDelivery,
    post,
)
from runvitals.streams.notify.notices import AlertKey, Message, Notice, evidence_text
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.receivers.wording import facts, inference, one_line, place
from runvitals.streams.notify.routes import Receiver, Routes
from runvitals.verdicts import SEVERITY_RANK, VerdictChange

MAX_SUMMARY = 1024
EVENTS_PER_WINDOW = 110  # it takes "about 120" a minute for each key
WINDOW_S = 60


class PagerDuty(Receiver, kw_only=True):
    url: str = "https://events.pagerduty.com/v2/enqueue"
    routing_key: str
    kind = "pagerduty"
    max_notices = 1
    keeps_paging = True
    keeps_once_open = True
    takes_incidents_first = True  # its rate limit makes a storm last minutes

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if not re.fullmatch(r"[!-~]{32}", self.routing_key):
            yield "routing_key: expected the 32 characters of an integration key"

    def split(self, notice: Notice) -> list[Notice]:
        """A trigger that joins an open alert pages nobody, so worse trouble first resolves that."""
        change, before = notice.change, notice.closes
        if notice.opens and before and SEVERITY_RANK[change.severity] > SEVERITY_RANK[before.severity]:
            return [Notice("changed", change, before), notice]
        return [notice]

    async def send(self, routes: Routes, message: Message) -> None:
        (notice,) = message.notices
        key = orjson.dumps([*AlertKey.of(notice.trouble)])
        event: dict[str, Any] = {
            "routing_key": self.routing_key,
            "event_action": "trigger" if notice.opens else "resolve",
            "dedup_key": "runvitals-" + hashlib.sha256(key).hexdigest()[:32],
        }
        if notice.opens:
            event |= {"payload": _payload(notice.change), "client": "runvitals"}
            links = routes.links_out(notice.change)
            if page := routes.link(notice.change):
                event["client_url"], links = page, {"Open in runvitals": page} | links
            if links:
                event["links"] = [{"href": url, "text": name} for name, url in links.items()]
        await post(self.url, orjson.dumps(event), {}, self.timeout_s)


class PacedDelivery(ReceiverDelivery):
    def __init__(self, name: str, routes: Routes, outbox: Outbox) -> None:
        super().__init__(name, routes, outbox)
        self._sent_at: deque[float] = deque(maxlen=EVENTS_PER_WINDOW)

    async def _take_turn(self) -> None:
        """It waits before it picks a notice, so that a mute or an incident can still come first."""
        if len(self._sent_at) == self._sent_at.maxlen:
            await asyncio.sleep(self._sent_at[0] + WINDOW_S - time.monotonic())
        await super()._take_turn()

    async def _send(self, message: Message) -> None:
        try:
            await super()._send(message)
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


def _payload(change: VerdictChange) -> dict[str, Any]:
    payload = {
        "summary": one_line(f"{change.to} in {place(change)}: {change.reason}")[:MAX_SUMMARY],
        "source": change.agent or "runvitals",
        "severity": "info" if change.severity == "ok" else change.severity,
        "timestamp": change.at,
        "component": evidence_text(change, "tool"),
        "group": change.task_class,
        "class": change.to,
        "custom_details": {
            **dict(facts(change)),
            "run_id": change.run_id,
            "next_action": change.next_action,
            "evidence": change.evidence,
            **({"inferred": said} if (said := inference(change)) else {}),
        },
    }
    return {name: value for name, value in payload.items() if value}

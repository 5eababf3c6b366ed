"""Alertmanager's v2 API. Labels are an alert's identity, so all that may vary is an annotation."""

import asyncio
import re
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import orjson

from runvitals.streams.notify import log
from runvitals.streams.notify.delivery import NotDelivered, ReceiverDelivery, post
from runvitals.streams.notify.notices import Message, Notice, evidence_text, stays_firing
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.receivers.wording import cost, inference
from runvitals.streams.notify.routes import Period, Receiver, Routes
from runvitals.times import format_time, parse_time
from runvitals.verdicts import Incident, VerdictChange

RENEWAL_RETRY_S = 5
# An end that lies in Alertmanager's future resolves nothing, and its clock may be behind ours.
BACKDATE_S = 60
_PATH = "/api/v2/alerts"

Identity = frozenset[tuple[str, str]]


class Alertmanager(Receiver, kw_only=True):
    token: str | None = None
    resend_s: Period = 60
    # Outlasts a restart of ours, and Alertmanager's default group_interval of 5 minutes.
    hold_s: Period = 900
    # Just over that interval, within which an alert could end before anyone had been told.
    once_s: Period = 360
    kind = "alertmanager"
    max_notices = 500
    keeps_paging = True

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if self.hold_s < 2 * self.resend_s:
            yield "hold_s: under twice resend_s, so firing alerts would lapse"
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            yield "token: expected printable ASCII with no spaces"

    async def send(self, routes: Routes, message: Message) -> None:
        now = time.time()
        alerts: dict[Identity, dict[str, Any]] = {}
        for notice in message.notices:
            parts = []
            if notice.closes:
                ending = "changed" if notice.opens else notice.status
                ends_at = min(now, notice.queued_at or now) - BACKDATE_S
                parts.append(
                    _alert(notice.closes, routes, now, ends_at, status=ending, now_is=notice.change.to)
                )
            if notice.opens:
                lasts_s = self.hold_s if notice.status == "firing" else self.once_s
                parts.append(_alert(notice.change, routes, now, now + lasts_s, status=notice.status))
            # Of two reports of one alert, the later must win.
            alerts |= {frozenset(part["labels"].items()): part for part in parts}
        url = urlsplit(self.url)
        url = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        await post(url.geturl(), orjson.dumps(list(alerts.values())), headers, self.timeout_s)


class RenewingDelivery(ReceiverDelivery):
    """Alertmanager keeps alerts only in memory, and resolves those that it stops hearing of."""

    receiver: Alertmanager

    def __init__(self, name: str, routes: Routes, outbox: Outbox) -> None:
        super().__init__(name, routes, outbox)
        # It ignores an end that its own clock has not reached, so recent ends are sent again too.
        self._ended: dict[Identity, Notice] = {}
        self._in_order = asyncio.Lock()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_renewing())
            await super().run()

    async def _send(self, message: Message) -> None:
        async with self._in_order:
            await super()._send(message)
            for notice in message.notices:
                if closed := notice.closes:
                    status = "changed" if notice.opens else notice.status
                    ending = Notice(status, notice.change, closed, notice.queued_at)
                    self._ended[_identity(closed)] = ending
                if notice.opens:
                    self._ended.pop(_identity(notice.change), None)

    async def _keep_renewing(self) -> None:
        """It writes nothing, so alerts outlast a full disk."""
        while True:
            wait_s = self.receiver.resend_s
            try:
                async with self._in_order:
                    await self._renew()
            except NotDelivered as failure:
                self._note(failure)
                if failure.status == HTTPStatus.GONE:
                    return
                if self._shrinks(failure, self._limit):
                    continue
                log.warning("%s: %s, so its alerts were not renewed", self.name, failure)
                wait_s = min(wait_s, RENEWAL_RETRY_S)
            await asyncio.sleep(wait_s)

    async def _renew(self) -> None:
        recent = time.time() - self.receiver.hold_s
        self._ended = {alert: notice for alert, notice in self._ended.items() if notice.queued_at > recent}
        after = 0
        while page := self._outbox.firing(self.name, after, self._limit):
            for change in page.values():
                self._ended.pop(_identity(change), None)
            await super()._send(Message("", [Notice("firing", change) for change in page.values()]))
            after = max(page)
        ended = list(self._ended.values())
        for start in range(0, len(ended), self._limit):
            await super()._send(Message("", ended[start : start + self._limit]))


def _identity(change: VerdictChange) -> Identity:
    return frozenset(_labels(change).items())


def _alert(change: VerdictChange, routes: Routes, now: float, ends_at: float, **notes: str) -> dict[str, Any]:
    if spent := cost(change):
        notes["cost"] = spent
    if inferred := inference(change):
        notes["inferred"] = inferred
    notes |= {f"{name}_url": url for name, url in routes.links_out(change).items()}
    alert = {
        "labels": _labels(change),
        "annotations": {"summary": change.reason, "description": change.next_action, **notes},
        # An agent's clock may be ahead of ours, and an alert that ends before it starts is refused.
        "startsAt": format_time(min(parse_time(change.at), now - 1, ends_at - 1)),
        "endsAt": format_time(ends_at),
    }
    link = routes.link(change)
    return {**alert, "generatorURL": link} if link else alert


def _labels(change: VerdictChange) -> dict[str, str]:
    ours = {
        "alertname": change.to,
        "source": "runvitals",
        "severity": change.severity,
        "kind": "lasting" if stays_firing(change) else "once",
        "run_id": change.run_id,
        "check": change.check,
        "subject": change.subject,
        "agent": change.agent,
        "task_class": change.task_class,
        "owner": evidence_text(change, "owner"),
    }
    details = {
        "tool": evidence_text(change, "tool"),
        "error_class": evidence_text(change, "error_class"),
        "group": change.group if isinstance(change, Incident) else None,
    }
    theirs = {_label_name(name, ours): value for name, value in sorted(change.labels.items())}
    # People route by their own labels, so one that is named like a detail stays as it is.
    return {name: value for name, value in (details | theirs | ours).items() if value}


def _label_name(name: str, taken: dict[str, str | None]) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return name if name[:1].isalpha() and name not in taken else f"label_{name}"

"""One attempt to hand one message to one receiver."""

import asyncio
import os
import time
from email.utils import parsedate_to_datetime
from http.client import responses

import aiohttp

from runvitals.streams.notify.notices import Message
from runvitals.streams.notify.receivers import alertmanager, apprise, pagerduty, slack, webhook
from runvitals.streams.notify.receivers.request import Request
from runvitals.streams.notify.routes import Alertmanager, Apprise, PagerDuty, Routes, Slack, Webhook


class NotDelivered(Exception):
    """Its message is safe to log: it has no address, and nothing that the receiver wrote."""

    def __init__(self, problem: str, status: int | None = None, retry_after_s: float = 0) -> None:
        super().__init__(problem)
        self.status = status
        self.retry_after_s = retry_after_s


def new_session() -> aiohttp.ClientSession:
    headers = {"Content-Type": "application/json", "User-Agent": "runvitals"}
    return aiohttp.ClientSession(headers=headers, trust_env=True, cookie_jar=aiohttp.DummyCookieJar())


async def send(session: aiohttp.ClientSession, routes: Routes, name: str, message: Message) -> None:
    receiver = routes.receiver[name]
    if isinstance(receiver, Apprise):
        if not await asyncio.to_thread(apprise.deliver, receiver, routes, message.notices):
            raise NotDelivered("Apprise could not deliver; `apprise -vv -b test URL` says why")
        return
    url, body, headers = _request(receiver, routes, message)
    timeout = aiohttp.ClientTimeout(total=receiver.timeout_s)
    try:
        async with session.post(
            url, data=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            status, retry_after = response.status, response.headers.get("Retry-After", "")
    except TimeoutError:
        raise NotDelivered(f"no answer in {timeout.total:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NotDelivered(_cause(error)) from None
    if not 200 <= status < 300:
        problem = f"answered {status} {responses.get(status, '')}".strip()
        raise NotDelivered(problem, status, _seconds(retry_after))


def _request(
    receiver: Alertmanager | PagerDuty | Slack | Webhook, routes: Routes, message: Message
) -> Request:
    if isinstance(receiver, PagerDuty):
        (notice,) = message.notices
        return pagerduty.request(receiver, routes, notice)
    if isinstance(receiver, Alertmanager):
        return alertmanager.request(receiver, routes, message.notices, time.time())
    if isinstance(receiver, Slack):
        return slack.request(receiver, routes, message.notices)
    return webhook.request(receiver, routes, message, time.time())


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

"""Standard Webhooks, with the symmetric `v1` signature."""

import base64
import hmac
import time
from collections.abc import Iterator

import msgspec
import orjson

from runvitals.streams.notify.delivery import (
    post,
)
from runvitals.streams.notify.notices import Message
from runvitals.streams.notify.routes import OneOrMore, Receiver, Routes, Seconds, listed
from runvitals.times import format_time


class Webhook(Receiver, kw_only=True):
    secret: OneOrMore
    group_s: Seconds = 2
    kind = "webhook"
    max_notices = 100
    max_bytes = 18_000  # of notices, which keeps a message near the 20 KB that the standard advises

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        try:
            is_sound = all(24 <= len(key) <= 64 for key in self._signing_keys())
        except ValueError:
            is_sound = False
        if not is_sound:
            yield "secret: expected whsec_ and then 24 to 64 bytes in base64"

    async def send(self, routes: Routes, message: Message) -> None:
        notices = [
            {
                "id": notice.id,
                "status": notice.status,
                "url": routes.link(notice.change),
                "links": routes.links_out(notice.trouble),
                "change": msgspec.to_builtins(notice.change),
                "closes": msgspec.to_builtins(notice.closes),
            }
            for notice in message.notices
        ]
        queued_at, now = format_time(message.notices[-1].queued_at), int(time.time())
        body = orjson.dumps(
            {"type": "runvitals.notices", "timestamp": queued_at, "data": {"v": 1, "notices": notices}}
        )
        signed = f"{message.id}.{now}.".encode() + body
        signatures = [base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._signing_keys()]
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": str(now),
            "webhook-signature": " ".join(f"v1,{signature.decode()}" for signature in signatures),
        }
        await post(self.url, body, headers, self.timeout_s)

    def _signing_keys(self) -> list[bytes]:
        """Raises `ValueError` if a secret is not base64."""
        encoded = [secret.removeprefix("whsec_").rstrip("=") for secret in listed(self.secret)]
        return [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in encoded]

"""Standard Webhooks, with the symmetric `v1` signature."""

import base64
import hmac

import msgspec
import orjson

from runvitals.streams.notify.notices import Message
from runvitals.streams.notify.receivers.request import Request
from runvitals.streams.notify.routes import Routes, Webhook
from runvitals.times import format_time

MAX_NOTICES = 100
MAX_BYTES = 18_000  # of notices, which keeps a message near the 20 KB that the standard advises


def request(receiver: Webhook, routes: Routes, message: Message, now: float) -> Request:
    notices = [
        {
            "id": notice.id,
            "status": notice.status,
            "url": routes.link(notice.change),
            "change": msgspec.to_builtins(notice.change),
            "closes": msgspec.to_builtins(notice.closes),
        }
        for notice in message.notices
    ]
    body = orjson.dumps(
        {
            "type": "runvitals.notices",
            "timestamp": format_time(message.notices[-1].queued_at),
            "data": {"v": 1, "notices": notices},
        }
    )
    signed = f"{message.id}.{int(now)}.".encode() + body
    signatures = [base64.b64encode(hmac.digest(key, signed, "sha256")) for key in receiver.signing_keys()]
    headers = {
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": " ".join(f"v1,{signature.decode()}" for signature in signatures),
    }
    return Request(receiver.url, body, headers)

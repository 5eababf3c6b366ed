"""PagerDuty's Events API v2, which takes one event a request."""

import hashlib
from typing import Any

import orjson

from runvitals.streams.notify.notices import Notice
from runvitals.streams.notify.outbox import Key
from runvitals.streams.notify.receivers.request import Request
from runvitals.streams.notify.receivers.wording import facts, one_line, place
from runvitals.streams.notify.routes import PagerDuty, Routes, evidence_text
from runvitals.verdicts import VerdictChange

MAX_SUMMARY = 1024


def request(receiver: PagerDuty, routes: Routes, notice: Notice) -> Request:
    event: dict[str, Any] = {
        "routing_key": receiver.routing_key,
        "event_action": "trigger" if notice.opens else "resolve",
        "dedup_key": "runvitals-" + hashlib.sha256(orjson.dumps([*Key.of(notice.alert)])).hexdigest()[:32],
    }
    if notice.opens:
        event |= {"payload": _payload(notice.change), "client": "runvitals"}
        if link := routes.link(notice.change):
            event |= {"client_url": link, "links": [{"href": link, "text": "Open in runvitals"}]}
    return Request(receiver.url, orjson.dumps(event), {})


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
        },
    }
    return {name: value for name, value in payload.items() if value}

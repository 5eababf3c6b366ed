"""Alertmanager's v2 API. Labels are an alert's identity, so all that may vary is an annotation."""

import re
from typing import Any
from urllib.parse import urlsplit

import orjson

from runvitals.streams.notify.notices import Notice, stays_firing
from runvitals.streams.notify.receivers.request import Request
from runvitals.streams.notify.receivers.wording import cost
from runvitals.streams.notify.routes import Alertmanager, Routes, evidence_text
from runvitals.times import format_time, parse_time
from runvitals.verdicts import Incident, VerdictChange

MAX_NOTICES = 500
# An end that lies in Alertmanager's future resolves nothing, and its clock may be behind ours.
BACKDATE_S = 60
_PATH = "/api/v2/alerts"

Identity = frozenset[tuple[str, str]]


def request(receiver: Alertmanager, routes: Routes, notices: list[Notice], now: float) -> Request:
    alerts: dict[Identity, dict[str, Any]] = {}
    for notice in notices:
        parts = []
        if notice.closes:
            ending = "changed" if notice.opens else notice.status
            ends_at = min(now, notice.queued_at or now) - BACKDATE_S
            parts.append(_alert(notice.closes, routes, now, ends_at, status=ending, now_is=notice.change.to))
        if notice.opens:
            lasts_s = receiver.hold_s if notice.status == "firing" else receiver.once_s
            parts.append(_alert(notice.change, routes, now, now + lasts_s, status=notice.status))
        # Of two reports of one alert, the later must win.
        alerts |= {frozenset(part["labels"].items()): part for part in parts}
    url = urlsplit(receiver.url)
    url = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
    headers = {"Authorization": f"Bearer {receiver.token}"} if receiver.token else {}
    return Request(url.geturl(), orjson.dumps(list(alerts.values())), headers)


def identity(change: VerdictChange) -> Identity:
    return frozenset(_labels(change).items())


def _alert(change: VerdictChange, routes: Routes, now: float, ends_at: float, **notes: str) -> dict[str, Any]:
    if spent := cost(change):
        notes["cost"] = spent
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

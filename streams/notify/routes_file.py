"""Reads a routes file. An error names the key at fault, and never quotes a value that may be secret."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from runvitals.streams.notify.receivers import apprise
from runvitals.streams.notify.routes import (
    Alertmanager,
    AnyReceiver,
    Apprise,
    PagerDuty,
    Route,
    Routes,
    Slack,
    Webhook,
    listed,
)
from runvitals.tables.checks import CHECKS, GROUP_CHECKS
from runvitals.tables.policy.toml_settings import InvalidSettings, check_keys, converted, hint, parse_settings
from runvitals.verdicts import SEVERITY_RANK

MAX_ROUTES_CHARACTERS = 1_000_000

_KINDS: dict[str, type[AnyReceiver]] = {
    "alertmanager": Alertmanager,
    "apprise": Apprise,
    "pagerduty": PagerDuty,
    "slack": Slack,
    "webhook": Webhook,
}
_RECEIVER_KEYS = sorted({"kind", *(key for kind in _KINDS.values() for key in kind.__struct_fields__)})
_VERDICTS = sorted({row.partition(":")[0] for check in CHECKS.values() for row in check.rows})
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_Table = TypeVar("_Table", bound=msgspec.Struct)


def read_routes(path: Path) -> Routes:
    return parse_routes(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def parse_routes(text: str, place: str = "routes") -> Routes:
    return parse_settings(
        text, place, MAX_ROUTES_CHARACTERS, lambda document: _routes(_expanded(document, ""))
    )


def _routes(document: dict[str, Any]) -> Routes:
    if document.get("version", 1) != 1:
        raise InvalidSettings("version: this release reads routes version 1")
    check_keys(document, Routes.__struct_fields__, "")
    receivers, routes = document.get("receiver"), document.get("route")
    if not receivers or not isinstance(receivers, dict):
        raise InvalidSettings("receiver: expected one or more [receiver.NAME] tables")
    if not isinstance(routes, list):
        raise InvalidSettings("route: expected one or more [[route]] tables")
    checked = {
        "receiver": {name: _receiver(table, f"receiver.{name}.") for name, table in receivers.items()},
        "route": [_route(table, receivers, f"route[{n}].") for n, table in enumerate(routes, 1)],
    }
    result = _complete(document | checked, Routes, "")
    if result.page_url is not None:
        _check_url(result.page_url, "page_url")
    return result


def _receiver(table: Any, prefix: str) -> AnyReceiver:
    check_keys(table, _RECEIVER_KEYS, prefix)
    kind = _KINDS[_chosen(table.pop("kind", ""), _KINDS, f"{prefix}kind")]
    receiver = _complete(table, kind, prefix)
    if not isinstance(receiver, Apprise):
        _check_url(receiver.url, f"{prefix}url")
    elif problem := apprise.problem_with(receiver):
        raise InvalidSettings(f"{prefix}url: {problem}")
    if isinstance(receiver, PagerDuty) and not re.fullmatch(r"[!-~]{32}", receiver.routing_key):
        raise InvalidSettings(f"{prefix}routing_key: expected the 32 characters of an integration key")
    if isinstance(receiver, Alertmanager):
        if receiver.hold_s < 2 * receiver.resend_s:
            raise InvalidSettings(f"{prefix}hold_s: under twice resend_s, so firing alerts would lapse")
        if receiver.token is not None and not re.fullmatch(r"[!-~]+", receiver.token):
            raise InvalidSettings(f"{prefix}token: expected printable ASCII with no spaces")
    if isinstance(receiver, Webhook) and not _has_sound_keys(receiver):
        raise InvalidSettings(f"{prefix}secret: expected whsec_ and then 24 to 64 bytes in base64")
    return receiver


def _has_sound_keys(webhook: Webhook) -> bool:
    try:
        return all(24 <= len(key) <= 64 for key in webhook.signing_keys())
    except ValueError:
        return False


def _route(table: Any, receivers: Iterable[str], prefix: str) -> Route:
    check_keys(table, Route.__struct_fields__, prefix)
    if "severity" in table:
        table["severity"] = _chosen(table["severity"], SEVERITY_RANK, f"{prefix}severity")
    route = _complete(table, Route, prefix)
    route.to = [_chosen(name, receivers, f"{prefix}to") for name in listed(route.to)]
    if route.check is not None:
        route.check = [_chosen(name, CHECKS, f"{prefix}check") for name in listed(route.check)]
    if route.verdict is not None:
        route.verdict = [_chosen(name, _VERDICTS, f"{prefix}verdict") for name in listed(route.verdict)]
        _check_verdicts(route.verdict, listed(route.check or []), prefix)
    elif route.severity == "ok":
        raise InvalidSettings(
            f"{prefix}severity: ok would send every change of every run; name a verdict too"
        )
    if route.incidents is False and GROUP_CHECKS.keys() & listed(route.check or []):
        raise InvalidSettings(f"{prefix}incidents: false, but the route names a check of incidents")
    return route


def _check_verdicts(verdicts: list[str], checks: list[str], prefix: str) -> None:
    for verdict in verdicts:
        if checks and not any(verdict in CHECKS[check].rows for check in checks):
            raise InvalidSettings(
                f"{prefix}verdict: {verdict} is no verdict of the check {' or '.join(checks)}"
            )


def _complete(table: Any, kind: type[_Table], prefix: str) -> _Table:
    check_keys(table, kind.__struct_fields__, prefix)
    for field in msgspec.structs.fields(kind):
        if field.required and field.name not in table:
            raise InvalidSettings(f"{prefix}{field.name}: missing")
    return converted(table, kind, prefix)


def _chosen(value: Any, choices: Iterable[str], key: str) -> str:
    """One of `choices`, in whatever letter case it was typed."""
    for candidate in (str(value), str(value).lower()):
        if candidate in choices:
            return candidate
    raise InvalidSettings(f"{key}: {'unknown value' if value else 'missing'}; {hint(str(value), choices)}")


def _check_url(url: str, key: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or re.search(r"[\s<>|]", url):
        raise InvalidSettings(f"{key}: expected an http:// or https:// address")


def _expanded(value: Any, key: str) -> Any:
    """Replace `${NAME}` in every string with that environment variable."""

    def variable(match: re.Match[str]) -> str:
        # A secret made from a file usually ends in a newline.
        if text := os.environ.get(match[1], "").strip():
            return text
        raise InvalidSettings(f"{key}: the environment variable {match[1]} is not set")

    if isinstance(value, dict):
        return {name: _expanded(item, f"{key}.{name}" if key else name) for name, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, f"{key}[{n}]") for n, item in enumerate(value, 1)]
    return _VARIABLE.sub(variable, value).strip() if isinstance(value, str) else value

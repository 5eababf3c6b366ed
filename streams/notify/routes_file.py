"""Reads a routes file. An error names the key at fault, and never quotes a value that may be secret."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from runvitals.streams.links import is_web_address
from runvitals.streams.notify.receivers import KINDS
from runvitals.streams.notify.routes import Receiver, Route, Routes, listed
from runvitals.tables.checks import CHECKS, GROUP_CHECKS
from runvitals.tables.policy.toml_settings import (
    InvalidSettings,
    check_keys,
    converted,
    hint,
    parse_settings,
    read_settings,
)
from runvitals.verdicts import SEVERITY_RANK, Severity

MAX_ROUTES_CHARACTERS = 1_000_000

_RECEIVER_KEYS = sorted({"kind", *(key for kind in KINDS.values() for key in kind.__struct_fields__)})
_VERDICTS = sorted({row.partition(":")[0] for check in CHECKS.values() for row in check.rows})
_INCIDENT_VERDICTS = {row for check in GROUP_CHECKS.values() for row in check.rows}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_Table = TypeVar("_Table", bound=msgspec.Struct)


def read_routes(path: Path) -> Routes:
    return parse_routes(read_settings(path, MAX_ROUTES_CHARACTERS), str(path))


def parse_routes(text: str, place: str = "routes") -> Routes:
    return parse_settings(text, place, MAX_ROUTES_CHARACTERS, _routes)


def _routes(document: dict[str, Any]) -> Routes:
    document = _expanded(document, "")
    if document.get("version", 1) != 1:
        raise InvalidSettings("version: this release reads routes version 1")
    check_keys(document, [key for key in Routes.__struct_fields__ if key != "links"], "")
    receivers, routes = document.get("receiver"), document.get("route")
    if not receivers or not isinstance(receivers, dict):
        raise InvalidSettings("receiver: expected one or more [receiver.NAME] tables")
    if not isinstance(routes, list):
        raise InvalidSettings("route: expected one or more [[route]] tables")
    checked = {name: _receiver(table, f"receiver.{name}.") for name, table in receivers.items()}
    routes = [one for n, table in enumerate(routes, 1) for one in _route(table, receivers, f"route[{n}].")]
    result = _complete(document | {"receiver": {}, "route": routes}, Routes, "")
    if result.page_url is not None and not is_web_address(result.page_url):
        raise InvalidSettings("page_url: expected an http:// or https:// address")
    return replace(result, receiver=checked)


def _receiver(table: Any, prefix: str) -> Receiver:
    check_keys(table, _RECEIVER_KEYS, prefix)
    kind = KINDS[_chosen(table.pop("kind", ""), KINDS, f"{prefix}kind")]
    receiver = _complete(table, kind, prefix)
    if problem := next(receiver.problems(), None):
        raise InvalidSettings(prefix + problem)
    return receiver


def _route(table: Any, receivers: Iterable[str], prefix: str) -> list[Route]:
    check_keys(table, Route.__struct_fields__, prefix)
    if "severity" in table:
        table["severity"] = _chosen(table["severity"], SEVERITY_RANK, f"{prefix}severity")
    route = _complete(table, Route, prefix)
    route.to = [_chosen(name, receivers, f"{prefix}to") for name in listed(route.to)]
    checks = [_chosen(name, CHECKS, f"{prefix}check") for name in listed(table.get("check", []))]
    route.check = checks or None
    if route.verdict is not None:
        route.verdict = [_chosen(name, _VERDICTS, f"{prefix}verdict") for name in listed(route.verdict)]
        for name in route.verdict:
            if checks and not any(name in CHECKS[check].rows for check in checks):
                raise InvalidSettings(
                    f"{prefix}verdict: {name} is no verdict of the check {' or '.join(checks)}"
                )
    elif route.severity == "ok":
        raise InvalidSettings(
            f"{prefix}severity: ok would send every change of every run; name a verdict too"
        )
    if not route.incidents and GROUP_CHECKS.keys() & checks:
        raise InvalidSettings(f"{prefix}incidents: false, but the route names a check of incidents")
    names_an_incident = GROUP_CHECKS.keys() & checks or _INCIDENT_VERDICTS & set(route.verdict or [])
    if table.get("incidents") and (checks or route.verdict) and not names_an_incident:
        # Whoever wrote `incidents = true` beside the verdicts of runs wants both, which is two routes.
        severity: Severity = "critical" if route.severity == "critical" else "warning"
        return [route, replace(route, check=list(GROUP_CHECKS), verdict=None, severity=severity)]
    return [route]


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

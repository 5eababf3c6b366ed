"""Reads the API's query strings and bodies, and names what is wrong with them."""

import base64
import codecs
import math
import re
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from aiohttp import web

from runvitals.events import MAX_NAME_LENGTH
from runvitals.streams.listening import REQUEST_BODY
from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.storage.incidents import IncidentKey
from runvitals.streams.storage.runs import FILTERS, Place, RunFilter
from runvitals.streams.storage.summary import GROUPS
from runvitals.times import parse_time

T = TypeVar("T")

MAX_PAGE = 1000
MAX_CONDITIONS = 32


def run_filter(pairs: Iterable[tuple[str, str]]) -> RunFilter:
    """An unknown name is refused, since a filter that is ignored would select every run."""
    terms, words, groups = [], [], []
    wanted = RunFilter()
    for name, value in pairs:
        if name in FILTERS:
            terms.append((name, value))
        elif name == "q":
            words += value.casefold().split()
        elif name == "since":
            wanted = wanted._replace(since=max(wanted.since, read_time(name, value)))
        elif name == "until":
            wanted = wanted._replace(until=min(wanted.until, read_time(name, value)))
        elif name == "incident":
            wanted = wanted._replace(incidents=(*wanted.incidents, incident_key(value)))
        elif name == "episode":
            wanted = wanted._replace(episode=value)
        elif name != "group":
            known = ", ".join(["q", "group", *FILTERS, "incident", "episode", "since", "until"])
            raise Refusal(400, f"{name}: unknown filter; expected one of {known}")
        elif value in GROUPS:
            groups.append(value)
        else:
            raise Refusal(400, f"group: expected one of {', '.join(GROUPS)}")
    if len(terms) + len(words) + len(wanted.incidents) > MAX_CONDITIONS:
        raise Refusal(400, f"over the limit of {MAX_CONDITIONS} filters and search words")
    chosen = tuple(group for group in GROUPS if group in groups or not groups)
    return wanted._replace(terms=tuple(terms), words=tuple(words), groups=chosen)


def read_time(name: str, text: str) -> float:
    try:
        return parse_time(text)
    except ValueError as error:
        raise Refusal(400, f"{name}: {error}") from None


def incident_key(name: str) -> IncidentKey:
    check, _, group = name.partition(":")
    if not (0 < len(check) <= MAX_NAME_LENGTH and 0 < len(group) <= MAX_NAME_LENGTH):
        raise Refusal(400, "an incident's id is CHECK:GROUP, as in tool:search")
    return check, group


def is_asked(request: web.Request, name: str) -> bool:
    return choice(request, name, ("true", "false", "1", "0")) in ("true", "1")


def position(request: web.Request, name: str) -> float:
    text = request.query.get(name)
    if text is not None and not re.fullmatch("[0-9]{1,18}", text):
        raise Refusal(400, f"{name}: expected a number from an earlier answer")
    return math.inf if text is None else int(text)


def choice(request: web.Request, name: str, allowed: tuple[str, ...]) -> str | None:
    value = request.query.get(name, "").lower()
    if value and value not in allowed:
        raise Refusal(400, f"{name}: expected {' or '.join(allowed)}")
    return value or None


def page_size(request: web.Request, default: int) -> int:
    try:
        size = int(request.query.get("limit", default))
    except ValueError:
        size = 0
    if not 1 <= size <= MAX_PAGE:
        raise Refusal(400, f"limit: expected a whole number from 1 to {MAX_PAGE}")
    return size


def encode_place(place: Place) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode()


def decode_place(cursor: str) -> Place:
    try:
        place: Place = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=Place)
    except ValueError:
        raise Refusal(400, "after: expected the `next` of an earlier answer") from None
    return place


async def read_json(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request[REQUEST_BODY].removeprefix(codecs.BOM_UTF8), type=kind)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, str(error)) from None

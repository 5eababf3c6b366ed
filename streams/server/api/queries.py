"""Reads the API's query strings and bodies, and names what is wrong with them."""

import base64
import codecs
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from aiohttp import web

from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.server.view.index import FILTERS, Place, RunFilter
from runvitals.streams.server.view.summary import GROUPS

T = TypeVar("T")

MAX_PAGE = 1000
MAX_CONDITIONS = 32


def run_filter(pairs: Iterable[tuple[str, str]]) -> RunFilter:
    """An unknown name is refused, since a filter that is ignored would select every run."""
    terms, words, groups = [], [], []
    for name, value in pairs:
        if name in FILTERS:
            terms.append((name, value))
        elif name == "q":
            words += value.casefold().split()
        elif name != "group":
            raise Refusal(400, f"{name}: unknown filter; expected one of q, group, {', '.join(FILTERS)}")
        elif value in GROUPS:
            groups.append(value)
        else:
            raise Refusal(400, f"group: expected one of {', '.join(GROUPS)}")
    if len(terms) + len(words) > MAX_CONDITIONS:
        raise Refusal(400, f"over the limit of {MAX_CONDITIONS} filters and search words")
    return RunFilter(tuple(terms), tuple(words), tuple(g for g in GROUPS if g in groups or not groups))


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
        return msgspec.json.decode((await request.read()).removeprefix(codecs.BOM_UTF8), type=kind)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, str(error)) from None

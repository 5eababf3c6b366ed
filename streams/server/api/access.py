"""Who may ask for what."""

import re
from hmac import compare_digest
from ipaddress import ip_address

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from runvitals.events import MAX_NAME_LENGTH, Event, Order, Outcome, Resolution
from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.server.settings import Caller, ServerSettings, is_loopback
from runvitals.streams.storage.actions import RECORDED
from runvitals.wire import InvalidEvent

# The page's own files hold no data, and it asks for the token itself.
_OPEN_ROUTES = {"/", "/page/{name}", "/healthz", "/readyz"}
INGEST_ROUTES = {"/v1/events", "/v1/traces"}
_PEOPLE = "read", "act", "admin"
_ROLES_BY_ROUTE = {
    **dict.fromkeys(INGEST_ROUTES, ("ingest", "admin")),
    **dict.fromkeys(("/v1/resolutions", "/v1/mutes", "/v1/orders"), ("act", "admin")),
    "/v1/remedies": _PEOPLE,
}
"""For a POST. One that is not here is for admins, and any person may GET."""
_CALLER = web.RequestKey("caller", Caller)

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


def guard(settings: ServerSettings) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        route = resource.canonical if resource else None
        _refuse_other_sites(request, settings)
        if route not in _OPEN_ROUTES:
            caller = request[_CALLER] = _identify(request, settings)
            allowed: tuple[str, ...]
            if request.method in (hdrs.METH_GET, hdrs.METH_HEAD):
                allowed = (*_PEOPLE, "ingest") if route == "/metrics" else _PEOPLE
            else:
                allowed = _ROLES_BY_ROUTE.get(route or "", ("admin",))
            if caller.role not in allowed:
                raise Refusal(
                    403, f"this token has the role {caller.role}, and this needs {' or '.join(allowed)}"
                )
        return await handler(request)

    return check


def caller_of(request: web.Request) -> Caller:
    return request[_CALLER]


def vouch_for(event: Event, caller: Caller) -> Event:
    """Or an agent could close its own alarms, or stop any other, and anyone could act in another's name."""
    if isinstance(event, (Resolution, Order)):
        if caller.role == "ingest":
            tag = "a resolution" if isinstance(event, Resolution) else "an order"
            raise InvalidEvent(f"an ingest token may not send {tag}; use RUNVITALS_TOKEN", "type")
        event.by, event.id = caller.name or event.by, event.id and event.id.replace(RECORDED, "recorded-")
    elif isinstance(event, Outcome) and event.source == "human" and caller.role == "ingest":
        raise InvalidEvent("an ingest token may not speak for a person; use RUNVITALS_TOKEN", "source")
    return event


def _refuse_other_sites(request: web.Request, settings: ServerSettings) -> None:
    """Any web page can make its visitor's browser post to loopback, or point its own name at it."""
    name, allowed = re.sub(r":\d*$", "", request.host).lower(), settings.allowed_hosts
    # A proxy or a cluster may call it by any name, so a token stands in until the names are given.
    if (allowed or not settings.callers) and not (is_loopback(name) or name in map(str.lower, allowed)):
        raise Refusal(403, "this server answers only to loopback, and with a token to each --allowed-host")
    if settings.callers:
        return
    if hdrs.FORWARDED in request.headers or hdrs.X_FORWARDED_FOR in request.headers:
        raise Refusal(403, "a proxy lets other machines in, so set RUNVITALS_TOKEN")
    origin = request.headers.get(hdrs.ORIGIN)
    if origin is not None and origin.partition("://")[2] != request.host:
        raise Refusal(403, "this server does not answer other sites' pages")


def _identify(request: web.Request, settings: ServerSettings) -> Caller:
    if not settings.callers:
        return Caller(None, "admin")
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    given = given.strip() if scheme.lower() == "bearer" else ""
    found = [
        one for secret, one in settings.callers.items() if given.isascii() and compare_digest(given, secret)
    ]
    if not found:
        problem = "the token is not one that this server takes" if given else "a token is needed"
        raise Refusal(401, f"{problem}; send Authorization: Bearer TOKEN", {hdrs.WWW_AUTHENTICATE: "Bearer"})
    # The last one, in case the proxy adds its own to one that the client sent.
    *_, person = request.headers.getall(settings.user_header or "", [""])
    if person and any(ip_address(request.remote or "::") in proxies for proxies in settings.proxy_networks):
        return found[0]._replace(name=person.encode(errors="replace").decode()[:MAX_NAME_LENGTH])
    return found[0]

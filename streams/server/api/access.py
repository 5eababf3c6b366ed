"""Who may ask for what."""

import hmac
import re
from collections.abc import Sequence

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from runvitals.events import Event, Outcome, Resolution
from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.server.settings import ServerSettings, is_loopback
from runvitals.wire import InvalidEvent

# The page's own files hold no data, and it asks for the token itself.
_OPEN_ROUTES = {"/", "/page/{name}", "/healthz", "/readyz"}
INGEST_ROUTES = {"/v1/events", "/v1/traces"}
_AGENTS_ROUTES = {*INGEST_ROUTES, "/metrics"}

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
        if route not in _OPEN_ROUTES and has_ingest_token(request, settings) and route not in _AGENTS_ROUTES:
            raise Refusal(403, "this token may only send events and read metrics")
        return await handler(request)

    return check


def refuse_a_persons_word(event: Event) -> None:
    """Or an agent could close its own alarms, or any other's, in anyone's name."""
    if isinstance(event, Resolution):
        raise InvalidEvent("an ingest token may not send a resolution; use RUNVITALS_TOKEN", "type")
    if isinstance(event, Outcome) and event.source == "human":
        raise InvalidEvent("an ingest token may not speak for a person; use RUNVITALS_TOKEN", "source")


def _refuse_other_sites(request: web.Request, settings: ServerSettings) -> None:
    """Any web page can make its visitor's browser post to loopback, or point its own name at it."""
    name, allowed = re.sub(r":\d*$", "", request.host).lower(), settings.allowed_hosts
    # A proxy or a cluster may call it by any name, so a token stands in until the names are given.
    if (allowed or not settings.tokens) and not (is_loopback(name) or name in map(str.lower, allowed)):
        raise Refusal(403, "this server answers only to loopback, and with a token to each --allowed-host")
    if settings.tokens:
        return
    if hdrs.FORWARDED in request.headers or hdrs.X_FORWARDED_FOR in request.headers:
        raise Refusal(403, "a proxy lets other machines in, so set RUNVITALS_TOKEN")
    origin = request.headers.get(hdrs.ORIGIN)
    if origin is not None and origin.partition("://")[2] != request.host:
        raise Refusal(403, "this server does not answer other sites' pages")


def has_ingest_token(request: web.Request, settings: ServerSettings) -> bool:
    """Refuses a request that needs a token and has neither kind."""
    if not settings.tokens:
        return False
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    given = given.strip() if scheme.lower() == "bearer" else ""
    if not _is_among(given, (*settings.tokens, *settings.ingest_tokens)):
        problem = "the token is not one that this server takes" if given else "a token is needed"
        raise Refusal(401, f"{problem}; send Authorization: Bearer TOKEN", {hdrs.WWW_AUTHENTICATE: "Bearer"})
    return not _is_among(given, settings.tokens)


def _is_among(given: str, tokens: Sequence[str]) -> bool:
    return given.isascii() and any(hmac.compare_digest(given, token) for token in tokens)

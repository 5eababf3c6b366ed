"""Puts the routes together."""

from aiohttp import web
from prometheus_client import CollectorRegistry

from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.server.api.access import add_security_headers, guard
from runvitals.streams.server.api.answers import errors_as_json
from runvitals.streams.server.api.bodies import MAX_BODY_BYTES
from runvitals.streams.server.api.incidents import IncidentsApi
from runvitals.streams.server.api.ingest import Ingest
from runvitals.streams.server.api.mutes import MutesApi
from runvitals.streams.server.api.page import page_routes
from runvitals.streams.server.api.policy import policy_routes
from runvitals.streams.server.api.remedies import RemediesApi
from runvitals.streams.server.api.resolutions import ResolutionsApi
from runvitals.streams.server.api.runs import RunsApi
from runvitals.streams.server.api.status import StatusApi
from runvitals.streams.server.api.trends import TrendsApi
from runvitals.streams.server.api.verdicts import VerdictsApi
from runvitals.streams.server.backends.backend import Backend
from runvitals.streams.server.settings import ServerSettings


def build_application(
    settings: ServerSettings, backend: Backend, notifier: Notifier | None, registry: CollectorRegistry
) -> web.Application:
    app = web.Application(
        middlewares=[errors_as_json, guard(settings.tokens, settings.ingest_tokens)],
        client_max_size=MAX_BODY_BYTES,
    )
    ingest, verdicts = Ingest(backend, registry), VerdictsApi(backend.view)
    app.add_routes(
        [
            *ingest.routes(),
            *verdicts.routes(),
            *RunsApi(backend.view, settings.policy).routes(),
            *IncidentsApi(backend.view).routes(),
            *TrendsApi(backend.view, registry).routes(),
            *ResolutionsApi(backend).routes(),
            *RemediesApi(backend, settings.policy).routes(),
            *MutesApi(backend).routes(),
            *StatusApi(backend, notifier, registry).routes(),
            *policy_routes(backend),
            *page_routes(),
        ]
    )
    app.on_response_prepare.extend([add_security_headers, ingest.count_answer])
    app.on_shutdown.append(verdicts.end_streams)
    return app

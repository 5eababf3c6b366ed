"""Trends, as figures and as the page shows them, and the counters behind a dashboard."""

from aiohttp import web
from prometheus_client import CollectorRegistry

from runvitals.streams.server.view.trends import TrendsView


class TrendsApi:
    def __init__(self, trends: TrendsView, registry: CollectorRegistry) -> None:
        self._trends = trends

    def routes(self) -> list[web.RouteDef]:
        return []

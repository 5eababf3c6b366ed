"""The counts behind a dashboard, which also show an agent that has stopped starting runs."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from runvitals.events import RunStarted
from runvitals.streams.metrics import RunCounts
from runvitals.streams.storage.indexer import Added
from runvitals.verdicts import Incident


class Counters(Collector):
    """Since this process began: history that it copies would look like a burst."""

    def __init__(self, latest_starts: Mapping[str, float]) -> None:
        self._began_at, self._counts = round(time.time(), 3), RunCounts()
        for agent, at in latest_starts.items():
            self._counts.note_start(agent, at, is_news=False)

    def count(self, added: Added) -> None:
        for stored in added.verdicts:
            if stored.observed_at >= self._began_at and not isinstance(change := stored.change, Incident):
                self._counts.verdicts[change.check, change.to, change.severity] += 1
        for event, at in added.arrivals:
            if type(event) is RunStarted:
                self._counts.note_start(event.agent, at, is_news=at >= self._began_at)
        for agent, tokens, at in added.tokens:
            if at >= self._began_at:
                self._counts.note_tokens(agent, tokens)

    def collect(self) -> Iterator[Metric]:
        return self._counts.families()

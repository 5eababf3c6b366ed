"""What the server keeps for trends: the ledger of runs, and counts since it began."""

import time
from collections import Counter
from collections.abc import Iterable

from runvitals.events import Action, Event, ModelCall, RunStarted
from runvitals.streams.records import Arrival
from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.streams.server.view.starts import MAX_AGENTS
from runvitals.streams.trends.ledger import Ledger
from runvitals.tables.checks import RUN_CHECKS
from runvitals.verdicts import Incident

MAX_RUNS = 500_000


class TrendsView:
    def __init__(self) -> None:
        self.ledger = Ledger(MAX_RUNS)
        # From zero, or Prometheus would see no increase at the first of each.
        self.verdicts: Counter[tuple[str, str, str]] = Counter(
            {
                (name, row.partition(":")[0], severity): 0
                for name, check in RUN_CHECKS.items()
                for row, severity in check.rows.items()
            }
        )
        self.tokens: Counter[str] = Counter()
        self._began_at = round(time.time(), 3)

    def apply(self, verdicts: Iterable[StoredVerdict]) -> None:
        """History that is read again is not counted, as it would look like a burst."""
        for stored in verdicts:
            change = stored.change
            self.ledger.add(change, stored.observed_at)
            if stored.observed_at >= self._began_at and not isinstance(change, Incident):
                self.verdicts[change.check, change.to, change.severity] += 1

    def note(self, arrivals: Iterable[Arrival]) -> None:
        for event, observed_at in arrivals:
            if isinstance(event, RunStarted):
                self.ledger.note_start(event)
                self.tokens[self._agent_of(event.run_id)] += 0
            elif observed_at >= self._began_at and (tokens := _tokens_of(event)):
                self.tokens[self._agent_of(event.run_id)] += tokens

    def _agent_of(self, run_id: str) -> str:
        run = self.ledger.runs.get(run_id)
        agent = (run and run.agent) or ""
        return agent if agent in self.tokens or len(self.tokens) < MAX_AGENTS else "other"


def _tokens_of(event: Event) -> int | None:
    if isinstance(event, ModelCall):
        return (event.input_tokens or event.cached_tokens or 0) + (event.output_tokens or 0)
    return event.tokens if isinstance(event, Action) else None

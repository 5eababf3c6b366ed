"""A table of runs for whoever judges them in one process."""

from runvitals.events import Event
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.engine import RunFold as RunFold
from runvitals.tables.engine import resolves_an_incident as resolves_an_incident
from runvitals.tables.keyed import KeyedTable
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run
from runvitals.verdicts import VerdictChange


class RunTable(KeyedTable[Run, Event]):
    """For a caller that saves nothing. Each call returns its changes."""

    fold: RunFold

    def __init__(self, policy: Policy = DEFAULT_POLICY, signaller: Signaller | None = None) -> None:
        super().__init__(RunFold(policy, signaller))
        self.runs: dict[str, Run] = self.states  # type: ignore[assignment]  # nothing here is packed

    @property
    def policy(self) -> Policy:
        return self.fold.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        self.fold.policy = policy

    def restore(self, run: Run) -> None:
        self.put(run.run_id, run)

    def apply(self, event: Event, observed_at: float) -> list[VerdictChange]:
        self.feed(event.run_id, event, observed_at)
        self.unsaved.clear()
        return self.take_changes()

    def tick(self, observed_at: float, touched: set[str] | None = None) -> list[VerdictChange]:
        """Fire what is due. `touched` collects the runs that changed or were forgotten."""
        self.fire_due(observed_at)
        if touched is not None:
            touched |= self.unsaved
        self.unsaved.clear()
        return self.take_changes()

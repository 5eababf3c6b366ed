"""All that is kept of one run. Fields are stored by position: add new ones last, with a default."""

from math import inf

from msgspec import Struct, field

from runvitals.tables.across.signals import Links
from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect
from runvitals.tables.checks.ledger import Ledger
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.clock import Clock
from runvitals.tables.state.event_ids import EarlierIds
from runvitals.tables.state.retries import Retries
from runvitals.tables.state.status import Status
from runvitals.tables.state.stores import plain_stores
from runvitals.tables.task import Task

MAX_CALLS_IN_FLIGHT = 256


class Identity(Struct, array_like=True, gc=False):
    agent: str | None = None
    task_class: str | None = None
    parent_run_id: str | None = None
    trace_id: str | None = None
    labels: dict[str, str] | None = None


@plain_stores
class Run(Struct, array_like=True, gc=False):
    run_id: str
    policy: Policy
    opened_at: float
    """In observed time. It keeps ids apart when a forgotten run id returns."""
    clock: Clock = field(default_factory=Clock)
    identity: Identity = field(default_factory=Identity)
    task: Task = field(default_factory=Task)
    retries: Retries = field(default_factory=Retries)
    effects: Ledger[Effect] = field(default_factory=Ledger)
    cancels: Ledger[Cancel] = field(default_factory=Ledger)
    loop: Status = field(default_factory=Status)
    deadline: Status = field(default_factory=Status)
    stop: Status = field(default_factory=Status)
    checks_by_severity: list[int] = field(default_factory=lambda: [0, 0, 0, 0])
    seq: int = 0
    starts: int = 0
    event_ids: bytes = b""
    heard_at: float = 0.0
    agent_is_known: bool = False
    """False while only outcomes, probes and resolutions have come: nobody is expected to speak."""
    untroubled: bool = False
    due_at: float = inf
    """No tick has anything to do until after this observed time."""
    spend: Status = field(default_factory=Status)
    links: Links | None = None
    earlier_ids: EarlierIds = field(default_factory=EarlierIds)
    resent: bool = False
    """The latest event was one that it had had, and changed nothing."""
    alarmed_late: bool = False
    """An alarm was raised while its events came late, which pages nobody."""

    @property
    def rules(self) -> Rules:
        policy = self.policy
        return (
            policy.rules_for(self.identity.task_class, self.identity.agent)
            if policy.varies
            else policy.defaults
        )

"""All that is kept of one run. Fields are stored by position: add new ones last, with a default."""

from math import inf

from msgspec import Struct, field

from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect
from runvitals.tables.checks.ledger import Ledger
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.budget import Budget
from runvitals.tables.state.clock import Clock
from runvitals.tables.state.evidence import Evidence
from runvitals.tables.state.leases import Leases
from runvitals.tables.state.retries import Retries, Retry
from runvitals.tables.state.status import Status
from runvitals.tables.state.stop_receipt import StopReceipt
from runvitals.tables.state.window import Window

MAX_CALLS_IN_FLIGHT = 256


class Identity(Struct, array_like=True, gc=False):
    agent: str | None = None
    task_class: str | None = None
    parent_run_id: str | None = None
    trace_id: str | None = None
    labels: dict[str, str] | None = None


class LastAction(Struct, array_like=True, gc=False):
    tool: str
    error_class: str | None
    missing: str | None
    """What it lacked to be judged: "signature" or "evidence"."""
    retry: Retry | None
    batch: str | int | None = None
    """Kept only with a fatal error, which the rest of its batch must not hide."""


class Task(Struct, array_like=True, gc=False):
    """The part of a run that is replaced when it begins afresh."""

    started_at: float = 0.0
    steps: int = 0
    tokens: int = 0
    last_action: LastAction | None = None
    evidence: Evidence = field(default_factory=Evidence)
    window: Window = field(default_factory=Window)
    window_before_wait: Window | None = None
    """Set while a lease is valid. A release brings it back, which drops the steps made meanwhile."""
    calls: dict[str, float] = field(default_factory=dict)
    """Until when each call counts as in flight."""
    leases: Leases = field(default_factory=Leases)
    budget: Budget = field(default_factory=Budget)
    stop: StopReceipt = field(default_factory=StopReceipt)
    idle_since: float = 0.0
    stalled: bool = False
    events_lost: int = 0
    usd: float = 0.0

    def is_waiting(self) -> bool:
        return self.window_before_wait is not None

    def note_new_evidence(self, now: float) -> None:
        self.evidence.moved_at = self.idle_since = now
        self.stalled = False
        if self.leases.leased_since_evidence:
            self.leases.forgive_renewals()

    def note_progress(self, now: float, steps_excused: int) -> None:
        """New `progress` or a newly verified effect. A step is excused if its action is still to come."""
        self.note_new_evidence(now)
        self.window.clear("progress", steps_excused)
        if self.window_before_wait is not None:
            self.window_before_wait.clear("progress", steps_excused)

    def restart_stall_timer(self, now: float) -> None:
        self.idle_since, self.stalled = now, False

    def no_call_in_flight(self, clock: Clock) -> bool:
        return not self.calls or clock.passed(max(self.calls.values()))

    def follow_leases(self, now: float, released: bool = False) -> None:
        """Begin or end the wait, after a change to the leases."""
        has_valid_lease = self.leases.next_expiry is not None
        if has_valid_lease and self.window_before_wait is None:
            self.window_before_wait = self.window.snapshot()
            self.budget.pause(now)
        elif not has_valid_lease and self.window_before_wait is not None:
            if released:
                self.window = self.window_before_wait
            self.window_before_wait = None
            self.budget.resume(now)
            self.restart_stall_timer(now)

    def start_fresh_window(self) -> None:
        self.window = self.window.emptied()
        if self.window_before_wait is not None:
            self.window_before_wait = self.window_before_wait.emptied()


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

    @property
    def rules(self) -> Rules:
        policy = self.policy
        return (
            policy.rules_for(self.identity.task_class, self.identity.agent)
            if policy.varies
            else policy.defaults
        )

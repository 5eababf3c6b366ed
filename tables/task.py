"""One task of a run. Fields are stored by position: add new ones last, with a default."""

from msgspec import Struct, field

from runvitals.tables.state.budget import Budget
from runvitals.tables.state.clock import Clock
from runvitals.tables.state.cost import Allowance, LoopSpan, Totals
from runvitals.tables.state.evidence import Evidence
from runvitals.tables.state.leases import Leases
from runvitals.tables.state.lives import Lives, Restart
from runvitals.tables.state.retries import Retry
from runvitals.tables.state.stop_receipt import StopReceipt
from runvitals.tables.state.stores import plain_stores
from runvitals.tables.state.window import Loop, Window


class Poll(Struct, array_like=True, frozen=True, gc=False):
    """A call of a tool that the policy allows to give the same answer for a while."""

    tool: str
    until: float
    is_repeat: bool


class Failure(Struct, array_like=True, frozen=True, gc=False):
    tool: str
    error_class: str
    step: int


class LastAction(Struct, array_like=True, gc=False):
    tool: str
    error_class: str | None
    missing: str | None
    """What it lacked to be judged: "signature" or "evidence"."""
    retry: Retry | None
    batch: str | int | None = None
    """Kept only with a fatal error, which the rest of its batch must not hide."""
    poll: Poll | None = None


@plain_stores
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
    allowance: Allowance = field(default_factory=Allowance)
    failure: Failure | None = None
    """The latest, until that tool succeeds."""
    at_evidence: Totals = Totals()
    span: LoopSpan | None = None
    lives: Lives = field(default_factory=Lives)
    """The same object in each task of a run."""
    polling_since: float | None = None
    loop_stands_until: float | None = None
    """Until when a final stop does not cover a loop."""

    def standing_loop(self) -> Loop | Restart | None:
        """The worst that is confirmed and has not cleared, even if a lease or a stop covers it."""
        loop, lives = self.window.loop, self.lives
        if loop is None and lives.is_driven and lives.last_turn is not None:
            loop = lives.last_turn.window.loop
        if lives.loop is not None and (loop is None or lives.loop.row == "stuck_loop" != loop.row):
            return lives.loop
        return loop

    def poll_under_way(self, clock: Clock) -> Poll | None:
        poll = self.last_action.poll if self.last_action is not None else None
        return None if poll is None or clock.passed(poll.until) else poll

    def end_pause(self, now: float) -> None:
        if self.stop.paused:
            self.stop.paused = False
            self.restart_stall_timer(now)

    def totals(self) -> Totals:
        return Totals(self.steps, self.tokens, self.usd)

    def note_call(self, tool: str, error_class: str | None) -> None:
        if error_class:
            self.failure = Failure(tool, error_class, self.steps)
        elif self.failure is not None and self.failure.tool == tool:
            self.failure = None

    def recent_failure(self, steps: int) -> Failure | None:
        return self.failure if self.failure and self.steps - self.failure.step < steps else None

    def extend_loop(self) -> None:
        if self.span is not None:
            self.span = LoopSpan(self.span.first_step, self.steps, self.span.before)

    def is_waiting(self) -> bool:
        return self.window_before_wait is not None

    def note_new_evidence(self, now: float, value: bytes | None) -> None:
        self.evidence.moved_at = self.idle_since = now
        self.stalled = False
        self.at_evidence = Totals(self.steps, self.tokens, self.usd)
        self.window.replies, self.polling_since = b"", None
        if self.lives.awaits_news:
            self.lives.note_evidence(value)
        if self.leases.leased_since_evidence:
            self.leases.forgive_renewals()

    def note_progress(self, now: float, steps_excused: int, value: bytes | None = None) -> None:
        """New `progress` or a newly verified effect. A step is excused if its action is still to come."""
        self.note_new_evidence(now, value)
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

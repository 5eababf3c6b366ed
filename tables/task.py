"""One task of a run. Fields are stored by position: add new ones last, with a default."""

import struct

from msgspec import Struct, field

from runvitals.events import Access
from runvitals.tables.clock import Clock, FixedTime, RunTime
from runvitals.tables.compact import plain_stores
from runvitals.tables.limits import Allowance, Budget, StopReceipt
from runvitals.tables.loop.evidence import Evidence, LoopSpan, Tally, Totals
from runvitals.tables.loop.lives import EarlierLives, Restart
from runvitals.tables.loop.pace import Pace
from runvitals.tables.loop.window import Loop, Recovery, Window
from runvitals.tables.waits import Leases, Retry

_MARK = struct.Struct("<qqd")
"""`Totals`, packed."""
_pack_mark, _LATEST_MARKS = _MARK.pack, slice(-12 * _MARK.size, None)


class Poll(Struct, array_like=True, frozen=True, gc=False):
    """A call of a tool that the policy allows to give the same answer for a while."""

    tool: str
    until: RunTime
    is_repeat: bool


class Failure(Struct, array_like=True, frozen=True, gc=False):
    tool: str
    error_class: str
    step: int


class LastAction(Struct, array_like=True, frozen=True, gc=False):
    tool: str
    error_class: str | None
    missing: str | None
    """What it lacked to be judged: "signature" or "evidence"."""
    retry: Retry | None
    batch: str | int | None = None
    """Kept only with a fatal error, which the rest of its batch must not hide."""
    poll: Poll | None = None
    is_paced: bool = False


class Flight(Struct, array_like=True, gc=False):
    """A call that has begun. It counts as in flight only `until` its timeout."""

    until: RunTime
    tool: str = ""
    since: FixedTime = 0.0
    signature: str | None = None
    access: Access | None = None
    relayed: bool | None = None
    is_declared: bool = False
    """An `effect_intent` has come during it."""


@plain_stores
class Task(Struct, array_like=True, gc=False):
    """The part of a run that is replaced when it begins afresh."""

    started_at: RunTime = 0.0
    steps: int = 0
    tokens: int = 0
    last_action: LastAction | None = None
    evidence: Evidence = field(default_factory=Evidence)
    window: Window = field(default_factory=Window)
    window_before_wait: Window | None = None
    """Set while a lease is valid. A release brings it back, which drops the steps made meanwhile."""
    calls_until: dict[str, RunTime] | None = None
    """What older versions kept in place of `calls`."""
    leases: Leases = field(default_factory=Leases)
    budget: Budget = field(default_factory=Budget)
    stop: StopReceipt = field(default_factory=StopReceipt)
    idle_since: RunTime = 0.0
    stalled: bool = False
    events_lost: int = 0
    usd: float = 0.0
    allowance: Allowance = field(default_factory=Allowance)
    failure: Failure | None = None
    """The latest, until that tool succeeds."""
    at_evidence: Totals = Totals()
    span: LoopSpan | None = None
    lives: EarlierLives = field(default_factory=EarlierLives)
    """The same object in each task of a run."""
    polling_since: RunTime | None = None
    loop_stands_until: RunTime | None = None
    """Until when a final stop does not cover a loop."""
    earlier_evidence: bytes = b""
    """The latest values of `at_evidence`. A loop's first lap may have been new, and is known only later."""
    calls: dict[str, Flight] = field(default_factory=dict)
    intent_after: int = -1
    """How many steps had ended at the latest `effect_intent`."""
    stepped_at: FixedTime | None = None
    """When the last step ended, unless a model call has come since."""
    has_called_a_model: bool = False
    pace: Pace | None = None
    tally: Tally | None = None
    unsigned: int = 0
    unjudged: int = 0
    """Steps that came with no signature or no evidence. `unsigned` counts the former."""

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

    def has_paused(self, at: float, flight: Flight | None, least_s: float) -> bool:
        """In the call that ended `at`, or in the gap before it unless a model was thinking."""
        began_at = flight.since if flight else at
        return at - began_at >= least_s or began_at - (self.stepped_at or began_at) >= least_s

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

    def evidence_before(self, step: int) -> Totals:
        """The totals at the last new evidence before that step, or else at the earliest that is kept."""
        marks = [Totals(*mark) for mark in _MARK.iter_unpack(self.earlier_evidence)] + [self.at_evidence]
        return next((mark for mark in reversed(marks) if mark.steps < step), marks[0])

    def steps_in_all(self) -> int:
        return self.lives.steps + self.steps

    def is_waiting(self) -> bool:
        return self.window_before_wait is not None

    def note_new_evidence(self, now: float, value: bytes | None, cause: Recovery = "results") -> None:
        self.evidence.moved_at = self.idle_since = now
        self.stalled = False
        if self.tokens or self.usd:
            last = self.at_evidence
            mark = _pack_mark(last.steps, last.tokens, last.usd)
            self.earlier_evidence = (self.earlier_evidence + mark)[_LATEST_MARKS]
        self.at_evidence = Totals(self.steps, self.tokens, self.usd)
        self.window.replies = b""
        self.polling_since = None
        if self.lives.awaits_news:
            stood = self.standing_loop()
            self.lives.note_evidence(value)
            if stood is not None and self.standing_loop() is None:
                self.window.cleared_by = cause
        if self.leases.leased_since_evidence:
            self.leases.forgive_renewals()

    def note_progress(self, now: float, steps_excused: int, value: bytes | None = None) -> None:
        """New `progress` or a newly verified effect. A step is excused if its action is still to come."""
        self.note_new_evidence(now, value, "progress")
        self.window.clear("progress", steps_excused)
        if self.window_before_wait is not None:
            self.window_before_wait.clear("progress", steps_excused)

    def restart_stall_timer(self, now: float) -> None:
        self.idle_since, self.stalled = now, False

    def no_call_in_flight(self, clock: Clock) -> bool:
        return not self.calls or clock.passed(max(call.until for call in self.calls.values()))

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

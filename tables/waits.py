"""What explains a run's standing still: its leases, and retries that keep to their policy."""

from typing import Literal

from msgspec import Struct, field

from runvitals.events import Action, Lease, RetryPolicy
from runvitals.tables.clock import Clock, FixedTime, StatedTime
from runvitals.tables.compact import keep_latest

MAX_LEASES = 256
REMEMBERED_BATCHES = 8

Flaw = Literal["no_owner", "no_expiry", "lapsed", "owner_changed", "too_many_renewals"]


class HeldLease(Struct, array_like=True, gc=False):
    lease_id: str
    kind: Literal["approval", "dependency"]
    owner: str | None
    first_owner: str | None
    expires_at: StatedTime
    can_resume: bool
    flaw: Flaw | None
    """None while the lease is valid."""


class Leases(Struct, array_like=True, gc=False):
    held: dict[str, HeldLease] = field(default_factory=dict)
    """All that were not released, valid or not, oldest first."""
    next_expiry: FixedTime | None = None
    """Of the valid leases. None when there is none."""
    renewals: int = 0
    """Renewals and further leases since the last new evidence."""
    leased_since_evidence: bool = False
    counted_batches: tuple[str | int, ...] = ()

    def take(self, event: Lease, now: float, max_renewals: int) -> None:
        previous = self.held.pop(event.lease_id, None)
        self._count(event, is_renewal=previous is not None)
        first_owner = (previous and previous.first_owner) or event.owner
        flaw: Flaw | None = None
        if (previous and previous.flaw == "owner_changed") or (event.owner and event.owner != first_owner):
            flaw = "owner_changed"
        elif not event.owner:
            flaw = "no_owner"
        elif event.expires_at is None:
            flaw = "no_expiry"
        elif event.expires_at <= now:
            flaw = "lapsed"
        elif self.renewals > max_renewals:
            flaw = "too_many_renewals"
        self.held[event.lease_id] = HeldLease(
            event.lease_id,
            event.kind,
            event.owner or first_owner,
            first_owner,
            event.expires_at or 0.0,
            bool(event.resume_ref),
            flaw,
        )
        if len(self.held) > MAX_LEASES:
            least_useful = min(self.held.values(), key=lambda lease: (lease.flaw is None, lease.expires_at))
            del self.held[least_useful.lease_id]
        self.find_next_expiry()

    def release(self, lease_id: str) -> None:
        self.held.pop(lease_id, None)
        self.find_next_expiry()

    def lapse(self, clock: Clock) -> None:
        for lease in self.valid():
            if clock.passed(lease.expires_at):
                lease.flaw = "lapsed"
        self.find_next_expiry()

    def forgive_renewals(self) -> None:
        self.renewals, self.leased_since_evidence, self.counted_batches = 0, False, ()

    def valid(self) -> list[HeldLease]:
        return [lease for lease in self.held.values() if lease.flaw is None]

    def approvals(self) -> list[HeldLease]:
        return [lease for lease in self.held.values() if lease.kind == "approval"]

    def _count(self, event: Lease, is_renewal: bool) -> None:
        if is_renewal:
            self.renewals += 1
        elif event.batch not in self.counted_batches:
            self.renewals += self.leased_since_evidence
            if event.batch is not None:
                self.counted_batches = (*self.counted_batches, event.batch)[-REMEMBERED_BATCHES:]
        self.leased_since_evidence = True

    def find_next_expiry(self) -> None:
        self.next_expiry = min((lease.expires_at for lease in self.valid()), default=None)


MAX_RETRY_POLICIES = 16
MAX_RETRIED_CALLS = 32
MAX_BACKOFFS = 8
BACKOFF_RATE, BACKOFF_ATTEMPTS = 1.5, 8
LEAST_BACKOFF_S = 0.2
"""A shorter gap is a busy machine's, and no sleep."""
TIMER_TOLERANCE = 0.9
"""Sleeps end a little early, and the two events are stamped a little late."""


class Backoff(Struct, array_like=True, frozen=True, gc=False):
    errors: tuple[str, ...]
    max_attempts: int
    interval_s: float
    rate: float
    max_delay_s: float | None
    jitter: float

    def shortest_wait_before(self, attempt: int) -> float:
        wait = self.interval_s * self.rate ** min(attempt - 2, 100)  # a greater power could overflow
        if self.max_delay_s is not None:
            wait = min(wait, self.max_delay_s)
        return wait * TIMER_TOLERANCE * (1 - self.jitter)


class Attempt(Struct, array_like=True, frozen=True, gc=False):
    """The latest failure of one call."""

    number: int
    at: FixedTime
    kept_waits: bool
    was_last: bool
    gap_s: float = 0.0


class Retry(Struct, array_like=True, frozen=True, gc=False):
    """A failure that its policy explains. With no `policy`, its growing gaps do."""

    policy: str
    attempt: int
    max_attempts: int
    retry_at: FixedTime | None


class Retries(Struct, array_like=True, gc=False):
    policies: dict[str, Backoff] = field(default_factory=dict)
    attempts: dict[str, Attempt] = field(default_factory=dict)
    undeclared: dict[str, Attempt] | None = None

    def declare(self, event: RetryPolicy) -> None:
        backoff = Backoff(
            tuple(event.errors),
            event.max_attempts,
            event.interval_s,
            event.backoff_rate or 2.0,
            event.max_delay_s,
            event.jitter or 0.0,
        )
        keep_latest(self.policies, event.name, backoff, MAX_RETRY_POLICIES)

    def explain(self, action: Action, at: float, idle_since: float) -> Retry | None:
        """Record the action as an attempt, and return it as a retry if its policy allows it."""
        call = action.signature or action.tool
        previous = self.attempts.pop(call, None)
        backoff = self.policies.get(action.retry_policy or "")
        if backoff is None or action.retry_policy is None or not action.error_class:
            return None
        if previous is not None and action.attempt == 1 and idle_since > previous.at:
            previous = None  # the run gave that call up and got on, so this is a new round
        attempt = _next_attempt(previous, action.attempt, at, backoff)
        keep_latest(self.attempts, call, attempt, MAX_RETRIED_CALLS)
        covered = action.error_class in backoff.errors or "*" in backoff.errors
        if covered and attempt.kept_waits and attempt.number < backoff.max_attempts:
            return Retry(action.retry_policy, attempt.number, backoff.max_attempts, action.retry_at)
        return None

    def infer(self, signature: str, at: float, idle_since: float) -> Retry | None:
        """Of a failure that names no policy. It takes two gaps to show that a call is backing off."""
        attempts = self.undeclared = self.undeclared or {}
        last = attempts.get(signature)
        if last is None or idle_since > last.at:
            attempt = Attempt(1, at, True, False)
        else:
            gap_s = at - last.at
            grows = last.kept_waits and gap_s + 1e-6 >= BACKOFF_RATE * last.gap_s
            attempt = Attempt(last.number + 1, at, grows, False, gap_s)
        keep_latest(attempts, signature, attempt, MAX_BACKOFFS)
        backs_off = attempt.kept_waits and attempt.gap_s >= LEAST_BACKOFF_S
        is_retry = backs_off and 2 < attempt.number <= BACKOFF_ATTEMPTS
        return Retry("", attempt.number, BACKOFF_ATTEMPTS, None) if is_retry else None


def _next_attempt(previous: Attempt | None, declared: int | None, at: float, backoff: Backoff) -> Attempt:
    was_last = (declared or 0) >= backoff.max_attempts
    if previous is None or (previous.was_last and declared == 1):
        return Attempt(declared or 1, at, True, was_last)
    # Counting for ourselves stops a call that is "attempt 1" every time from hiding a loop.
    number = max(declared or 1, previous.number + 1)
    waited = at - previous.at + 1e-6 >= backoff.shortest_wait_before(number)
    return Attempt(number, at, previous.kept_waits and waited, was_last)

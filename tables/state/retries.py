"""Declared retry policies, and whether a failing call is keeping to its own."""

from msgspec import Struct, field

from runvitals.events import Action, RetryPolicy

MAX_RETRY_POLICIES = 16
MAX_RETRIED_CALLS = 32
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
    at: float
    kept_waits: bool
    was_last: bool


class Retry(Struct, array_like=True, frozen=True, gc=False):
    """A failure that its policy explains."""

    policy: str
    attempt: int
    max_attempts: int
    retry_at: float | None


class Retries(Struct, array_like=True, gc=False):
    policies: dict[str, Backoff] = field(default_factory=dict)
    attempts: dict[str, Attempt] = field(default_factory=dict)

    def declare(self, event: RetryPolicy) -> None:
        self.policies.pop(event.name, None)
        self.policies[event.name] = Backoff(
            tuple(event.errors),
            event.max_attempts,
            event.interval_s,
            event.backoff_rate or 2.0,
            event.max_delay_s,
            event.jitter or 0.0,
        )
        if len(self.policies) > MAX_RETRY_POLICIES:
            del self.policies[next(iter(self.policies))]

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
        self.attempts[call] = attempt
        if len(self.attempts) > MAX_RETRIED_CALLS:
            del self.attempts[next(iter(self.attempts))]
        covered = action.error_class in backoff.errors or "*" in backoff.errors
        if covered and attempt.kept_waits and attempt.number < backoff.max_attempts:
            return Retry(action.retry_policy, attempt.number, backoff.max_attempts, action.retry_at)
        return None


def _next_attempt(previous: Attempt | None, declared: int | None, at: float, backoff: Backoff) -> Attempt:
    was_last = (declared or 0) >= backoff.max_attempts
    if previous is None or (previous.was_last and declared == 1):
        return Attempt(declared or 1, at, True, was_last)
    # Counting for ourselves stops a call that is "attempt 1" every time from hiding a loop.
    number = max(declared or 1, previous.number + 1)
    waited = at - previous.at + 1e-6 >= backoff.shortest_wait_before(number)
    return Attempt(number, at, previous.kept_waits and waited, was_last)

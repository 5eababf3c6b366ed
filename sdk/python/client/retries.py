"""Retry policies: one declaration drives the waits and tells the monitor what to expect."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from random import SystemRandom
from typing import Any

from runvitals import events
from runvitals.client.channel import Reporter
from runvitals.client.containment import contained
from runvitals.client.current import current_run

MAX_FAILING_CALLS = 256

ErrorClass = type[BaseException] | str


@dataclass(frozen=True)
class RetryPolicy:
    """`errors` are exception types, class names, or "*" for any. `max_attempts` counts the first call.

    `jitter` is the share by which a wait may fall short, from 0 to 1.
    """

    name: str
    _: KW_ONLY
    errors: ErrorClass | Collection[ErrorClass]
    max_attempts: int
    interval_s: float
    backoff_rate: float = 2.0
    max_delay_s: float | None = None
    jitter: float = 0.0

    def covers(self, error: BaseException) -> bool:
        """Whether the error is one to retry. Subclasses count."""
        names = {"*", *(kind.__name__ for kind in type(error).__mro__)}
        return isinstance(error, Exception) and any(
            each in names if isinstance(each, str) else isinstance(error, each) for each in self._errors()
        )

    def delay_s(self, attempt: int) -> float:
        """How long to wait after this attempt, counted from 1, has failed."""
        return self._longest_delay_s(attempt) * (1 - self.jitter * SystemRandom().random())

    def tenacity(self) -> dict[str, Any]:
        """Keyword arguments for `tenacity.retry`. It also gives up when a wait would pass the deadline."""

        def should_stop(state: Any) -> bool:
            run = current_run()
            too_late = run is not None and self._longest_delay_s(state.attempt_number) >= run.remaining_s
            return bool(state.attempt_number >= self.max_attempts or too_late)

        return {
            "retry": lambda state: state.outcome.failed and self.covers(state.outcome.exception()),
            "wait": lambda state: self.delay_s(state.attempt_number),
            "stop": should_stop,
            "reraise": True,
        }

    def _errors(self) -> Collection[ErrorClass]:
        return [self.errors] if isinstance(self.errors, str | type) else self.errors

    def _longest_delay_s(self, attempt: int) -> float:
        delay = self.interval_s * float(self.backoff_rate) ** min(attempt - 1, 100)  # more could overflow
        return delay if self.max_delay_s is None else min(delay, self.max_delay_s)


class Attempts:
    """Numbers one run's attempts: the same call, made again after an error that its policy covers."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._failures: dict[str, int] = {}
        self._declared: dict[str, tuple[RetryPolicy, list[str]]] = {}

    @contained
    def number(self, action: events.Action, policy: RetryPolicy, error: BaseException | None) -> None:
        """Fill in the action's fields about retries."""
        call, error_class = action.signature or action.tool, action.error_class
        attempt = self._failures.pop(call, 0) + 1
        action.retry_policy, action.attempt = policy.name, attempt
        if error_class is None:
            return
        names = self._declare(policy, error_class if error is not None and policy.covers(error) else None)
        if attempt < policy.max_attempts and (error_class in names or "*" in names):
            self._failures[call] = attempt
            if len(self._failures) > MAX_FAILING_CALLS:
                self._failures.pop(next(iter(self._failures)), None)
            action.retry_at = action.ts + policy._longest_delay_s(attempt)

    def _declare(self, policy: RetryPolicy, covered: str | None) -> list[str]:
        """The monitor knows errors by name alone, so the policy is sent again with each new subclass."""
        known, names = self._declared.get(policy.name, (None, []))
        if known == policy and (covered is None or covered in names):
            return names
        if known != policy:
            names = [each if isinstance(each, str) else each.__name__ for each in policy._errors()]
        if covered is not None and covered not in names:
            names = [*names[: events.MAX_LIST_LENGTH - 1], covered]
        self._declared[policy.name] = policy, names
        self._reporter.emit(events.RetryPolicy, **vars(policy) | {"errors": names})
        return names

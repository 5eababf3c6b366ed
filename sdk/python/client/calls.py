"""One tool call, from its start to the `action` that ends it, and the retry policy that it may follow."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from random import SystemRandom
from typing import Any

from runvitals import events
from runvitals.client.channel import CURRENT, Reporter, unique_id
from runvitals.client.containment import contained
from runvitals.client.values import Recent
from runvitals.digests import BegunCall, StepDigests
from runvitals.events import Action, ActionStarted, CancelAcknowledged, CancelRequested

MAX_FAILING_CALLS = 256
_FROM_TOOL = "_runvitals_from_tool"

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
            run = CURRENT.get()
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


class Calls:
    """What one run's calls share."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        # The first call since one last ended. Those that begin before the next end join its batch.
        self.leader: Call | None = None
        # Those that an adapter reports, while their tools run. A decorated tool adds to one, and is no other.
        self.of_a_framework: dict[str, Call] = {}
        self._failures = Recent[str, int](MAX_FAILING_CALLS)
        self._declared: dict[str, tuple[RetryPolicy, list[str]]] = {}

    @contained
    def number_attempt(self, action: events.Action, policy: RetryPolicy, error: BaseException | None) -> None:
        """An attempt is the same call, made again after an error that its policy covers."""
        call, error_class = action.signature or action.tool, action.error_class
        attempt = self._failures.pop(call, 0) + 1
        action.retry_policy, action.attempt = policy.name, attempt
        if error_class is None:
            return
        names = self._declare(policy, error_class if error is not None and policy.covers(error) else None)
        if attempt < policy.max_attempts and (error_class in names or "*" in names):
            self._failures[call] = attempt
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
        self.reporter.emit(events.RetryPolicy, **vars(policy) | {"errors": names})
        return names


class Cancellable:
    """A call or a run. It acknowledges a request to stop by ending."""

    id: str
    _ended = False
    _cancelled_by: Reporter | None = None

    @property
    def cancel_requested(self) -> bool:
        """The client stops nothing itself: the work looks here, or its owner interrupts it."""
        return self._cancelled_by is not None

    def _request_cancel(self, by: Reporter) -> None:
        if self._cancelled_by is None:
            by.emit(CancelRequested, target=self.id)
            self._cancelled_by = by
            if self._ended:
                self._acknowledge_cancel()

    def _acknowledge_cancel(self) -> None:
        if self._cancelled_by is not None:
            self._cancelled_by.emit(CancelAcknowledged, target=self.id)


class Call(Cancellable):
    """Made by `Run.call`. Only the first of `finish`, `fail` and `abandon` counts."""

    held: str | None = None
    """If a guard holds the call: the result to give the model, in place of running it."""

    def __init__(
        self, calls: Calls, begun: BegunCall, batch: str | int | None, retry: RetryPolicy | None
    ) -> None:
        self.id = unique_id()
        self.tool = begun.tool
        self._calls = calls
        self._reporter = calls.reporter
        self._retry = retry
        self._progress: object = None
        self._begun = begun
        self._batch = batch
        if (leader := calls.leader) is None:
            calls.leader = self
        elif batch is None:
            if leader._batch is None:
                leader._batch = leader.id
            self._batch = leader._batch

    @contained
    def finish(self, result: object, *, progress: object = None, tokens: int | None = None) -> None:
        """`progress` is durable evidence of the task's state, such as a count of rows accepted."""
        if self._end():
            digests = self._reporter.digester.finish(self._begun, result)
            progress = self._progress if progress is None else progress
            self._report(digests, None, self._reporter.digest(progress), tokens)

    @contained
    def fail(
        self, error: BaseException | str, *, error_class: str | None = None, tokens: int | None = None
    ) -> None:
        """`error` is the exception or an error's text, which is digested. `error_class` is sent as it is."""
        if self._end():
            digester = self._reporter.digester
            if isinstance(error, Exception):
                mark_from_tool(error)
            if isinstance(error, BaseException):
                raised, digests = error, digester.finish(self._begun, error=error)
            else:
                raised, digests = None, digester.finish(self._begun, error, error=True)
            self._report(
                digests._replace(error_class=error_class or digests.error_class), raised, None, tokens
            )

    def abandon(self) -> None:
        """End the call with no step, as when it was interrupted and will be made again."""
        if self._end():
            self._begun = self._begun._replace(signature=None)  # Or a stop would leave it in doubt.
            self._announce(timeout_s=0)

    def _announce(self, timeout_s: Any) -> None:
        reporter = self._reporter
        reporter.put(
            ActionStarted(
                run_id=reporter.run_id,
                ts=reporter.now(),
                call_id=self.id,
                tool=self.tool,
                timeout_s=timeout_s,
                signature=self._begun.signature,
                access=self._begun.access,
            )
        )

    def _end(self) -> bool:
        if self._ended:
            return False
        self._ended = True
        self._calls.leader = None
        self._calls.of_a_framework.pop(self.id, None)
        self._acknowledge_cancel()
        return True

    def _report(
        self, digests: StepDigests, error: BaseException | None, progress: str | None, tokens: int | None
    ) -> None:
        reporter = self._reporter
        action = Action(
            run_id=reporter.run_id,
            ts=reporter.now(),
            call_id=self.id,
            tool=self.tool,
            progress=progress,
            batch=self._batch,
            tokens=tokens,
            **digests._asdict(),
        )
        if self._retry is not None:
            self._calls.number_attempt(action, self._retry, error)
        reporter.put(action)


def mark_from_tool(error: BaseException) -> None:
    """Keeping the exception instead would keep alive its frames, and every file open in them."""
    vars(error)[_FROM_TOOL] = True


def is_from_tool(error: BaseException) -> bool:
    return _FROM_TOOL in vars(error)

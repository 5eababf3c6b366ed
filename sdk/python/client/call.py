"""One tool call, from its start to the `action` that ends it."""

from typing import Any

from runvitals.client.cancellation import Cancellable
from runvitals.client.causes import mark_from_tool
from runvitals.client.channel import Reporter
from runvitals.client.containment import contained
from runvitals.client.process import unique_id
from runvitals.client.retries import Attempts, RetryPolicy
from runvitals.digests import StepDigests
from runvitals.events import Action, ActionStarted


class Calls:
    """What one run's calls share."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.attempts = Attempts(reporter)
        # The first call since one last ended. Those that begin before the next end join its batch.
        self.leader: Call | None = None
        # Those that an adapter reports, while their tools run. A decorated tool adds to one, and is no other.
        self.of_a_framework: dict[str, Call] = {}


class Call(Cancellable):
    """Made by `Run.call`. Only the first of `finish`, `fail` and `abandon` counts."""

    def __init__(
        self, calls: Calls, tool: str, arguments: object, batch: str | int | None, retry: RetryPolicy | None
    ) -> None:
        self.id = unique_id()
        self.tool = tool
        self._calls = calls
        self._reporter = calls.reporter
        self._retry = retry
        self._progress: object = None
        self._begun = calls.reporter.digester.begin(tool, arguments)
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
        if isinstance(error, BaseException) and not isinstance(error, Exception):
            self.abandon()  # A cancellation or Ctrl-C is no answer from the tool.
        elif self._end():
            digester = self._reporter.digester
            if isinstance(error, Exception):
                mark_from_tool(error)
                raised, digests = error, digester.finish(self._begun, error=error)
            else:
                raised, digests = None, digester.finish(self._begun, error, error=True)
            self._report(
                digests._replace(error_class=error_class or digests.error_class), raised, None, tokens
            )

    def abandon(self) -> None:
        """End the call with no step, as when it was interrupted and will be made again."""
        if self._end():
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
        self, digests: StepDigests, error: Exception | None, progress: str | None, tokens: int | None
    ) -> None:
        reporter = self._reporter
        action = Action(
            run_id=reporter.run_id,
            ts=reporter.now(),
            call_id=self.id,
            tool=self.tool,
            signature=digests.signature,
            result=digests.result,
            error_class=digests.error_class,
            normalizer=digests.normalizer,
            acknowledged=digests.acknowledged,
            progress=progress,
            batch=self._batch,
            tokens=tokens,
        )
        if self._retry is not None:
            self._calls.attempts.number(action, self._retry, error)
        reporter.put(action)

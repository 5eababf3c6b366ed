"""One call of the SDK's runner, and how it ended."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import agents
from agents import Agent, RunResult, RunResultStreaming, ToolApprovalItem

from runvitals.adapters.openai_agents.reading import Asked, asked_of, usage_of
from runvitals.adapters.openai_agents.unwatched import UnwatchedSpend
from runvitals.adapters.replies import Usage
from runvitals.adapters.segment import Ending, Segment, ending_of
from runvitals.client.containment import contained

MAX_PAUSED_RUNS = 10_000

WATCH: ContextVar["Watch | None"] = ContextVar("runvitals.openai_agents", default=None)

# By what they wait on, so that a resume in this process finds its run with no `run_id`.
_paused_runs: OrderedDict[int, str] = OrderedDict()


class Watch:
    """For a sub-agent, `caller` is the watch and the tool context of the call that it serves."""

    def __init__(
        self,
        segment: Segment,
        max_turns: int | None,
        run_config: object,
        aliases: Mapping[str, str],
        caller: tuple["Watch", object] | None = None,
    ) -> None:
        self.segment = segment
        self.run_config = run_config
        self.asked: Asked | None = None
        self.caller = caller
        self.begun: WeakSet[object] = WeakSet()
        self.turns = 0
        self.has_output = False
        self.idle_since_handoff = False
        self._root: Watch = caller[0]._root if caller else self
        self._unwatched: UnwatchedSpend | None = None
        self._max_turns = max_turns
        self._aliases = aliases

    @contextmanager
    def active(self) -> Iterator[None]:
        """The SDK's tasks inherit this from here. An exception ends the run, and passes."""
        token = WATCH.set(self)
        try:
            with self.segment.run.active():
                yield
        except BaseException as error:
            self.stop_on(error)
            raise
        finally:
            WATCH.reset(token)

    def name_agent(self, agent: Agent[Any]) -> None:
        self.segment.run.handoff(self._aliases.get(agent.name, agent.name))

    def expect_unwatched(self, agent: Agent[Any], usage: agents.Usage) -> None:
        spend = self._root._unwatched = self._root._unwatched or UnwatchedSpend(usage)
        spend.models.append(asked_of(agent, self.run_config, []).model)

    def note_reported(self, usage: Usage) -> None:
        if spend := self._root._unwatched:
            spend.leave_out(usage)

    @contained
    def report_unwatched(self) -> None:
        """Only a root has any. Call it while none of its calls is in flight."""
        spend, self._unwatched = self._unwatched, None
        for usage in spend.requests() if spend else ():
            self.segment.run.model_call(**usage)

    @contained
    def sub_agent(self, agent: str, max_turns: int, run_config: object, context: object) -> "Watch":
        return Watch(
            self.segment.sub_agent(agent), max_turns, run_config or self.run_config, {}, (self, context)
        )

    @contained
    def note_tool_error(self, context: object, error: Exception | str) -> None:
        if self.caller and self.caller[1] is context and isinstance(error, Exception):
            self.stop_on(error)
            self.caller[0].segment.fail(context, error)
        else:
            self.segment.fail(context, error)

    @contained
    def note_handled(self, error: Exception) -> None:
        """An error handler is about to turn this into an ordinary result."""
        self._note_model_error(error)
        self.segment.bound = self._ending_of(error) or Ending(
            cause="model_error", detail=type(error).__name__
        )

    @contained
    def stop_on(self, error: BaseException) -> None:
        self.report_unwatched()
        self._note_model_error(error)
        # The SDK wraps what a tool raises, and names the tool only in the text.
        if isinstance(error, agents.UserError | agents.ToolTimeoutError) and self.segment.calls:
            calls = list(self.segment.calls.items())
            culprit = next((key for key, call in calls if call.tool in str(error)), calls[0][0])
            raised = error.__cause__ if isinstance(error, agents.UserError) else None
            self.segment.fail(culprit, raised or error)
            self.segment.run.stop("tool_error", detail=type(raised or error).__name__)
        elif ending := self._ending_of(error):
            self.segment.run.stop(**ending)
        else:
            self.segment.stop_on(error)

    @contained
    def conclude(self, result: RunResult | RunResultStreaming) -> Ending | None:
        """Returns the ending, unless it is a pause. The caller reports it, as it may have to be awaited."""
        self.report_unwatched()
        if result.interruptions:
            self.segment.pause([item.call_id for item in result.interruptions])
            _paused_runs[_key(result.interruptions)] = self.segment.run.id
            if len(_paused_runs) > MAX_PAUSED_RUNS:
                _paused_runs.popitem(last=False)
            return None
        if self.has_output or self.segment.bound:
            return self.segment.ending()
        return Ending(cause="aborted", detail="cancelled")

    @contained
    def conclude_sub_agent(self, failed: bool) -> None:
        """Unless the tool has a failure function of its own, the SDK keeps the exception to itself."""
        run = self.segment.run
        if self.has_output:
            run.stop(**self.segment.ending())
        elif failed and self.turns == self._max_turns:
            run.stop("step_cap", detail=agents.MaxTurnsExceeded.__name__)
        elif failed:
            run.stop(None, detail="error")
        elif not run.stopped:
            self.segment.pause(None)

    def _note_model_error(self, error: BaseException) -> None:
        asked, self.asked = self.asked, None
        # A guardrail runs beside the model, and cuts it short.
        if asked and not isinstance(error, agents.InputGuardrailTripwireTriggered):
            billed = usage_of(getattr(error, "_terminal_usage", None))
            self.note_reported(billed)
            self.segment.note_model_error(error, asked.model | billed)

    def _ending_of(self, error: BaseException) -> Ending | None:
        if isinstance(error, agents.MaxTurnsExceeded):
            return Ending(cause="step_cap", detail=type(error).__name__, steps=self._max_turns)
        return ending_of(error)


def take_paused_run_id(interruptions: Sequence[ToolApprovalItem]) -> str | None:
    return _paused_runs.pop(_key(interruptions), None)


def _key(interruptions: Sequence[ToolApprovalItem]) -> int:
    return hash(frozenset((item.call_id, item.name, item.arguments) for item in interruptions))

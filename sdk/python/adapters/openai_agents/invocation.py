"""One call of the SDK's runner: what it spent, the guard's notes in it, and how it ended."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakSet

import agents
from agents import Agent, RunResult, RunResultStreaming, ToolApprovalItem
from agents.items import InputItem
from agents.models import get_default_model
from agents.run_config import DEFAULT_MAX_TURNS
from agents.usage import RequestUsage

from runvitals.adapters.invocation import AdapterOptions, Ending, Invocation, ending_of
from runvitals.client.channel import MAX_REMEMBERED
from runvitals.client.containment import contained
from runvitals.client.run import Run
from runvitals.client.values import Recent
from runvitals.messages.parts import Answer, Question, dig
from runvitals.messages.usage import Usage

INVOCATION: ContextVar["AgentsInvocation | None"] = ContextVar("runvitals.openai_agents", default=None)

# By what they wait on, so that a resume in this process finds its run with no `run_id`.
_paused_runs = Recent[int, str](MAX_REMEMBERED)


class Asked(NamedTuple):
    """A model call under way."""

    model: str | None = None
    provider: str | None = None
    tier: str | None = None
    """As it was asked for, since the SDK drops the one that the answer names."""
    max_tokens: int | None = None
    question: Question = Question()

    def answer(self, used: agents.Usage | RequestUsage | None) -> Answer:
        usage = None
        if used and (used.total_tokens or used.input_tokens or used.output_tokens):
            usage = Usage(
                used.input_tokens or max(used.total_tokens - used.output_tokens, 0),
                used.input_tokens_details.cached_tokens,
                getattr(used.input_tokens_details, "cache_write_tokens", None),
                used.output_tokens,
                tier=self.tier,
            )
        return Answer(model=self.model, provider=self.provider, usage=usage)


class _Note(NamedTuple):
    """A guard's note, and where it stands in the model's input."""

    in_history: InputItem
    place: int
    after: list[Any]


class _UnwatchedSpend:
    """What one turn's sub-agents spend where no hook of ours sees them, as under `agent.as_tool`.

    The SDK adds every sub-agent's requests, watched or not, to their root's usage.
    """

    def __init__(self, usage: agents.Usage) -> None:
        self.models: set[Asked] = set()
        self.reported: Counter[object] = Counter()
        self._usage = usage
        self._first = len(usage.request_usage_entries)

    def answers(self) -> Iterator[Answer]:
        """The SDK does not say whose each was, so a model is named only if they all had the same."""
        asked = next(iter(self.models)) if len(self.models) == 1 else Asked()
        for answer in map(asked.answer, self._usage.request_usage_entries[self._first :]):
            self.reported[_size(answer)] -= 1
            if self.reported[_size(answer)] < 0:
                yield answer


class AgentsInvocation(Invocation):
    """`arguments` are the runner's. A sub-agent's `caller` is the invocation and call that it serves."""

    def __init__(
        self,
        run: Run,
        options: AdapterOptions,
        arguments: Mapping[str, Any],
        aliases: Mapping[str, str],
        caller: tuple["AgentsInvocation", object] | None = None,
    ) -> None:
        super().__init__(run, options, is_sub_agent=caller is not None)
        self.asked: Asked | None = None
        self.begun: WeakSet[object] = WeakSet()
        self.turns = 0
        self.has_output = False
        self.idle_since_handoff = False
        self._run_config: object = arguments.get("run_config") or (caller and caller[0]._run_config)
        self._session = arguments.get("session")
        self._aliases = aliases
        self._caller = caller
        self._root: AgentsInvocation = caller[0]._root if caller else self
        self._unwatched: _UnwatchedSpend | None = None
        self._notes: list[_Note] = []
        self._unsaved_notes: list[Any] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        """The SDK's tasks inherit this from here. An exception ends the run, and passes."""
        token = INVOCATION.set(self)
        try:
            with self.run.active():
                yield
        except BaseException as error:
            self.stop_on(error)
            raise
        finally:
            INVOCATION.reset(token)

    def name_agent(self, agent: Agent[Any]) -> None:
        self.run.handoff(self._aliases.get(agent.name, agent.name))

    def ask(self, agent: Agent[Any], items: list[Any]) -> Asked:
        config = self._run_config
        overrides = config if isinstance(config, dict) else getattr(config, "__dict__", {})
        model = overrides.get("model") or agent.model or get_default_model()
        settings = agent.model_settings.resolve(overrides.get("model_settings"))
        name = getattr(model, "model", model)
        # As in "litellm/anthropic/NAME".
        *_, provider, name = [None, *name.split("/")] if isinstance(name, str) else [None, None]
        tier = dig(settings.extra_body, "service_tier") or dig(settings.extra_args, "service_tier")
        is_conversation = any(item.get("role") == "assistant" or "call_id" in item for item in items)
        question = Question([agent.name, *items] if items and not is_conversation else None)
        return Asked(name, provider, tier, settings.max_tokens, question)

    def steer(self, agent: Agent[Any], items: list[Any]) -> None:
        """`items` is this request's own list, so the earlier notes go back into it too.

        Claude binds its thinking to all that came before, and refuses a history that has lost a message.
        An input filter would reach sub-agents that are not watched.
        """
        for note in self._notes:
            if items[note.place - 1 : note.place] == note.after:
                items.insert(note.place, note.in_history.raw_item)
        if text := self.run.steer():
            item: Any = {"role": "user", "content": text}
            self._notes.append(_Note(InputItem(agent, item), len(items), items[-1:]))
            self._unsaved_notes.append(item)
            items.append(item)

    async def save_notes(self) -> None:
        """Call it when the model has answered, and before the SDK saves that answer to the session."""
        notes, self._unsaved_notes = self._unsaved_notes, []
        if notes and self._session is not None:
            await self._session.add_items(notes)

    @contained
    def _leave_notes_in(self, result: Any) -> None:
        """So that a next turn, or a resume, which is made of the result has them too."""
        notes, self._notes = self._notes, []
        histories = [result.new_items, getattr(result, "_model_input_items", [])] if notes else []
        for history in {id(each): each for each in histories if each}.values():
            items = [[] if isinstance(each, ToolApprovalItem) else [each.to_input_item()] for each in history]
            for note in reversed(notes):
                place = next((at for at, item in enumerate(items, 1) if item == note.after), 0)
                history.insert(place, note.in_history)

    def expect_unwatched(self, agent: Agent[Any], usage: agents.Usage) -> None:
        spend = self._root._unwatched = self._root._unwatched or _UnwatchedSpend(usage)
        spend.models.add(self.ask(agent, [])._replace(max_tokens=None))

    def note_cost(self, answer: Answer, reply: str | None = None) -> None:
        if spend := self._root._unwatched:
            spend.reported[_size(answer)] += 1
        super().note_cost(answer, reply)

    @contained
    def report_unwatched(self) -> None:
        """Only a root has any. Call it while none of its calls is in flight."""
        spend, self._unwatched = self._unwatched, None
        for answer in spend.answers() if spend else ():
            self.note_cost(answer)

    @contained
    def for_sub_agent(self, agent: str, arguments: Mapping[str, Any], context: object) -> "AgentsInvocation":
        options = AdapterOptions(max_steps=arguments.get("max_turns") or DEFAULT_MAX_TURNS)
        return AgentsInvocation(self.child_run(agent), options, arguments, {}, (self, context))

    @contained
    def note_tool_error(self, context: object, error: Exception | str) -> None:
        if self._caller and self._caller[1] is context and isinstance(error, Exception):
            self.stop_on(error)
            self._caller[0].fail(context, error)
        else:
            self.fail(context, error)

    @contained
    def note_handled(self, error: Exception) -> None:
        """An error handler is about to turn this into an ordinary result."""
        self._note_model_error(error)
        self.bound = self._ending_of(error) or Ending(cause="model_error", detail=type(error).__name__)

    def stop_on(self, error: BaseException) -> None:
        contained(self._stop_on)(error)

    def _stop_on(self, error: BaseException) -> None:
        self.report_unwatched()
        self._note_model_error(error)
        if run_data := getattr(error, "run_data", None):
            self._leave_notes_in(run_data)
        # The SDK wraps what a tool raises, and names the tool only in the text.
        if isinstance(error, agents.UserError | agents.ToolTimeoutError) and self.calls:
            calls = list(self.calls.items())
            culprit = next((key for key, call in calls if call.tool in str(error)), calls[0][0])
            raised = error.__cause__ if isinstance(error, agents.UserError) else None
            self.fail(culprit, raised or error)
            self.run.stop("tool_error", detail=type(raised or error).__name__)
        elif ending := self._ending_of(error):
            self.run.stop(**ending)
        else:
            super().stop_on(error)

    @contained
    def conclude(self, result: RunResult | RunResultStreaming) -> Ending | None:
        """Returns the ending, unless it is a pause. The caller reports it, as it may have to be awaited."""
        self.report_unwatched()
        self._leave_notes_in(result)
        if result.interruptions:
            self.pause([item.call_id for item in result.interruptions])
            _paused_runs[_key(result.interruptions)] = self.run.id
            return None
        if self.has_output or self.bound:
            return self.ending()
        return Ending(cause="aborted", detail="cancelled")

    @contained
    def conclude_sub_agent(self, failed: bool) -> None:
        """Unless the tool has a failure function of its own, the SDK keeps the exception to itself."""
        run = self.run
        if self.has_output:
            run.stop(**self.ending())
        elif failed and self.turns == self._options.get("max_steps"):
            run.stop("step_cap", detail=agents.MaxTurnsExceeded.__name__)
        elif failed:
            run.stop(None, detail="error")
        elif not run.stopped:
            self.pause(None)

    def _note_model_error(self, error: BaseException) -> None:
        asked, self.asked = self.asked, None
        # A guardrail runs beside the model, and cuts it short.
        if asked and not isinstance(error, agents.InputGuardrailTripwireTriggered):
            self.note_model_error(error, asked.answer(getattr(error, "_terminal_usage", None)))

    def _ending_of(self, error: BaseException) -> Ending | None:
        if isinstance(error, agents.MaxTurnsExceeded):
            return Ending(cause="step_cap", detail=type(error).__name__, steps=self._options.get("max_steps"))
        return ending_of(error)


def take_paused_run_id(interruptions: Sequence[ToolApprovalItem]) -> str | None:
    return _paused_runs.pop(_key(interruptions), None)


def _key(interruptions: Sequence[ToolApprovalItem]) -> int:
    return hash(frozenset((item.call_id, item.name, item.arguments) for item in interruptions))


def _size(answer: Answer) -> object:
    return answer.usage and (answer.usage.input, answer.usage.output)

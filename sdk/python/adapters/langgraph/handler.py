"""Turns LangChain's callbacks into a run's events."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack
from uuid import UUID

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.types import Command

from runvitals.adapters.invocation import AdapterOptions, Ending, Invocation, start_run
from runvitals.adapters.langgraph.scope import Asked, Scope, hidden_cap, input_of, note_in, question_of
from runvitals.client.channel import CURRENT
from runvitals.client.client import Client
from runvitals.client.containment import contained, log
from runvitals.client.run import Run
from runvitals.messages.parts import Answer, Call, dig

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware

    from runvitals.guard import Guard


class CallHeld(ToolInvocationError):
    """A callback can only raise. By default, `ToolNode` shows the model the message of this kind of error."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


class _Chain(NamedTuple):
    scope: Scope
    name: str


class RunvitalsHandler(GraphCallbackHandler):
    """Reports each call of a graph as a run. One handler may serve any number of calls at once."""

    # Otherwise an async graph calls it in a thread, and its tools would not see the current run.
    run_inline = True
    # For a guard's stop or hold, since every other error is contained.
    raise_error = True

    def __init__(self, client: Client, agent: str | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._client = client
        self._agent = agent
        self._options = options
        self._chains: dict[UUID | None, _Chain] = {}
        self._tools: dict[UUID | None, Scope] = {}
        self._permit(options.get("guard"))
        if options.get("outcome") is not None:
            # The check must not block an event loop. LangChain awaits a coroutine in sync graphs too.
            vars(self)["on_chain_end"] = self._on_chain_end_async

    def run_for(self, config: RunnableConfig) -> Run | None:
        """The run of the node that was given `config`. A tool can use `runvitals.current_run()`."""
        chain = self._chains.get(getattr(config.get("callbacks"), "parent_run_id", None))
        return chain.scope.started().run if chain else None

    def middleware(self, guard: "Guard | None" = None) -> "AgentMiddleware[Any, Any]":
        """For `create_agent`: shows the guard's notes to the model, and ends the agent with a message."""
        from runvitals.adapters.langgraph.middleware import GuardMiddleware

        self._permit(guard)
        return GuardMiddleware(_scope_for)

    def steering(self, guard: "Guard | None" = None) -> Runnable[LanguageModelInput, LanguageModelInput]:
        """For any graph, as `handler.steering(guard) | model`: shows the notes, and raises `GuardStop`."""
        self._permit(guard)
        return RunnableLambda(_steered, name="runvitals_guard")

    @contained
    def on_chain_start(self, serialized: object, inputs: object, *, run_id: UUID, **details: Any) -> None:
        name, parent = details.get("name") or "", details.get("parent_run_id")
        metadata = details.get("metadata") or {}
        if parent in self._chains:
            scope = self._chains[parent].scope
        elif caller := self._tools.get(parent):
            scope = Scope(run_id, name, partial(_start_sub_agent, caller.started(), name), metadata, caller)
        else:
            name = self._agent or name
            scope = Scope(
                run_id, name, partial(self._start, name, metadata.get("thread_id"), inputs), metadata
            )
            scope.started()
        scope.calls_by_hand = metadata.get("ls_integration") != "langchain_create_agent"
        self._chains[run_id] = _Chain(scope, name)

    @contained
    def on_chain_end(self, outputs: object, *, run_id: UUID, **details: Any) -> None:
        if ended := self._end_chain(run_id, outputs):
            run, ending = ended
            run.stop(**ending)

    @contained
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if chain := self._chains.pop(run_id, None):
            chain.scope.interrupted |= isinstance(error, GraphInterrupt)
            if chain.scope.root == run_id:
                chain.scope.close(error)

    @contained
    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        if chain := self._chains.get(event.run_id):
            chain.scope.interrupted = True
            has_approver = event.status != "interrupt_after" and self._options.get("approver")
            chain.scope.is_at_breakpoint = not event.interrupts and not has_approver

    def on_chat_model_start(self, serialized: object, messages: Sequence[Any], **details: Any) -> None:
        if run := self._model_asked(messages, details):
            run._before_tool()  # A guard that cannot steer this model can still stop the run.

    @contained
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if (scope := self._scope_of(details)) and (asked := scope.asked.pop(run_id, None)):
            reply = getattr(response.generations[0][0], "message", None)
            if isinstance(reply, AIMessage):
                scope.report_answer(asked, reply)

    @contained
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if (scope := self._scope_of(details)) and (asked := scope.asked.pop(run_id, None)):
            scope.payer().note_model_error(error, asked.model)

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        if held := self._tool_started(serialized, input_str, run_id, details):
            raise CallHeld(held)

    @contained
    def on_tool_end(self, output: object, *, run_id: UUID, **details: Any) -> None:
        if scope := self._tools.pop(run_id, None):
            scope.report_result(run_id, output)
            scope.note_handoff(output)

    @contained
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, ParentCommand):
            self.on_tool_end(error.args[0], run_id=run_id)
        elif scope := self._tools.pop(run_id, None):
            if isinstance(error, GraphBubbleUp):  # It starts again from the top when the graph resumes.
                scope.started().abandon(run_id)
            else:
                scope.started().fail(run_id, error)

    def _permit(self, guard: "Guard | None") -> None:
        if guard is not None:
            self._options["guard"] = guard

    def _scope_of(self, details: dict[str, Any]) -> Scope | None:
        chain = self._chains.get(parent := details.get("parent_run_id"))
        return chain.scope if chain else self._tools.get(parent)

    @contained
    def _model_asked(self, messages: Sequence[Any], details: dict[str, Any]) -> Run | None:
        """Returns the run, if this is a turn of its agent."""
        if not (scope := self._scope_of(details)):
            return None
        metadata = details.get("metadata") or {}
        is_aside = details["parent_run_id"] in self._tools or "lc_source" in metadata
        model = Answer(model=metadata.get("ls_model_name"), provider=metadata.get("ls_provider"))
        scope.asked[details["run_id"]] = Asked(
            model, question_of(messages[0]), is_aside, note_in(messages[0])
        )
        if is_aside or not scope.invocation:
            return None
        scope.report_unseen(messages[0])
        scope.bound_tools = (details.get("invocation_params") or {}).get("tools")
        scope.name_agent(metadata)
        return scope.invocation.run

    @contained
    def _tool_started(
        self, tool: dict[str, Any], text: str, run_id: UUID, details: dict[str, Any]
    ) -> str | None:
        """Returns the result for the model, if a guard holds the call."""
        parent, metadata = details.get("parent_run_id"), details.get("metadata") or {}
        if parent in self._tools:  # One tool's use of another is no step of the agent's.
            self._tools[run_id] = self._tools[parent]
        elif chain := self._chains.get(parent):
            invocation = chain.scope.started()
            chain.scope.name_agent(metadata)
            arguments = text if details.get("inputs") is None else details["inputs"]
            request = Call(details.get("tool_call_id"), tool["name"], arguments)
            annotations = dig(metadata, "mcp", "tool", "annotations") or metadata
            if held := invocation.begin(run_id, request, annotations=annotations, may_hold=True):
                return held
            self._tools[run_id] = chain.scope
            # A node runs in its own copy of the context, so this never reaches the graph's caller.
            CURRENT.set(invocation.run)
        return None

    def _start(self, agent: str, thread_id: object, inputs: object) -> Invocation:
        run_id = self._options.get("run_id") or (None if thread_id is None else f"{agent}:{thread_id}")
        options: AdapterOptions = {**self._options, "run_id": run_id}
        invocation = Invocation(start_run(self._client, agent, options), options)
        if run_id is None:
            return invocation
        if thread_id is not None:  # Its approval is over when it goes on, with an answer or a new message.
            invocation.release_approval()
        if inputs is not None and not isinstance(inputs, Command):
            invocation.note_input(*input_of(inputs))
        return invocation

    @contained
    def _end_chain(self, run_id: UUID, outputs: object) -> tuple[Run, Ending] | None:
        chain = self._chains.pop(run_id, None)
        if chain is None or (invocation := chain.scope.invocation) is None:
            return None
        if chain.scope.root != run_id:
            invocation.bound = hidden_cap(chain.name, outputs) or invocation.bound
            return None
        ending = chain.scope.close()
        return (invocation.run, ending) if ending else None

    async def _on_chain_end_async(self, outputs: object, *, run_id: UUID, **details: Any) -> None:
        if ended := self._end_chain(run_id, outputs):
            run, ending = ended
            await run.stop_async(**ending)


def _start_sub_agent(caller: Invocation, agent: str) -> Invocation:
    return Invocation(caller.child_run(agent), {}, is_sub_agent=True)


def _steered(prompt: LanguageModelInput, config: RunnableConfig) -> LanguageModelInput:
    """Shows the guard's notes to a model, which a callback cannot do."""
    if not (scope := _scope_for(config)):
        return prompt
    if isinstance(prompt, PromptValue):
        messages = prompt.to_messages()
    else:
        messages = convert_to_messages([prompt] if isinstance(prompt, str) else prompt)
    note = scope.steer(messages)
    noted = scope.with_notes(messages) + ([HumanMessage(note)] if note else [])
    return noted if len(noted) > len(messages) else prompt


def _scope_for(config: RunnableConfig) -> Scope | None:
    """Under whichever handler this call has, which need not be the one that made the middleware."""
    callbacks = config.get("callbacks")
    for handler in getattr(callbacks, "handlers", ()):
        if isinstance(handler, RunvitalsHandler):
            return handler._scope_of(vars(callbacks))
    log.warning("runvitals: the guard sees nothing, since the graph's callbacks have no RunvitalsHandler")
    return None

"""Turns LangChain's callbacks into a run's events."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import Command

from runvitals.adapters.langgraph.reading import answer_of, content_of, cut_off_by, hidden_cap, latest_answers
from runvitals.adapters.langgraph.scope import Scope
from runvitals.adapters.segment import AdapterOptions, Ending, Request, Segment
from runvitals.client.client import Client
from runvitals.client.containment import contained
from runvitals.client.current import CURRENT
from runvitals.client.run import Run


class _Chain(NamedTuple):
    scope: Scope
    name: str


class RunvitalsHandler(GraphCallbackHandler):
    """Reports each call of a graph as a run. One handler may serve any number of calls at once."""

    # Otherwise an async graph calls it in a thread, and its tools would not see the current run.
    run_inline = True

    def __init__(self, client: Client, agent: str | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._client = client
        self._agent = agent
        self._options = options
        self._chains: dict[UUID | None, _Chain] = {}
        self._tools: dict[UUID | None, Segment] = {}
        if options.get("outcome") is not None:
            # The check must not block an event loop. LangChain awaits a coroutine in sync graphs too.
            vars(self)["on_chain_end"] = self._on_chain_end_async

    def run_for(self, config: RunnableConfig) -> Run | None:
        """The run of the node that was given `config`. A tool can use `runvitals.current_run()`."""
        chain = self._chains.get(getattr(config.get("callbacks"), "parent_run_id", None))
        return chain.scope.started().run if chain else None

    @contained
    def on_chain_start(self, serialized: object, inputs: object, *, run_id: UUID, **details: Any) -> None:
        name, parent = details.get("name") or "", details.get("parent_run_id")
        if parent in self._chains:
            scope = self._chains[parent].scope
        elif parent in self._tools:
            scope = Scope(run_id, partial(self._tools[parent].sub_agent, name))
        else:
            thread_id = (details.get("metadata") or {}).get("thread_id")
            scope = Scope(run_id, partial(self._start, self._agent or name, thread_id, inputs), thread_id)
            scope.started()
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

    @contained
    def on_chat_model_start(self, serialized: object, messages: Sequence[Any], **details: Any) -> None:
        chain = self._chains.get(details.get("parent_run_id"))
        if chain and (segment := chain.scope.segment):
            for answer in latest_answers(messages[0]):
                if segment.begin_unseen(answer.tool_call_id):
                    _report(segment, answer.tool_call_id, answer)

    @contained
    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        chain = self._chains.get(details.get("parent_run_id"))
        reply: BaseMessage | None = getattr(response.generations[0][0], "message", None)
        if chain and isinstance(reply, AIMessage) and (chain.scope.segment or reply.tool_calls):
            requests = {call["id"] or "": Request(call["name"], call["args"]) for call in reply.tool_calls}
            tokens = reply.usage_metadata["total_tokens"] if reply.usage_metadata else 0
            chain.scope.started().note_reply(requests, tokens, cut_off_by(reply))

    @contained
    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        parent = details.get("parent_run_id")
        if parent in self._tools:  # One tool's use of another is no step of the agent's.
            self._tools[run_id] = self._tools[parent]
        elif chain := self._chains.get(parent):
            segment = self._tools[run_id] = chain.scope.started()
            arguments = input_str if details.get("inputs") is None else details["inputs"]
            segment.begin(run_id, Request(serialized["name"], arguments), details.get("tool_call_id"))
            # A node runs in its own copy of the context, so this never reaches the graph's caller.
            CURRENT.set(segment.run)

    @contained
    def on_tool_end(self, output: object, *, run_id: UUID, **details: Any) -> None:
        if segment := self._tools.pop(run_id, None):
            _report(segment, run_id, output)

    @contained
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if segment := self._tools.pop(run_id, None):
            if isinstance(error, ParentCommand):
                _report(segment, run_id, error.args[0])
            elif isinstance(error, GraphBubbleUp):  # It starts again from the top when the graph resumes.
                segment.abandon(run_id)
            else:
                segment.fail(run_id, error)

    def _start(self, agent: str, thread_id: object, inputs: object) -> Segment:
        if thread_id is None:
            return Segment.start(self._client, agent, self._options)
        run_id = self._options.get("run_id") or f"{agent}:{thread_id}"
        segment = Segment.start(self._client, agent, {**self._options, "run_id": run_id})
        # A thread's approval is over when the thread goes on, whether with an answer or a new message.
        segment.release_approval()
        if inputs is not None and not isinstance(inputs, Command):
            segment.run.user_input()
        return segment

    @contained
    def _end_chain(self, run_id: UUID, outputs: object) -> tuple[Run, Ending] | None:
        chain = self._chains.pop(run_id, None)
        if chain is None or (segment := chain.scope.segment) is None:
            return None
        if chain.scope.root != run_id:
            segment.bound = hidden_cap(chain.name, outputs) or segment.bound
            return None
        ending = chain.scope.close()
        return (segment.run, ending) if ending else None

    async def _on_chain_end_async(self, outputs: object, *, run_id: UUID, **details: Any) -> None:
        if ended := self._end_chain(run_id, outputs):
            run, ending = ended
            await run.stop_async(**ending)


def _report(segment: Segment, key: UUID | str, output: object) -> None:
    answer = answer_of(output)
    if not isinstance(answer, ToolMessage):
        segment.finish(key, answer)
    elif answer.status == "error":
        segment.fail(key, answer.text)
    else:
        segment.finish(key, content_of(answer))

"""The part of a graph's execution that is one run: the whole call, or a sub-agent inside a tool."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.constants import END
from langgraph.errors import GraphInterrupt, NodeTimeoutError, ParentCommand
from langgraph.types import Command

from runvitals.adapters.invocation import Ending, Invocation
from runvitals.client.containment import contained
from runvitals.messages.frameworks import langchain_answer, langchain_calls
from runvitals.messages.parts import Answer, Question, Result, dig
from runvitals.refusals import BLOCKED
from runvitals.verdicts import GUARD_NOTE_PREFIX

# By name, since they belong to the langchain package, which a LangGraph user need not have.
_LIMIT_MIDDLEWARE = ("ModelCallLimitMiddleware", "ToolCallLimitMiddleware")
_OUT_OF_STEPS = "Sorry, need more steps to process this request."
_NOTE_FIELD = "runvitals_note"


class Asked(NamedTuple):
    """A model call under way."""

    model: Answer
    """Only its model and provider, as they were asked for."""
    question: Question
    is_aside: bool
    """A tool or a middleware made it, so it costs but is no turn of the agent's."""
    note: str | None
    """The guard's, if the prompt ends in one."""


class Scope:
    """`root` is its outermost chain. Its run begins on first use: a tool's helper chain is no agent."""

    def __init__(
        self,
        root: UUID,
        agent: str,
        start: Callable[[], Invocation],
        metadata: Mapping[str, Any],
        caller: "Scope | None" = None,
    ) -> None:
        self.root = root
        self.agent = agent
        """Who is at work wherever no inner agent is."""
        self.interrupted = False
        self.is_at_breakpoint = False
        self.invocation: Invocation | None = None
        self.asked: dict[UUID, Asked] = {}
        self.bound_tools: object = None
        """Those of the last model call, in the provider's format."""
        self.calls_by_hand = True
        """Outside `create_agent` a tool may run with no callbacks, so an unseen error may be its own."""
        self._notes: dict[str | None, str] = {}
        self._start = start
        self._metadata = metadata
        self._caller = caller
        self._lock = threading.Lock()

    def started(self) -> Invocation:
        with self._lock:
            if self.invocation is None:
                self.invocation = self._start()
            return self.invocation

    def name_agent(self, metadata: Mapping[str, Any]) -> None:
        """An agent that is a node of the graph shares the graph's run."""
        name = metadata.get("lc_agent_name")
        if self.invocation:
            is_inner = name and name != self._metadata.get("lc_agent_name")
            self.invocation.run.handoff(str(name) if is_inner else self.agent)

    def note_handoff(self, output: object) -> None:
        if isinstance(output, Command) and output.graph and isinstance(output.goto, str):
            self.agent = self.agent if output.goto == END else output.goto

    def steer(self, messages: Sequence[BaseMessage]) -> str | None:
        """Returns the guard's note, or raises `GuardStop`."""
        self.report_unseen(messages)
        return self.started().run.steer()

    def with_notes(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Puts each earlier note back before the answer that it led to, where the state does not hold it.

        Claude binds its thinking to all that came before, and refuses a history that has lost a message.
        """
        noted: list[BaseMessage] = []
        for message in messages:
            note = message.response_metadata.get(_NOTE_FIELD) or self._notes.get(message.id)
            if note and note_in(noted) != note:
                noted.append(HumanMessage(note))
            noted.append(message)
        return noted

    @contained
    def report_unseen(self, messages: Sequence[BaseMessage]) -> None:
        if not (invocation := self.invocation) or not invocation.requests:
            return
        offered = {*_tool_names(self.bound_tools)}
        for answer in _latest_answers(messages):
            result = _result_of(answer)
            if result.error and not self.calls_by_hand:
                result = result._replace(error=BLOCKED)
            invocation.note_shown(result, offered)

    def report_result(self, key: Hashable, output: object) -> None:
        result = _result_of(output)
        self.started().finish(key, result.content, result.error)

    def report_answer(self, asked: Asked, message: AIMessage) -> None:
        if asked.note:
            # The answer carries it into the checkpoint. One that a node joins from chunks has only the id.
            message.response_metadata[_NOTE_FIELD] = self._notes[message.id or ""] = asked.note
        answer, calls = langchain_answer(vars(message)), langchain_calls(vars(message))
        answer = answer._replace(model=asked.model.model, provider=asked.model.provider)
        if answer.usage:  # LangChain says so where its own cache answered.
            answer = answer._replace(
                usage=answer.usage._replace(cost_usd=dig(message.usage_metadata, "total_cost"))
            )
        if not asked.is_aside and (self.invocation or calls):
            self.started().note_answer(answer, calls, asked.question)
        else:
            self.payer().note_cost(answer)

    def payer(self) -> Invocation:
        return self._caller.payer() if self._caller and not self.invocation else self.started()

    def close(self, error: BaseException | None = None) -> Ending | None:
        """If the graph returned, its ending is left for the caller to report, who may have to await it."""
        invocation = self.invocation
        if invocation is None:
            return None
        # A reader may leave the stream as soon as it sees the interrupt.
        if self.interrupted and (error is None or isinstance(error, GraphInterrupt | GeneratorExit)):
            invocation.pause(self._metadata.get("thread_id"), may_be_no_approval=self.is_at_breakpoint)
        elif error is None:
            return invocation.ending()
        elif isinstance(error, ParentCommand):
            invocation.run.stop("natural", detail="handoff")
        elif isinstance(error, NodeTimeoutError):
            invocation.run.stop("timeout", detail=type(error).__name__)
        else:
            invocation.stop_on(error)
        return None


def _result_of(output: object) -> Result:
    """From a tool's message where there is one. A `Command` holds that, or the result, in its update."""
    if isinstance(output, Command):
        answers = [message for message in _messages(output) if isinstance(message, ToolMessage)]
        output = answers[-1] if answers else output.update
    if not isinstance(output, ToolMessage):
        return Result(None, output)
    failed = output.status == "error"
    return Result(output.tool_call_id, output.text if failed else _content_of(output), failed)


def note_in(messages: Sequence[BaseMessage]) -> str | None:
    """The guard's note, if the messages end in one."""
    is_said = messages and isinstance(messages[-1], HumanMessage)
    return str(messages[-1].text) if is_said and messages[-1].text.startswith(GUARD_NOTE_PREFIX) else None


def _content_of(message: BaseMessage) -> object:
    """Without the ids of its blocks, which differ on every call."""
    if isinstance(message.content, str):
        return message.content
    return [
        {**block, "id": None} if isinstance(block, dict) and "type" in block else block
        for block in message.content
    ]


def _latest_answers(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    since_reply = takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages))
    return [message for message in since_reply if isinstance(message, ToolMessage)][::-1]


def question_of(messages: Sequence[BaseMessage]) -> Question:
    replies = [place for place, message in enumerate(messages, 1) if isinstance(message, AIMessage)]
    return Question([message.content for message in messages[max(replies, default=0) :]], len(replies))


def input_of(inputs: object) -> tuple[object, bool]:
    """What a thread was told, and whether that is no person's word."""
    try:
        last = convert_to_messages([*_messages(inputs)][-1:])[0]
    except (ValueError, NotImplementedError, IndexError):
        return inputs, False
    return _content_of(last), not isinstance(last, HumanMessage) or "lc_source" in last.additional_kwargs


def _tool_names(offered: object, depth: int = 4) -> Iterator[str]:
    """Each provider nests its tools' names in a way of its own."""
    if isinstance(offered, Mapping) and isinstance(offered.get("name"), str):
        yield offered["name"]
    elif isinstance(offered, Mapping | list | tuple) and depth:
        for each in offered.values() if isinstance(offered, Mapping) else offered:
            yield from _tool_names(each, depth - 1)


def hidden_cap(node: str, output: object) -> Ending | None:
    """These limits end the graph normally, with a message of their own making."""
    if node.startswith(_LIMIT_MIDDLEWARE) and any(each.get("jump_to") == "end" for each in _updates(output)):
        return Ending(cause="step_cap", detail=next(name for name in _LIMIT_MIDDLEWARE if name in node))
    if node == "agent" and any(getattr(each, "content", "") == _OUT_OF_STEPS for each in _messages(output)):
        return Ending(cause="step_cap", detail="remaining_steps")
    return None


def _updates(output: object) -> Iterator[Mapping[str, Any]]:
    for each in output if isinstance(output, list) else [output]:
        update = each.update if isinstance(each, Command) else each
        if isinstance(update, Mapping):
            yield update


def _messages(output: object) -> Iterator[Any]:
    for update in _updates(output):
        messages = update.get("messages")
        yield from messages if isinstance(messages, list) else [messages]

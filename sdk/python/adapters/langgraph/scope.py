"""The part of a graph's execution that is one run: the whole call, or a sub-agent inside a tool."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.constants import END
from langgraph.errors import GraphInterrupt, NodeTimeoutError, ParentCommand
from langgraph.types import Command

from runvitals.adapters.langgraph.reading import answer_of, content_of, latest_answers, reply_of, tool_names
from runvitals.adapters.replies import Question, Usage
from runvitals.adapters.segment import Ending, Segment
from runvitals.client.containment import contained
from runvitals.refusals import BLOCKED


class Asked(NamedTuple):
    """A model call under way."""

    model: Usage
    question: Question
    is_aside: bool
    """A tool or a middleware made it, so it costs but is no turn of the agent's."""


class Scope:
    """`root` is its outermost chain. Its run begins on first use: a tool's helper chain is no agent."""

    def __init__(
        self,
        root: UUID,
        agent: str,
        start: Callable[[], Segment],
        metadata: Mapping[str, Any],
        caller: "Scope | None" = None,
    ) -> None:
        self.root = root
        self.agent = agent
        """Who is at work wherever no inner agent is."""
        self.interrupted = False
        self.is_at_breakpoint = False
        self.segment: Segment | None = None
        self.asked: dict[UUID, Asked] = {}
        self.bound_tools: object = None
        """Those of the last model call, in the provider's format."""
        self.calls_by_hand = True
        """Outside `create_agent` a tool may run with no callbacks, so an unseen error may be its own."""
        self._start = start
        self._metadata = metadata
        self._caller = caller
        self._lock = threading.Lock()

    def started(self) -> Segment:
        with self._lock:
            if self.segment is None:
                self.segment = self._start()
            return self.segment

    def name_agent(self, metadata: Mapping[str, Any]) -> None:
        """An agent that is a node of the graph shares the graph's run."""
        name = metadata.get("lc_agent_name")
        if self.segment:
            is_inner = name and name != self._metadata.get("lc_agent_name")
            self.segment.run.handoff(str(name) if is_inner else self.agent)

    def note_handoff(self, output: object) -> None:
        if isinstance(output, Command) and output.graph and isinstance(output.goto, str):
            self.agent = self.agent if output.goto == END else output.goto

    def steer(self, messages: Sequence[BaseMessage]) -> str | None:
        """Returns the guard's note, or raises `GuardStop`."""
        self.report_unseen(messages)
        return self.started().run.steer()

    @contained
    def report_unseen(self, messages: Sequence[BaseMessage]) -> None:
        if not (segment := self.segment) or not segment.requests:
            return
        offered = {*tool_names(self.bound_tools)}
        for answer in latest_answers(messages):
            call_id, failed = answer.tool_call_id, answer.status == "error"
            request = segment.requests.get(call_id)
            # Where no tools were bound, only an answer shows that there is such a tool.
            known = offered if offered or failed or not request else {request.tool}
            if segment.begin_unseen(call_id, answer.text, known):
                self.report_answer(call_id, answer, None if self.calls_by_hand else BLOCKED)

    def report_answer(self, key: Hashable, output: object, error_class: str | None = None) -> None:
        segment, answer = self.started(), answer_of(output)
        if not isinstance(answer, ToolMessage):
            segment.finish(key, answer)
        elif answer.status == "error":
            segment.fail(key, answer.text, error_class)
        else:
            segment.finish(key, content_of(answer))

    def report_reply(self, asked: Asked, message: AIMessage) -> None:
        reply = reply_of(message, asked.model, asked.question)
        if not asked.is_aside and (self.segment or reply.requests):
            self.started().note_reply(reply)
        else:
            self.payer().run.model_call(**reply.usage)

    def payer(self) -> Segment:
        return self._caller.payer() if self._caller and not self.segment else self.started()

    def close(self, error: BaseException | None = None) -> Ending | None:
        """If the graph returned, its ending is left for the caller to report, who may have to await it."""
        segment = self.segment
        if segment is None:
            return None
        # A reader may leave the stream as soon as it sees the interrupt.
        if self.interrupted and (error is None or isinstance(error, GraphInterrupt | GeneratorExit)):
            segment.pause(self._metadata.get("thread_id"), may_be_no_approval=self.is_at_breakpoint)
        elif error is None:
            return segment.ending()
        elif isinstance(error, ParentCommand):
            segment.run.stop("natural", detail="handoff")
        elif isinstance(error, NodeTimeoutError):
            segment.run.stop("timeout", detail=type(error).__name__)
        else:
            segment.stop_on(error)
        return None

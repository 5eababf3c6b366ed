"""Turns Pydantic AI's hooks into a run's events, and lets a guard steer it."""

import asyncio
from contextvars import ContextVar
from copy import copy
from datetime import UTC, datetime
from typing import Any, Unpack

from pydantic_ai import AgentRunResult, DeferredToolRequests, ModelResponse, RunContext, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition

from runvitals.adapters.pydantic_ai import reporting
from runvitals.adapters.replies import Request
from runvitals.adapters.segment import AdapterOptions, Segment
from runvitals.client.client import Client
from runvitals.client.containment import contained

_IN_A_TOOL: ContextVar[bool] = ContextVar("runvitals.pydantic_ai", default=False)
_TIMER_SLACK_S = 0.05


class RunvitalsCapability(AbstractCapability[Any]):
    """Reports each run of an agent. Give it to the agent or to one run, in `capabilities`."""

    def __init__(self, client: Client, agent: str | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._client = client
        self._agent = agent
        self._options = options
        self._segment: Segment | None = None
        self._asked: tuple[RunContext[Any], ModelRequestContext] | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a client, so no agent spec can describe it."""

    async def for_run(self, ctx: RunContext[Any]) -> "RunvitalsCapability":
        return copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        segment = self._segment = self._start(ctx)
        if segment is None:
            return await handler()
        try:
            result = await handler()
        except BaseException as error:
            if self._asked:
                reporting.model_cut_short(segment, *self._asked)
            left_s = _left_s(ctx)
            # A run that is out of time is cancelled, and only its caller gets `RunTimedOut`.
            if isinstance(error, asyncio.CancelledError) and left_s is not None and left_s < _TIMER_SLACK_S:
                segment.run.stop("timeout", detail="RunTimedOut")
            else:
                contained(segment.stop_on)(error)
            raise
        if isinstance(deferred := result.output, DeferredToolRequests):
            contained(segment.pause)(ctx.conversation_id, may_be_no_approval=not deferred.approvals)
        else:
            await segment.run.stop_async(**segment.ending())
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._segment:
            reporting.answers_shown(self._segment, request_context)
            if note := self._segment.run.steer():
                ctx.enqueue(note)
        self._asked = ctx, request_context
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._asked = None
        if self._segment:
            reporting.model_replied(self._segment, request_context, response)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self._asked = None
        if self._segment:
            reporting.model_failed(self._segment, request_context, error)
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        if (segment := self._segment) is None:
            return await handler(args)
        key, request = object(), Request(tool_def.name, call.args or {})
        contained(segment.begin)(key, request, call.tool_call_id, tool_def.timeout)
        token = _IN_A_TOOL.set(True)
        try:
            with segment.run.active():
                result = await handler(args)
        except BaseException as error:
            reporting.tool_raised(segment, key, error)
            raise
        finally:
            _IN_A_TOOL.reset(token)
        reporting.tool_returned(segment, key, result)
        return result

    @contained
    def _start(self, ctx: RunContext[Any]) -> Segment:
        agent = self._agent or (ctx.agent and ctx.agent.name) or "agent"
        is_sub_agent = _IN_A_TOOL.get() and not self._options.get("detached")
        # A run that resumes after an approval has a new id, but the same conversation.
        own_id = ctx.run_id if _IN_A_TOOL.get() else ctx.conversation_id
        declared = AdapterOptions(
            timeout_s=_left_s(ctx), max_steps=ctx.usage_limits.request_limit if ctx.usage_limits else None
        )
        options = declared | self._options
        options["run_id"] = options.get("run_id") or (own_id and f"{agent}:{own_id}")
        segment = Segment.start(self._client, agent, options, is_sub_agent=is_sub_agent)
        if not _IN_A_TOOL.get():
            if ctx.messages or self._options.get("run_id"):
                segment.release_approval()
            if (prompt := reporting.prompt_of(ctx)) is not None:
                segment.note_input(prompt)
        return segment


def _left_s(ctx: RunContext[Any]) -> float | None:
    return None if ctx.deadline is None else (ctx.deadline - datetime.now(UTC)).total_seconds()

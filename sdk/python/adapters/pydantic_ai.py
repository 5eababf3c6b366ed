"""The adapter for Pydantic AI: its hooks become a run's events, and a guard may steer it."""

import asyncio
from collections.abc import Hashable
from contextvars import ContextVar
from copy import copy
from datetime import UTC, datetime
from typing import Any, Unpack

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
    exceptions,
)
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.messages import RetryFeedbackPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition

from runvitals.adapters.invocation import AdapterOptions, Invocation, start_run
from runvitals.client.client import Client
from runvitals.client.containment import contained
from runvitals.client.run import TIMER_SLACK_S
from runvitals.messages.frameworks import pydantic_ai_parts
from runvitals.messages.parts import Answer, Call, Question

__all__ = ["RunvitalsCapability"]

_IN_A_TOOL: ContextVar[bool] = ContextVar("runvitals.pydantic_ai", default=False)
# One class stands for whatever went wrong, so the text tells one such failure from another.
_TOLD_TO_THE_MODEL = (
    exceptions.ModelRetry,
    exceptions.ToolFailed,
    exceptions.ToolRetryError,
    exceptions.ToolFailedError,
)


class RunvitalsCapability(AbstractCapability[Any]):
    """Reports each run of an agent. Give it to the agent or to one run, in `capabilities`."""

    def __init__(self, client: Client, agent: str | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._client = client
        self._agent = agent
        self._options = options
        self._invocation: Invocation | None = None
        self._asked: tuple[RunContext[Any], ModelRequestContext] | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a client, so no agent spec can describe it."""

    async def for_run(self, ctx: RunContext[Any]) -> "RunvitalsCapability":
        return copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        invocation = self._invocation = self._start(ctx)
        if invocation is None:
            return await handler()
        try:
            result = await handler()
        except BaseException as error:
            if self._asked:
                _model_cut_short(invocation, *self._asked)
            left_s = _left_s(ctx)
            # A run that is out of time is cancelled, and only its caller gets `RunTimedOut`.
            if isinstance(error, asyncio.CancelledError) and left_s is not None and left_s < TIMER_SLACK_S:
                invocation.run.stop("timeout", detail="RunTimedOut")
            else:
                contained(invocation.stop_on)(error)
            raise
        if isinstance(deferred := result.output, DeferredToolRequests):
            contained(invocation.pause)(ctx.conversation_id, may_be_no_approval=not deferred.approvals)
        else:
            await invocation.run.stop_async(**invocation.ending())
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._invocation:
            _answers_shown(self._invocation, request_context)
            if note := self._invocation.run.steer():
                ctx.enqueue(note)
        self._asked = ctx, request_context
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._asked = None
        if self._invocation:
            _model_replied(self._invocation, request_context, response)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self._asked = None
        if self._invocation:
            contained(self._invocation.note_model_error)(
                error, Answer(model=request_context.model.model_name)
            )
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
        if (invocation := self._invocation) is None:
            return await handler(args)
        key, request = object(), Call(call.tool_call_id, tool_def.name, call.args or {})
        hints = tool_def.annotations
        annotations = hints and {"readOnlyHint": hints.read_only, "idempotentHint": hints.idempotent}
        if held := contained(invocation.begin)(key, request, tool_def.timeout, annotations, may_hold=True):
            raise exceptions.ToolFailed(held)
        token = _IN_A_TOOL.set(True)
        try:
            with invocation.run.active():
                result = await handler(args)
        except BaseException as error:
            _tool_raised(invocation, key, error)
            raise
        finally:
            _IN_A_TOOL.reset(token)
        _tool_returned(invocation, key, result)
        return result

    @contained
    def _start(self, ctx: RunContext[Any]) -> Invocation:
        agent = self._agent or (ctx.agent and ctx.agent.name) or "agent"
        is_sub_agent = _IN_A_TOOL.get() and not self._options.get("detached")
        # A run that resumes after an approval has a new id, but the same conversation.
        own_id = ctx.run_id if _IN_A_TOOL.get() else ctx.conversation_id
        declared = AdapterOptions(
            timeout_s=_left_s(ctx), max_steps=ctx.usage_limits.request_limit if ctx.usage_limits else None
        )
        options = declared | self._options
        options["run_id"] = options.get("run_id") or (own_id and f"{agent}:{own_id}")
        invocation = Invocation(start_run(self._client, agent, options), options, is_sub_agent=is_sub_agent)
        if not _IN_A_TOOL.get():
            if ctx.messages or self._options.get("run_id"):
                invocation.release_approval()
            if (prompt := _prompt_of(ctx)) is not None:
                invocation.note_input(prompt)
        return invocation


def _left_s(ctx: RunContext[Any]) -> float | None:
    return None if ctx.deadline is None else (ctx.deadline - datetime.now(UTC)).total_seconds()


@contained
def _prompt_of(ctx: RunContext[object]) -> object:
    """A chat's front end puts the person's new message at the end of the history."""
    if ctx.prompt is not None or not ctx.messages:
        return ctx.prompt
    return [part.content for part in ctx.messages[-1].parts if isinstance(part, UserPromptPart)] or None


@contained
def _answers_shown(invocation: Invocation, request: ModelRequestContext) -> None:
    offered = request.model_request_parameters.tool_defs
    for part in request.messages[-1].parts:
        if isinstance(part, RetryFeedbackPart):
            invocation.run.user_input(part.content, automatic=True)
        elif isinstance(part, ToolReturnPart) and part.outcome not in ("interrupted", "skipped"):
            (result,) = _read({"kind": "request", "parts": [vars(part)]})
            invocation.note_shown(result, offered)


@contained
def _model_replied(invocation: Invocation, request: ModelRequestContext, response: ModelResponse) -> None:
    """Tools that the provider ran are no steps. A failure names the model as asked for, so this does too."""
    own = [vars(part) for part in response.parts if part.part_kind in ("text", "tool-call")]
    usage = vars(response.usage) | {"cost": None}
    answer, *calls = _read(vars(response) | {"parts": own, "usage": usage})
    invocation.note_answer(answer._replace(model=request.model.model_name), calls, Question())


def _read(message: dict[str, Any]) -> list[Any]:
    return list(pydantic_ai_parts(message))


@contained
def _model_cut_short(invocation: Invocation, ctx: RunContext[object], request: ModelRequestContext) -> None:
    """A stream that a limit or its reader ends reaches no hook, but what came of it is paid for."""
    if isinstance(partial := ctx.messages[-1], ModelResponse):
        _model_replied(invocation, request, partial)


@contained
def _tool_returned(invocation: Invocation, key: Hashable, result: object) -> None:
    invocation.finish(key, result.return_value if isinstance(result, ToolReturn) else result)


@contained
def _tool_raised(invocation: Invocation, key: Hashable, error: BaseException) -> None:
    if isinstance(error, exceptions.ApprovalRequired | exceptions.CallDeferred):
        invocation.abandon(key)
    elif isinstance(error, exceptions.SkipToolExecution):
        _tool_returned(invocation, key, error.result)
    else:
        while isinstance(error, _TOLD_TO_THE_MODEL) and error.__cause__:  # It may be a timeout.
            error = error.__cause__
        invocation.fail(key, str(error) if isinstance(error, _TOLD_TO_THE_MODEL) else error)

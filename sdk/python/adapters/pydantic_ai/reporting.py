"""What Pydantic AI's messages, results and errors say about a run. Nothing here raises."""

from collections.abc import Hashable

from pydantic_ai import ModelResponse, RunContext, ToolReturn, ToolReturnPart, UserPromptPart, exceptions
from pydantic_ai.messages import RetryFeedbackPart
from pydantic_ai.models import ModelRequestContext

from runvitals.adapters.replies import Reply, Request, Usage
from runvitals.adapters.segment import Segment
from runvitals.client.containment import contained
from runvitals.refusals import DENIED

# One class stands for whatever went wrong, so the text tells one such failure from another.
_TOLD_TO_THE_MODEL = (
    exceptions.ModelRetry,
    exceptions.ToolFailed,
    exceptions.ToolRetryError,
    exceptions.ToolFailedError,
)


@contained
def prompt_of(ctx: RunContext[object]) -> object:
    """A chat's front end puts the person's new message at the end of the history."""
    if ctx.prompt is not None or not ctx.messages:
        return ctx.prompt
    return [part.content for part in ctx.messages[-1].parts if isinstance(part, UserPromptPart)] or None


@contained
def answers_shown(segment: Segment, request: ModelRequestContext) -> None:
    offered = request.model_request_parameters.tool_defs
    for part in request.messages[-1].parts:
        if isinstance(part, RetryFeedbackPart):
            segment.run.user_input(part.content, automatic=True)
        elif isinstance(part, ToolReturnPart) and segment.begin_unseen(
            part.tool_call_id, part.content, offered
        ):
            if part.outcome == "success":
                segment.finish(part.tool_call_id, part.content)
            elif part.outcome in ("interrupted", "skipped"):
                segment.abandon(part.tool_call_id)
            else:
                segment.fail(
                    part.tool_call_id, str(part.content), DENIED if part.outcome == "denied" else None
                )


@contained
def model_replied(segment: Segment, request: ModelRequestContext, response: ModelResponse) -> None:
    usage = Usage(
        model=request.model.model_name,
        provider=response.provider_name,
        input_tokens=response.usage.input_tokens,
        cached_tokens=response.usage.cache_read_tokens or None,
        cache_write_tokens=response.usage.cache_write_tokens,
        output_tokens=response.usage.output_tokens,
    )
    calls = {call.tool_call_id: Request(call.tool_name, call.args or {}) for call in response.tool_calls}
    segment.note_reply(Reply(usage, response.text or "", calls, response.finish_reason))


@contained
def model_cut_short(segment: Segment, ctx: RunContext[object], request: ModelRequestContext) -> None:
    """A stream that a limit or its reader ends reaches no hook, but what came of it is paid for."""
    if isinstance(partial := ctx.messages[-1], ModelResponse):
        model_replied(segment, request, partial)


@contained
def model_failed(segment: Segment, request: ModelRequestContext, error: Exception) -> None:
    segment.note_model_error(error, Usage(model=request.model.model_name))


@contained
def tool_returned(segment: Segment, key: Hashable, result: object) -> None:
    segment.finish(key, result.return_value if isinstance(result, ToolReturn) else result)


@contained
def tool_raised(segment: Segment, key: Hashable, error: BaseException) -> None:
    if isinstance(error, exceptions.ApprovalRequired | exceptions.CallDeferred):
        segment.abandon(key)
    elif isinstance(error, exceptions.SkipToolExecution):
        tool_returned(segment, key, error.result)
    else:
        segment.fail(key, str(error) if isinstance(error, _TOLD_TO_THE_MODEL) else error)

"""The stop cause behind providers' and frameworks' own words, for the adapters and for OTLP."""

import re
from collections.abc import Mapping
from typing import Any

from runvitals.messages.reasons import StopCause

INVALID_TOOL_CALLS = "invalid_tool_calls"

_REASONS_BY_CAUSE: dict[StopCause, str] = {
    "token_cap": "length incomplete max_tokens max_output_tokens model_length model_context_window_exceeded",
    "aborted": "refusal",
    "stop_condition": "content_filter content-filter content_filtered guardrail_intervened safety "
    "recitation blocklist prohibited_content spii",
    "model_error": f"{INVALID_TOOL_CALLS} malformed_function_call malformed_tool_use error",
}
_REASONS = {reason: cause for cause, reasons in _REASONS_BY_CAUSE.items() for reason in reasons.split()}
_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_ERRORS: dict[StopCause, re.Pattern[str]] = {
    "token_cap": re.compile(
        r"UsageLimitExceeded .*(tokens|cost)_limit"
        r"|(\w*(ContextOverflow|ContextWindowExceeded|LengthFinishReason)Error|OutputTokenLimitExceeded"
        r"|IncompleteToolCall) "
        r"|.*(context_length_exceeded|maximum context length|prompt is too long|Model token limit \("
        r"|exceeds the context window|incomplete.*max_output_tokens|finish_reason='length')"
    ),
    "step_cap": re.compile(
        r"(UsageLimitExceeded|MaxTurnsExceeded|GraphRecursionError|\w+CallLimitExceededError) "
        r"|None .*Max turns"
    ),
    "stop_condition": re.compile(
        r"(\w*TripwireTriggered|ContentFilter\w*Error|GuardStop) |None .*Guardrail tripwire|.*content.filter"
    ),
    "aborted": re.compile(r"(\w*RefusalError|GraphDrained|RunCancelled) "),
}


def cause_of_reason(reason: object) -> StopCause | None:
    """None for a finish reason that leaves the run's end natural."""
    return _REASONS.get(str(reason).lower())


def cause_of_error(error_type: str | None, message: str) -> StopCause | None:
    """For a limit or a refusal. By name, since spans have no more and the class's package may be absent."""
    described = f"{error_type} {' '.join(message[:500].split())}"
    return next((cause for cause, sign in _ERRORS.items() if sign.match(described)), None)


def reason_of_message(fields: Mapping[str, Any]) -> str | None:
    """Why a LangChain `AIMessage` is no proper answer, from its fields."""
    metadata, content = _mapping(fields.get("response_metadata")), fields.get("content")
    stated = [_mapping(metadata.get("incomplete_details")).get("reason"), *map(metadata.get, _REASON_FIELDS)]
    if reason := next(filter(cause_of_reason, stated), None):
        return str(reason)
    if fields.get("tool_calls"):
        return None
    blocks = [fields.get("additional_kwargs"), *(content if isinstance(content, list) else ())]
    if any(_mapping(block).get("refusal") for block in blocks):
        return "refusal"
    return INVALID_TOOL_CALLS if fields.get(INVALID_TOOL_CALLS) else None


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}

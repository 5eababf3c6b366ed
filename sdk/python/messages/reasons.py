"""The stop cause behind providers' and frameworks' own words."""

import re
from typing import Literal

from runvitals.messages.parts import Stop

StopCause = Literal[
    "natural",
    "done_tool",
    "approval",
    "step_cap",
    "token_cap",
    "stop_condition",
    "aborted",
    "timeout",
    "tool_error",
    "model_error",
]

INVALID_TOOL_CALLS = "invalid_tool_calls"

_REASONS_BY_CAUSE: dict[StopCause, str] = {
    "token_cap": "length incomplete max_tokens max_output_tokens model_length model_context_window_exceeded",
    "aborted": "refusal",
    "stop_condition": "content_filter content-filter content_filtered guardrail_intervened safety "
    "recitation blocklist prohibited_content spii",
    "model_error": f"{INVALID_TOOL_CALLS} malformed_function_call malformed_tool_use error",
}
_REASONS = {reason: cause for cause, reasons in _REASONS_BY_CAUSE.items() for reason in reasons.split()}
_PLAIN_ENDS = dict.fromkeys(("end_turn", "stop", "completed"), "natural") | {
    "stop_sequence": "stop_condition",
    "failed": "model_error",
}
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


def stop_for(reason: object) -> Stop | None:
    """If a provider's finish reason is one that ends the agent's loop."""
    if not isinstance(reason, str):
        return None
    cause = cause_of_reason(reason) or _PLAIN_ENDS.get(reason.lower())
    return Stop(cause, reason) if cause else None

"""What a span's error or finish reason says of how a run ended. Messages are matched, and never kept."""

import re

from runvitals.adapters.reasons import cause_of_error, cause_of_reason
from runvitals.streams.otlp.spans import Ending, Failure, RawSpan

# A resumed run comes as a new trace, so a pause would never be seen to end, and would warn for days.
PAUSED = Ending(None, "paused for approval")
ASKED_FOR_A_TOOL = ("tool-calls", "tool_calls", "tool_call", "tool_use")

_INTERRUPTS = ("GraphInterrupt", "NodeInterrupt", "GraphDrained", "ApprovalRequired", "CallDeferred")
_STATUS_ERROR = 2
# error.type is free text to a careless producer, so only what looks like a class or a code passes.
_CLASS_NAME = re.compile(r"(?:[\w<>]+\.)*(\w{1,64})", re.ASCII)
_CLASS_IN_MESSAGE = re.compile(
    r"(?:\w+\.)*([A-Z]\w{1,54}(?:Error|Exception|Exceeded|Interrupt))[:(]", re.ASCII
)
_CAUSES = {
    **dict.fromkeys(("CancelledError", "KeyboardInterrupt", "AbortError", "GeneratorExit"), "aborted"),
    **dict.fromkeys(("TimeoutError", "RunTimedOut"), "timeout"),
}


def is_paused(raw: RawSpan) -> bool:
    """Frameworks pause by raising, and some instrumentations report that as an error."""
    return _error_type(raw) in _INTERRUPTS or "pydantic_ai.tool.deferral.name" in raw.attributes


def is_handoff(raw: RawSpan) -> bool:
    return _error_type(raw) == "ParentCommand"


def failure_of(raw: RawSpan) -> Failure | None:
    """An `exception` event alone is no failure: it may record one that was handled."""
    if raw.status_code != _STATUS_ERROR and not raw.attributes.get("error.type"):
        return None
    error_type = _error_type(raw)
    cause = cause_of_error(error_type, error_message(raw)) or _CAUSES.get(error_type or "")
    return Failure(error_type, cause)


def error_message(raw: RawSpan) -> str:
    return raw.status_message or str(raw.exception.get("exception.message") or "")


def agent_ending(raw: RawSpan) -> Ending | None:
    """For an agent span that is not in error."""
    # Pydantic AI's DeferredToolRequests.
    if str(raw.attributes.get("final_result")).startswith('{"calls":['):
        return PAUSED
    # The AI SDK's step cap, its approvals and its done tools all look like this.
    if (reason := finish_reason(raw)) in ASKED_FOR_A_TOOL:
        return Ending(None, "the model had asked for a tool")
    cause = cause_of_reason(reason)
    return cause and Ending(cause, reason)


def _error_type(raw: RawSpan) -> str | None:
    for stated in (raw.attributes.get("error.type"), raw.exception.get("exception.type")):
        if stated and stated != "_OTHER" and (found := _CLASS_NAME.fullmatch(str(stated)[:300])):
            return found[1]
    found = _CLASS_IN_MESSAGE.match(raw.status_message[:300])
    return found[1] if found else None


def finish_reason(raw: RawSpan) -> str:
    reasons = raw.first("gen_ai.response.finish_reasons", "llm.finish_reason")
    return str(reasons[-1] if reasons and isinstance(reasons, list) else reasons).lower()

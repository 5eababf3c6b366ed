"""Reads GenAI and OpenInference attributes. This is the door: what it returns holds no content."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, get_args

from runvitals.digests import UNKNOWN, Digester
from runvitals.digests.canonical import parse_container
from runvitals.events import MAX_LABELS, Access
from runvitals.messages.parts import Stop, dig
from runvitals.messages.reasons import cause_of_error, cause_of_reason
from runvitals.refusals import BLOCKED, UNKNOWN_TOOL, says_no_such_tool
from runvitals.streams.importing.otlp.blindness import family_of
from runvitals.streams.importing.otlp.model_spans import ASKED_FOR_A_TOOL, finish_reason, read_model_span
from runvitals.streams.importing.otlp.spans import (
    Export,
    InvalidExport,
    RawSpan,
    Role,
    Span,
    SpanError,
    TooLarge,
    as_name,
)
from runvitals.tables.compact import fingerprint
from runvitals.times import LATEST_TIME

_OPERATIONS: dict[str, Role] = {
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "execute_tool": "tool",
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
}
_OPENINFERENCE_KINDS: dict[str, Role] = {"AGENT": "agent", "CHAIN": "chain", "LLM": "model", "TOOL": "tool"}
_DECLARED = ("task_class", "chain_id", "parent_run_id")
_MAX_RESOURCE_ATTRIBUTES = 2 * MAX_LABELS
_RESOURCE_PREFIXES = ("service.name", "runvitals.", "gen_ai.agent.call.id")
_OF_A_REQUEST = ("llm.input_messages.0.message.role", "llm.invocation_parameters")
# OpenInference names an agent's span after a method, and the Claude Agent SDK's after no agent at all.
_METHOD = re.compile(r"\.(?:_?a?execute_core|run)$|^ClaudeAgentSDK\..*")
_LABEL_PREFIX = "runvitals.label."
_SERVING_KINDS = (2, 5)  # SERVER and CONSUMER
_REMOTE_PARENT = 0x300

# GenAI, OpenInference, older Pydantic AI, and Google's ADK.
_ADK_RESULT = "gcp.vertex.agent.tool_response"
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
)
_RESULTS = ("gen_ai.tool.call.result", "output.value", "tool_response", _ADK_RESULT)

# A resumed run comes as a new trace, so a pause would never be seen to end, and would warn for days.
_PAUSED = Stop(None, "paused for approval")
# Frameworks pause by raising, and some instrumentations report that as an error.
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


def read_spans(
    raws: Iterable[RawSpan | InvalidExport], digester: Digester | None, max_spans: int | None
) -> Export:
    """A span that is unsound costs no other."""
    digester = digester or Digester()
    export, with_tools = Export(), set[bytes]()
    for number, raw in enumerate(raws, 1):
        if max_spans is not None and number > max_spans:
            raise TooLarge(max_spans, "spans")
        if isinstance(raw, InvalidExport):
            export.problems.append(f"span {number}: {raw}")
        elif flaw := _flaw(raw):
            export.problems.append(f"span {number}: {flaw}")
        else:
            export.spans.append(span := _span(raw, digester, raw.trace_id in with_tools))
            if span.role == "tool":
                with_tools.add(raw.trace_id)
    return export


def naming(resource: dict[str, Any]) -> dict[str, Any]:
    """The few of a resource's attributes that are read, since each of its spans goes through them."""
    read = ((key, value) for key, value in resource.items() if key.startswith(_RESOURCE_PREFIXES))
    return dict(islice(read, _MAX_RESOURCE_ATTRIBUTES))


def _flaw(raw: RawSpan) -> str | None:
    if len(raw.trace_id) != 16 or not any(raw.trace_id):
        return "traceId: expected 16 bytes, not all zero"
    if len(raw.span_id) != 8 or not any(raw.span_id):
        return "spanId: expected 8 bytes, not all zero"
    for name, value in (("startTimeUnixNano", raw.start_ns), ("endTimeUnixNano", raw.end_ns)):
        if not 0 < value <= LATEST_TIME * 1e9:
            return f"{name}: expected nanoseconds since 1970"
    return None


def _span(raw: RawSpan, digester: Digester, has_tool_spans: bool) -> Span:
    error_type = _error_type(raw)
    parent_id = raw.parent_id.hex() if any(raw.parent_id) else None
    span = Span(
        trace_id=raw.trace_id.hex(),
        id=raw.span_id.hex(),
        parent_id=parent_id,
        role=_role(raw.attributes),
        start=raw.start_ns / 1e9,
        end=max(raw.start_ns, raw.end_ns) / 1e9,
        is_entry=not parent_id or raw.kind in _SERVING_KINDS or raw.flags & _REMOTE_PARENT == _REMOTE_PARENT,
        failure=_failure(raw, error_type),
    )
    _identify(span, raw)
    if span.role == "tool":
        named = raw.first("gen_ai.tool.name", "tool.name")
        span.tool = as_name(named or raw.name.removeprefix("execute_tool ")) or "tool"
    if error_type in _INTERRUPTS or "pydantic_ai.tool.deferral.name" in raw.attributes:
        span.failure, span.ending = None, _PAUSED
    elif error_type == "ParentCommand":  # a handoff
        span.failure = None
    elif span.role == "tool":
        _read_call(span, raw, digester)
    elif span.role == "model":
        read_model_span(span, raw, digester, has_tool_spans)
    elif span.role == "agent":
        span.ending, span.has_step_cap = _agent_ending(raw), "smolagents.max_steps" in raw.attributes
    return span


def _role(attributes: Mapping[str, Any]) -> Role:
    if "mcp.method.name" in attributes and _ARGUMENTS[0] not in attributes:
        return "other"  # an MCP library's own note of a call, beside its caller's span
    if (operation := attributes.get("gen_ai.operation.name")) is not None:
        return _OPERATIONS.get(str(operation), "model" if "llm.request.type" in attributes else "other")
    if (kind := attributes.get("openinference.span.kind")) is not None:
        # LangChain's instrumentation calls anything with "agent" in its name an agent.
        if kind == "AGENT" and "tool.name" in attributes:
            return "tool"
        if kind == "AGENT" and not attributes.keys().isdisjoint(_OF_A_REQUEST):
            return "model"
        return _OPENINFERENCE_KINDS.get(str(kind).upper(), "other")
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "model" if attributes.get("llm.request.type") in ("chat", "completion", "acompletion") else "other"


def _identify(span: Span, raw: RawSpan) -> None:
    attributes = raw.resource | raw.attributes
    service = as_name(attributes.get("service.name"))
    span.service = None if (service or "").startswith("unknown_service") else service
    span.agent = as_name(raw.first("gen_ai.agent.name", "agent.name"))
    if span.role == "agent" and "openinference.span.kind" in attributes:
        span.title = as_name(_METHOD.sub("", raw.name[:300]))
    span.declared = {
        name: text for name in _DECLARED if (text := as_name(attributes.get(f"runvitals.{name}")))
    }
    if str(attributes.get("runvitals.detached")).lower() == "true":
        span.declared["detached"] = True
    if invocation := as_name(attributes.get("gen_ai.agent.call.id")):
        span.invocation = fingerprint(invocation).hex()
    labels = (
        (name, text)
        for key, value in attributes.items()
        if key.startswith(_LABEL_PREFIX)
        and (name := as_name(key.removeprefix(_LABEL_PREFIX)))
        and (text := as_name(value))
    )
    span.labels = dict(islice(labels, MAX_LABELS))


def _read_call(span: Span, raw: RawSpan, digester: Digester) -> None:
    given = raw.first(*_ARGUMENTS) or raw.in_event("gen_ai.tool.message", "content")  # Strands has events
    returned = (
        raw.first(*_RESULTS) if raw.first(*_RESULTS) is not None else raw.in_event("gen_ai.choice", "message")
    )
    arguments, (result, is_flagged) = _arguments(_whole(given)), _unwrapped(_whole(returned))
    if raw.first(_ADK_RESULT) == "{}":
        arguments = result = UNKNOWN  # with capture off, ADK writes this for both
    tool, error = span.tool, span.failure and (span.failure.error_type or True)
    # The message first: some frameworks hand the model one fixed sentence, whatever went wrong.
    if error and (message := _error_message(raw)) and (message != error or result is UNKNOWN):
        result = message
    if says_no_such_tool(tool, result):
        span.tool, error = UNKNOWN_TOOL, BLOCKED
    access = next((one for one in get_args(Access) if one == raw.first("runvitals.access")), None)
    span.step = digester.step(
        tool, arguments, result, error=error or is_flagged or None, at=span.start, access=access
    )
    if not span.step.signature or not (span.step.result or error):
        is_cut = any(value and _whole(value) is UNKNOWN for value in (given, returned))
        span.blind = "cut" if is_cut else family_of(raw)


def _arguments(given: object) -> object:
    """OpenLLMetry wraps LangChain's with step numbers and ids, which make every call look new."""
    if isinstance(given, str) and given.startswith('{"input_str"'):
        wrapped = parse_container(given)
        return dig(wrapped, "input_str") if dig(wrapped, "inputs") is None else dig(wrapped, "inputs")
    return given


def _whole(value: object) -> object:
    """JSON that a length limit has cut is unknown, as different values may now look alike."""
    if isinstance(value, str) and value.startswith(('{"', '[{"')) and not value.rstrip().endswith(("}", "]")):
        return UNKNOWN
    return UNKNOWN if value is None else value


def _unwrapped(result: object) -> tuple[object, bool]:
    """The result, and whether it is marked as an error.

    OpenInference and OpenLLMetry report LangChain's whole ToolMessage, whose ids make every result look new.
    """
    if isinstance(result, str) and ('"tool_call_id"' in result or result.startswith('{"output"')):
        match parse_container(result):
            case {"output": {"kwargs": {"type": "tool", "content": _} as message}}:
                return message["content"], message.get("status") == "error"
            case {"output": output, "kwargs": dict()}:
                return output, False
            case {"type": "tool", "data": {"content": _} as message} | (
                {"type": "tool", "content": _} as message
            ):
                return message["content"], message.get("status") == "error"
    return result, False


def _failure(raw: RawSpan, error_type: str | None) -> SpanError | None:
    """An `exception` event alone is no failure: it may record one that was handled."""
    if raw.status_code != _STATUS_ERROR and not raw.attributes.get("error.type"):
        return None
    cause = cause_of_error(error_type, _error_message(raw)) or _CAUSES.get(error_type or "")
    return SpanError(error_type, cause)


def _error_message(raw: RawSpan) -> str:
    return raw.status_message or str(raw.in_event("exception", "exception.message") or "")


def _agent_ending(raw: RawSpan) -> Stop | None:
    """For an agent span that is not in error."""
    # Pydantic AI's DeferredToolRequests.
    if str(raw.attributes.get("final_result")).startswith('{"calls":['):
        return _PAUSED
    # The AI SDK's step cap, its approvals and its done tools all look like this.
    if (reason := finish_reason(raw)) in ASKED_FOR_A_TOOL:
        return Stop(None, "the model had asked for a tool")
    cause = cause_of_reason(reason)
    return cause and Stop(cause, reason)


def _error_type(raw: RawSpan) -> str | None:
    for stated in (raw.attributes.get("error.type"), raw.in_event("exception", "exception.type")):
        if stated and stated != "_OTHER" and (found := _CLASS_NAME.fullmatch(str(stated)[:300])):
            return found[1]
    found = _CLASS_IN_MESSAGE.match(raw.status_message[:300])
    return found[1] if found else None

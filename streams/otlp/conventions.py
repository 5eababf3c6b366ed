"""Reads GenAI and OpenInference attributes. This is the door: what it returns holds no content."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from runvitals.digests import Digester
from runvitals.events import MAX_LABELS
from runvitals.streams.otlp import endings
from runvitals.streams.otlp.calls import digest_call
from runvitals.streams.otlp.model_spans import read_model_span
from runvitals.streams.otlp.spans import Export, InvalidExport, RawSpan, Role, Span, TooLarge, as_name
from runvitals.tables.state.rings import fingerprint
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
_LABEL_PREFIX = "runvitals.label."
_SERVING_KINDS = (2, 5)  # SERVER and CONSUMER
_REMOTE_PARENT = 0x300


def read_spans(
    raws: Iterable[RawSpan | InvalidExport], digester: Digester | None, max_spans: int | None
) -> Export:
    """A span that is unsound costs no other."""
    digester = digester or Digester()
    export = Export()
    for number, raw in enumerate(raws, 1):
        if max_spans is not None and number > max_spans:
            raise TooLarge(max_spans, "spans")
        if isinstance(raw, InvalidExport):
            export.problems.append(f"span {number}: {raw}")
        elif flaw := _flaw(raw):
            export.problems.append(f"span {number}: {flaw}")
        else:
            export.spans.append(_span(raw, digester))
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


def _span(raw: RawSpan, digester: Digester) -> Span:
    parent_id = raw.parent_id.hex() if any(raw.parent_id) else None
    span = Span(
        trace_id=raw.trace_id.hex(),
        id=raw.span_id.hex(),
        parent_id=parent_id,
        role=_role(raw.attributes),
        start=raw.start_ns / 1e9,
        end=max(raw.start_ns, raw.end_ns) / 1e9,
        is_entry=not parent_id or raw.kind in _SERVING_KINDS or raw.flags & _REMOTE_PARENT == _REMOTE_PARENT,
        failure=endings.failure_of(raw),
    )
    _identify(span, raw)
    if span.role == "tool":
        named = raw.first("gen_ai.tool.name", "tool.name")
        span.tool = as_name(named or raw.name.removeprefix("execute_tool ")) or "tool"
    if endings.is_paused(raw):
        span.failure, span.ending = None, endings.PAUSED
    elif endings.is_handoff(raw):
        span.failure = None
    elif span.role == "tool":
        span.step = digest_call(span.tool, raw, span.failure, digester)
    elif span.role == "model":
        read_model_span(span, raw, digester)
    elif span.role == "agent":
        span.ending = endings.agent_ending(raw)
    return span


def _role(attributes: Mapping[str, Any]) -> Role:
    if (operation := attributes.get("gen_ai.operation.name")) is not None:
        return _OPERATIONS.get(str(operation), "other")
    if (kind := attributes.get("openinference.span.kind")) is not None:
        # LangChain's instrumentation calls anything with "agent" in its name an agent.
        if kind == "AGENT" and "tool.name" in attributes:
            return "tool"
        if kind == "AGENT" and "llm.output_messages.0.message.role" in attributes:
            return "model"
        return _OPENINFERENCE_KINDS.get(str(kind).upper(), "other")
    return "tool" if "gen_ai.tool.name" in attributes else "other"


def _identify(span: Span, raw: RawSpan) -> None:
    attributes = raw.resource | raw.attributes
    service = as_name(attributes.get("service.name"))
    span.service = None if (service or "").startswith("unknown_service") else service
    span.agent = as_name(raw.first("gen_ai.agent.name", "agent.name"))
    if span.role == "agent" and "openinference.span.kind" in attributes:
        span.title = as_name(raw.name)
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

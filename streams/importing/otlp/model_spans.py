"""Reads a model's span: what it cost, a digest of its reply, and why it was no proper answer."""

from contextlib import suppress
from typing import Any

from runvitals.digests import Digester
from runvitals.digests.canonical import parse_container
from runvitals.errors import InvalidEvent
from runvitals.events import ModelCall
from runvitals.messages.frameworks import langchain_answer
from runvitals.messages.parts import Answer, Question, Stop, dig, text_of
from runvitals.messages.reasons import cause_of_reason
from runvitals.messages.usage import Usage, cost_of, read_usage
from runvitals.streams.importing.otlp.spans import RawSpan, Span, as_name

ASKED_FOR_A_TOOL = ("tool-calls", "tool_calls", "tool_call", "tool_use")

_SERVED_BY = ("gen_ai.response.model", "llm.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider")
_COUNTS = {
    "input": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cached": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "written": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "written_1h": (
        "gen_ai.usage.details.cache_write_1h_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",
    ),
}
# What the provider says that it gave comes before what was asked for.
_TIER = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "openai.request.service_tier",
    "gen_ai.openai.request.service_tier",
)
_COST = ("operation.cost", "gen_ai.usage.cost", "llm.cost.total")
_MOST = 10**9


def read_model_span(span: Span, raw: RawSpan, digester: Digester) -> None:
    text, calls_a_tool, stated = _output(raw)
    whole = _whole_answer(raw)
    reason = next(filter(cause_of_reason, [whole.stop_reason, *stated, finish_reason(raw)]), None)
    if span.failure and span.failure.cause not in (None, "timeout"):
        span.ending = Stop(span.failure.cause, span.failure.error_type)
    elif reason and not span.failure:
        span.ending = Stop(cause_of_reason(reason), str(reason))
    model, usage = (
        as_name(_model_asked_for(raw) or raw.first(*_SERVED_BY)),
        _usage(raw, whole.usage or Usage()),
    )
    served, provider = (
        as_name(raw.first(*_SERVED_BY)) or model,
        as_name(raw.first(*_PROVIDER) or whole.provider),
    )
    span.calls_a_tool = calls_a_tool or finish_reason(raw) in ASKED_FOR_A_TOOL
    span.answer = ModelCall(
        run_id=span.trace_id,
        ts=span.end,
        model=model,
        input_tokens=usage.input,
        cached_tokens=usage.cached,
        output_tokens=usage.output,
        cost_usd=cost_of(usage._replace(output=usage.output or 0), served, provider, span.end),
        reply=None if span.calls_a_tool else digester.reply(text),
        error_class=(span.failure.error_type or "error") if span.failure else None,
    )
    if span.answer.reply:
        span.question = _question(raw, digester)


def finish_reason(raw: RawSpan) -> str:
    reasons = raw.first("gen_ai.response.finish_reasons", "llm.finish_reason")
    return str(reasons[-1] if reasons and isinstance(reasons, list) else reasons).lower()


def _usage(raw: RawSpan, in_answer: Usage) -> Usage:
    stated = {field: _number(raw.first(*names)) for field, names in _COUNTS.items()}
    counts: dict[str, Any] = {field: int(count) for field, count in stated.items() if count is not None}
    tier = in_answer.tier or as_name(raw.first(*_TIER) or _parameter(raw, "service_tier"))
    return in_answer._replace(cost_usd=_number(raw.first(*_COST)), tier=tier, **counts)


def _model_asked_for(raw: RawSpan) -> object:
    """A failed call has no other name, and an outage is over only on a success under the same one."""
    return _parameter(raw, "model") or _parameter(raw, "model_name") or raw.first("gen_ai.request.model")


def _parameter(raw: RawSpan, name: str) -> object:
    parameters = raw.first("llm.invocation_parameters")
    return dig(parse_container(parameters), name) if isinstance(parameters, str) else None


def _output(raw: RawSpan) -> tuple[str, bool, list[Any]]:
    """The answer's text, whether it calls a tool, and what it says of its own end."""
    if messages := _objects(raw.first("gen_ai.output.messages")):
        parts = [part for message in messages for part in _objects(message.get("parts"))]
        kinds = [part.get("type") for part in parts]
        stated = [messages[-1].get("finish_reason"), "refusal" if "refusal" in kinds else None]
        return text_of(parts), "tool_call" in kinds, stated
    flat = _flattened(raw, "llm.output_messages.")
    texts = [value for key, value in flat.items() if key.endswith((".content", ".text"))]
    return text_of(texts), any(".tool_calls." in key or ".function_call" in key for key in flat), []


def _question(raw: RawSpan, digester: Digester) -> Question:
    messages = _objects(raw.first("gen_ai.input.messages")) or _flattened_messages(raw)
    replies = [place for place, message in enumerate(messages, 1) if message.get("role") == "assistant"]
    return Question(digester.reply(messages[max(replies, default=0) :]), len(replies))


def _flattened_messages(raw: RawSpan) -> list[dict[str, Any]]:
    by_place: dict[str, dict[str, Any]] = {}
    for key, value in _flattened(raw, "llm.input_messages.").items():
        place, _, name = key.partition(".message.")
        by_place.setdefault(place, {})[name] = value
    return [by_place[place] for place in sorted(by_place, key=lambda place: (len(place), place))]


def _whole_answer(raw: RawSpan) -> Answer:
    """OpenInference's attributes leave out some finish reasons and usage, but its output has them."""
    output = raw.first("output.value")
    with suppress(InvalidEvent):
        match parse_container(output) if isinstance(output, str) else None:
            case {"generations": [[{"message": {"kwargs": dict(fields)}}, *_], *_]}:
                return langchain_answer(fields)
            case {"usage": usage} as body:
                return Answer(usage=read_usage(usage, response=body))
    return Answer()


def _flattened(raw: RawSpan, prefix: str) -> dict[str, Any]:
    return {key: value for key, value in raw.attributes.items() if key.startswith(prefix)}


def _objects(value: object) -> list[dict[str, Any]]:
    items = parse_container(value) if isinstance(value, str) else value
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value <= _MOST else None

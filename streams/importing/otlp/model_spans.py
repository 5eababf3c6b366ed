"""Reads a model's span: what it cost, a digest of its reply, and why it was no proper answer."""

from contextlib import suppress
from typing import Any

from runvitals.digests import Digester
from runvitals.digests.canonical import parse_container
from runvitals.errors import InvalidEvent
from runvitals.events import ModelCall
from runvitals.messages.frameworks import langchain_answer
from runvitals.messages.parts import Answer, Call, Prompt, Question, Stop, dig, numbered_blocks, text_of
from runvitals.messages.reasons import cause_of_reason
from runvitals.messages.usage import Usage, cost_of, read_usage
from runvitals.streams.importing.otlp.blindness import family_of
from runvitals.streams.importing.otlp.conversations import messages_of, parts_of, read_exchange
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


def read_model_span(span: Span, raw: RawSpan, digester: Digester, has_tool_spans: bool) -> None:
    output = [{"role": "assistant"} | message for message in messages_of(raw, "output")]
    parts = parts_of(output)
    text = "\n".join(filter(None, (text_of(one.get("parts") or one.get("content")) for one in output)))
    kinds = [block.get("type") for one in output for _, block in numbered_blocks(one.get("parts"))]
    stated = [*(one.get("finish_reason") for one in output[-1:]), "refusal" if "refusal" in kinds else None]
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
    span.calls_a_tool = (
        "tool_call" in kinds
        or any(isinstance(part, Call) for part in parts)
        or finish_reason(raw) in ASKED_FOR_A_TOOL
    )
    span.shows_its_answer = bool(parts) or finish_reason(raw) != "none"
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
    asked = messages_of(raw, "input")
    replies = [
        place for place, message in enumerate(asked, 1) if message.get("role") in ("assistant", "model")
    ]
    if prompts := [part for part in parts_of(asked[-1:] if replies else ()) if isinstance(part, Prompt)]:
        span.later_prompt = digester.user_input(prompts[-1].content)
    if span.answer.reply:
        span.question = Question(digester.reply(asked[max(replies, default=0) :]), len(replies))
    if not has_tool_spans:
        span.exchange = read_exchange(raw, asked, parts, digester) if parts_of(asked[-1:]) else None
        span.blind = None if span.exchange else family_of(raw)


def finish_reason(raw: RawSpan) -> str:
    reasons = raw.first(
        "gen_ai.response.finish_reasons",
        "llm.finish_reason",
        "gen_ai.completion.0.finish_reason",
        "anthropic.message.stop_reason",
    )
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


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value <= _MOST else None

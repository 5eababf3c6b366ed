"""Reads a model's span: what it cost, a digest of its reply, and why it was no proper answer."""

from typing import Any

from runvitals.adapters.reasons import cause_of_reason, reason_of_message
from runvitals.adapters.replies import Question
from runvitals.digests import Digester
from runvitals.digests.canonical import parse_container
from runvitals.prices import price_usd
from runvitals.streams.otlp import endings
from runvitals.streams.otlp.spans import Answer, Ending, RawSpan, Span, as_name

_SERVED_BY = ("gen_ai.response.model", "llm.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider")
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ = ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read")
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_COST = ("operation.cost", "gen_ai.usage.cost", "llm.cost.total")
_MOST = 10**9


def read_model_span(span: Span, raw: RawSpan, digester: Digester) -> None:
    text, calls_a_tool, stated = _output(raw)
    reason = next(
        filter(cause_of_reason, [_langchains_reason(raw), *stated, endings.finish_reason(raw)]), None
    )
    if span.failure and span.failure.cause not in (None, "timeout"):
        span.ending = Ending(span.failure.cause, span.failure.error_type)
    elif reason and not span.failure:
        span.ending = Ending(cause_of_reason(reason), str(reason))
    model = as_name(_model_asked_for(raw) or raw.first(*_SERVED_BY))
    usage = {
        name: None if (count := _number(raw.first(*names))) is None else int(count)
        for name, names in (
            ("input_tokens", _INPUT),
            ("cached_tokens", _CACHE_READ),
            ("output_tokens", _OUTPUT),
        )
    }
    cost_usd = _number(raw.first(*_COST))
    if cost_usd is None:
        written, provider = int(_number(raw.first(*_CACHE_WRITE)) or 0), as_name(raw.first(*_PROVIDER))
        served = as_name(raw.first(*_SERVED_BY)) or model
        cost_usd = price_usd(served, cache_write_tokens=written, provider=provider, at=span.end, **usage)
    calls_a_tool |= endings.finish_reason(raw) in endings.ASKED_FOR_A_TOOL
    reply = None if calls_a_tool else digester.reply(text)
    span.answer = Answer(
        model=model,
        cost_usd=cost_usd,
        reply=reply,
        question=_question(raw, digester) if reply else Question(),
        calls_a_tool=calls_a_tool,
        **usage,
    )


def _model_asked_for(raw: RawSpan) -> object:
    """A failed call has no other name, and an outage is over only on a success under the same one."""
    match parse_container(str(raw.first("llm.invocation_parameters"))):
        case {"model": name} | {"model_name": name}:
            return name
    return raw.first("gen_ai.request.model")


def _output(raw: RawSpan) -> tuple[str, bool, list[Any]]:
    """The answer's text, whether it calls a tool, and what it says of its own end."""
    if messages := _objects(raw.first("gen_ai.output.messages")):
        parts = [part for message in messages for part in _objects(message.get("parts"))]
        kinds = [part.get("type") for part in parts]
        texts = [part.get("content") for part in parts if part.get("type") == "text"]
        stated = [messages[-1].get("finish_reason"), "refusal" if "refusal" in kinds else None]
        return _joined(texts), "tool_call" in kinds, stated
    flat = _flattened(raw, "llm.output_messages.")
    texts = [value for key, value in flat.items() if key.endswith((".content", ".text"))]
    return _joined(texts), any(".tool_calls." in key or ".function_call" in key for key in flat), []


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


def _langchains_reason(raw: RawSpan) -> str | None:
    """OpenInference passes on only some finish reasons, but has LangChain's whole result."""
    output = raw.first("output.value")
    if isinstance(output, str) and output.startswith('{"generations"'):
        match parse_container(output):
            case {"generations": [[{"message": {"kwargs": dict(fields)}}, *_], *_]}:
                return reason_of_message(fields)
    return None


def _flattened(raw: RawSpan, prefix: str) -> dict[str, Any]:
    return {key: value for key, value in raw.attributes.items() if key.startswith(prefix)}


def _objects(value: object) -> list[dict[str, Any]]:
    items = parse_container(value) if isinstance(value, str) else value
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _joined(texts: list[Any]) -> str:
    return "\n".join(text for text in texts if isinstance(text, str))


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value <= _MOST else None

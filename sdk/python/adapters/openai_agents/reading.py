"""What the SDK's items and responses say about a run."""

from typing import Any, NamedTuple

import agents
from agents import Agent, ModelResponse
from agents.models import get_default_model
from agents.usage import RequestUsage

from runvitals.adapters.replies import Question, Reply, Request, Usage

# Where each kind of call keeps its arguments.
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")


class Asked(NamedTuple):
    """A model call under way."""

    model: Usage
    question: object
    max_tokens: int | None


def asked_of(agent: Agent[Any], run_config: object, items: list[Any]) -> Asked:
    overrides = run_config if isinstance(run_config, dict) else getattr(run_config, "__dict__", {})
    is_conversation = any(item.get("role") == "assistant" or "call_id" in item for item in items)
    return Asked(
        _named(overrides.get("model") or agent.model or get_default_model()),
        None if is_conversation else [agent.name, *items],
        getattr(overrides.get("model_settings"), "max_tokens", None) or agent.model_settings.max_tokens,
    )


def _named(model: object) -> Usage:
    name = getattr(model, "model", model)
    if not isinstance(name, str):
        return Usage()
    *providers, name = name.split("/")  # as in "litellm/anthropic/NAME"
    return Usage(model=name, provider=providers[-1] if providers else None)


def usage_of(usage: agents.Usage | RequestUsage | None) -> Usage:
    if usage is None or not (usage.total_tokens or usage.input_tokens or usage.output_tokens):
        return Usage()
    return Usage(
        input_tokens=usage.input_tokens or max(usage.total_tokens - usage.output_tokens, 0),
        cached_tokens=usage.input_tokens_details.cached_tokens or None,
        cache_write_tokens=getattr(usage.input_tokens_details, "cache_write_tokens", None),
        output_tokens=usage.output_tokens,
    )


def reply_of(response: ModelResponse, asked: Asked) -> Reply:
    items: list[Any] = [item if isinstance(item, dict) else dict(item) for item in response.output]
    requests = {
        item["call_id"]: Request(
            item.get("name") or item["type"].removesuffix("_call"),
            next((item[field] for field in _ARGUMENT_FIELDS if item.get(field) is not None), None),
        )
        for item in items
        if item.get("call_id") and item["type"].endswith("_call")
    }
    messages = [item for item in items if item["type"] == "message"]
    text = "\n".join(dict(part).get("text") or "" for message in messages for part in message["content"])
    reason = "incomplete" if any(message.get("status") == "incomplete" for message in messages) else None
    # The SDK drops Chat Completions' finish reason if there is any text.
    if not requests and 0 < (asked.max_tokens or 0) <= response.usage.output_tokens:
        reason = reason or "max_tokens"
    return Reply(asked.model | usage_of(response.usage), text, requests, reason, Question(asked.question))


def input_of(input: Any) -> tuple[object, bool]:
    """What the run was told, and whether that is no person's word."""
    if isinstance(input, str):
        return input, False
    last = input[-1] if input and isinstance(input[-1], dict) else {}
    return last.get("content"), last.get("role") != "user"


def result_of(output: object) -> object:
    """The SDK takes an MCP result's only part out of its list."""
    match output:
        case {"type": "text", "text": str(text), **others} if not others:
            return text
    return output

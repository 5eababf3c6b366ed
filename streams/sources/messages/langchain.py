"""LangChain's messages, as `dumpd`, `messages_to_dict` or `model_dump` writes them."""

from typing import Any

from runvitals.adapters.reasons import reason_of_message
from runvitals.streams.sources.importer import dig, field
from runvitals.streams.sources.messages import responses, roles
from runvitals.streams.sources.messages.blocks import said, text_of
from runvitals.streams.sources.parts import Answer, Call, CallId, Parts, Prompt, Result
from runvitals.streams.sources.usage import read_usage

_KINDS = ("human", "ai", "tool", "function", "system", "chat", "remove")
_Calls = list[dict[str, Any]] | None


def recognises(message: dict[str, Any]) -> bool:
    return _kind(message) in _KINDS and not message.keys().isdisjoint(("kwargs", "data", "content"))


def read(message: dict[str, Any], path: str) -> Parts:
    kind = _kind(message)
    if wrapper := next((name for name in ("kwargs", "data") if name in message), None):
        message, path = field(message, wrapper, dict, path), f"{path}.{wrapper}"
    content = message.get("content", "")
    if kind == "human":
        yield Prompt(said(content), dig(message, "additional_kwargs", "lc_source") == "summarization")
    elif kind in ("tool", "function"):
        # `success` is only the default, so it says nothing.
        failed = message.get("status") == "error" or None
        yield Result(field(message, "tool_call_id", CallId, path), content, failed)
    elif kind == "chat":
        yield from roles.read(message, path)
    elif kind == "ai":
        yield from _answer(message, content, path)


def _answer(message: dict[str, Any], content: object, path: str) -> Parts:
    about = message.get("response_metadata")
    reasons = (dig(about, name) for name in ("finish_reason", "stop_reason", "stopReason", "done_reason"))
    yield Answer(
        text_of(content),
        model=dig(about, "model_name") or dig(about, "model"),
        usage=read_usage(
            message.get("usage_metadata") or dig(about, "token_usage") or dig(about, "usage"),
            f"{path}.usage_metadata",
        ),
        stop_reason=reason_of_message(message) or next(filter(None, reasons), None),
    )
    # The content repeats the calls in the provider's shape, and alone has those that the provider ran.
    for number, item in enumerate(content if isinstance(content, list) else ()):
        if (
            isinstance(item, dict)
            and responses.recognises(item)
            and item.keys().isdisjoint(("call_id", "args"))
        ):
            yield from responses.read(item, f"{path}.content[{number}]")
    for name in ("tool_calls", "invalid_tool_calls"):
        for number, call in enumerate(field(message, name, _Calls, path) or ()):
            here = f"{path}.{name}[{number}]"
            tool = (
                field(call, "name", str, here) if name == "tool_calls" else str(call.get("name") or "unknown")
            )
            yield Call(field(call, "id", CallId, here), tool, call.get("args"))
    raw = message.get("additional_kwargs")  # older versions have the calls only here, in OpenAI's shape
    if isinstance(raw, dict) and not (message.get("tool_calls") or message.get("invalid_tool_calls")):
        calls = {name: raw.get(name) for name in ("tool_calls", "function_call")}
        yield from list(roles.read(calls | {"role": "assistant"}, f"{path}.additional_kwargs"))[1:]


def _kind(message: dict[str, Any]) -> str:
    """Such as `ai`, from a type of `ai` or `AIMessageChunk`, or a constructor's path."""
    path = message.get("id")
    kind = path[-1] if "lc" in message and isinstance(path, list) and path else message.get("type")
    return kind.strip().removesuffix("Chunk").removesuffix("Message").lower() if isinstance(kind, str) else ""

"""Pydantic AI's messages, as `all_messages_json` writes them."""

from typing import Any

from runvitals.refusals import DENIED
from runvitals.streams.sources.importer import field
from runvitals.streams.sources.messages.blocks import said
from runvitals.streams.sources.parts import Answer, Call, CallId, Parts, Prompt, Result, Unread
from runvitals.streams.sources.unread import suggests_a_call
from runvitals.streams.sources.usage import read_usage

_OUTCOMES: dict[str, bool | str] = {"failed": True, "denied": DENIED, "interrupted": True}


def recognises(message: dict[str, Any]) -> bool:
    return message.get("kind") in ("request", "response") and "parts" in message


def read(message: dict[str, Any], path: str) -> Parts:
    parts = field(message, "parts", list[dict[str, Any]], path)
    if message["kind"] == "response":
        yield Answer(
            "\n".join(str(part.get("content")) for part in parts if part.get("part_kind") == "text"),
            model=message.get("model_name"),
            usage=read_usage(message.get("usage"), f"{path}.usage"),
            stop_reason=message.get("finish_reason"),
        )
    for number, part in enumerate(parts):
        yield from _part(part, f"{path}.parts[{number}]")


def _part(part: dict[str, Any], path: str) -> Parts:
    kind, content = field(part, "part_kind", str, path), part.get("content")
    call_id = field(part, "tool_call_id", CallId, path)
    if kind == "user-prompt":
        yield Prompt(said(content))
    elif kind.endswith("tool-call"):
        yield Call(call_id, field(part, "tool_name", str, path), part.get("args") or {})
    elif kind.endswith("tool-return"):
        yield Result(call_id, content, _OUTCOMES.get(str(part.get("outcome"))))
    elif kind == "retry-prompt":  # with no tool, it rejects the model's text
        yield Result(call_id, content, True) if part.get("tool_name") else Prompt(content, automatic=True)
    elif suggests_a_call(kind) and call_id is not None:
        yield Unread(f"Pydantic AI parts of kind {kind}")

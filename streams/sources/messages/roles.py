"""A message with a role: OpenAI's, Anthropic's, Bedrock's, Gemini's and the AI SDK's."""

from typing import Any

from msgspec import Struct

from runvitals.digests import UNKNOWN
from runvitals.streams.sources.importer import field, shaped
from runvitals.streams.sources.messages import ai_sdk
from runvitals.streams.sources.messages.blocks import calls_and_results, said, text_of
from runvitals.streams.sources.parts import Answer, Call, CallId, Parts, Prompt, Result, Unread
from runvitals.streams.sources.unread import suggests_a_call
from runvitals.streams.sources.usage import read_usage
from runvitals.wire import InvalidEvent

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant"}
_UNREAD_CALLS = ("toolCalls", "tool_call", "toolCall", "function_calls", "functionCall", "tool_uses")
_OTHER_CONTENT = ("refusal", "audio", "images", "additional_kwargs", *_UNREAD_CALLS)
_NOTHING = "<empty answer>"
"""A model can loop on saying nothing, and blank text has no digest."""


class _Function(Struct):
    name: str
    arguments: Any = None


class _ToolCall(Struct):
    id: CallId = None
    function: _Function | None = None
    custom: dict[str, Any] | None = None
    name: str | None = None
    arguments: Any = None
    args: Any = None


class _Message(Struct):
    role: str
    id: CallId = None
    content: Any = UNKNOWN
    parts: list[Any] | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: CallId = None
    is_error: bool | None = None


def recognises(fields: dict[str, Any]) -> bool:
    """Gemini lets a user's content leave out its role."""
    return "role" in fields or fields.keys() == {"parts"}


def read(fields: dict[str, Any], path: str) -> Parts:
    if "role" not in fields and suggests_a_call(fields.get("type")):
        yield Unread(f"items of type {fields['type']}")
        return
    message = shaped(fields | {"role": "user"} if fields.keys() == {"parts"} else fields, _Message, path)
    role = message.role.strip().lower()
    role = _ROLE_ALIASES.get(role, role)
    content, place = (message.parts, "parts") if message.parts else (message.content, "content")
    if role == "assistant":
        yield from _answers(message, fields, content, path, place)
    elif role in ("tool", "function") and message.tool_call_id is not None:
        yield Result(message.tool_call_id, content, message.is_error)
    elif role in ("tool", "function", "user"):
        # A message that carries results has the user's role, but no person wrote it.
        if results := list(calls_and_results(content, f"{path}.{place}")):
            yield from results
        elif role == "user":
            yield Prompt(said(content))
        elif not (isinstance(content, list) and "tool-approval" in str(content[:1])):
            yield Result(None, content, message.is_error, fields.get("name", fields.get("tool_name")))
    elif suggests_a_call(message.role):
        yield Unread(f"messages with the role {message.role}")
    elif role not in _ROLES:
        raise InvalidEvent(f"expected one of {', '.join(_ROLES)}", f"{path}.role".lstrip("."))


def _answers(message: _Message, fields: dict[str, Any], content: object, path: str, place: str) -> Parts:
    metadata = fields.get("metadata")  # where AI SDK applications keep these
    given = (metadata if isinstance(metadata, dict) else {}) | fields
    answer = Answer(
        text_of(content) or text_of(fields.get("refusal")),
        # Only Anthropic's ids are known to be shared by nothing but the pieces of one answer.
        message.id if "stop_reason" in fields or "usage" in fields else None,
        given.get("model"),
        read_usage(given.get("usage") or given.get("totalUsage"), f"{path}.usage"),
        given.get("stop_reason") or given.get("finish_reason") or given.get("finishReason"),
    )
    if steps := ai_sdk.steps_of(content):
        for step in steps:
            yield (answer if step is steps[-1] else Answer(model=answer.model))._replace(text=text_of(step))
            parts = calls_and_results(step, f"{path}.{place}")
            yield from sorted(parts, key=lambda part: isinstance(part, Result))
        return
    says_nothing = content in ("", None, []) and not any(map(fields.get, _OTHER_CONTENT))
    yield answer._replace(text=_NOTHING) if says_nothing else answer
    for number, call in enumerate(message.tool_calls or ()):
        yield _unpack(call, f"{path}.tool_calls[{number}]")
    if message.function_call:
        yield Call(None, message.function_call.name, message.function_call.arguments)
    if not message.parts:  # version 4 of the AI SDK
        for number, invocation in enumerate(field(fields, "toolInvocations", list | None, path) or ()):
            part = {"type": "tool-invocation", "toolInvocation": invocation}
            yield from ai_sdk.read_tool_part(part, f"{path}.toolInvocations[{number}]")
    yield from calls_and_results(content, f"{path}.{place}")
    yield from (Unread(f"messages with {name}") for name in _UNREAD_CALLS if fields.get(name))


def _unpack(call: _ToolCall, path: str) -> Call:
    if call.function:
        return Call(call.id, call.function.name, call.function.arguments)
    if call.custom:
        return Call(call.id, field(call.custom, "name", str, f"{path}.custom"), call.custom.get("input"))
    if call.name:
        return Call(call.id, call.name, call.args if call.arguments is None else call.arguments)
    raise InvalidEvent("missing", f"{path}.function".lstrip("."))

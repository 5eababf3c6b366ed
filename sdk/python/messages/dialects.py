"""Maps one saved message or response body onto parts, whichever API or framework shaped it."""

from typing import Any

from msgspec import Struct

from runvitals.digests import UNKNOWN, access_of
from runvitals.digests.canonical import parse_container
from runvitals.errors import InvalidEvent
from runvitals.events import Access
from runvitals.messages import frameworks
from runvitals.messages.blocks import ai_sdk_parts, calls_and_results
from runvitals.messages.parts import (
    Answer,
    Block,
    Call,
    CallId,
    Part,
    Parts,
    Prompt,
    Result,
    Unread,
    dig,
    field,
    said,
    shaped,
    suggests_a_call,
    text_of,
)
from runvitals.messages.usage import Usage, read_usage

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant"}
_UNREAD_CALLS = ("toolCalls", "tool_call", "toolCall", "function_calls", "functionCall", "tool_uses")
_OTHER_CONTENT = ("refusal", "audio", "images", "additional_kwargs", *_UNREAD_CALLS)
EMPTY_ANSWER = "<empty answer>"
"""A model can loop on saying nothing, and blank text has no digest."""
_LANGCHAIN_KINDS = ("human", "ai", "tool", "function", "system", "chat", "remove")
_HOLDERS_OF_TOOLS = (
    "function",
    "custom",
    "toolSpec",
    "functionDeclarations",
    "function_declarations",
    "tools",
)
# Their definitions have a type and no name.
_PROVIDERS_TOOLS = """apply_patch bash_code_execution code_execution code_interpreter computer file_search
    image_generation local_shell shell text_editor_code_execution web_search"""


class _Function(Struct):
    name: str
    arguments: Any = None


class _ToolCall(Struct):
    id: CallId = None
    function: _Function | None = None
    custom: Block | None = None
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


def is_message(value: object) -> bool:
    return isinstance(value, dict) and any(recognises(value) for recognises, _ in _DIALECTS)


def read_message(value: object, path: str = "") -> list[Part]:
    """A bad message raises InvalidEvent, and gives no part."""
    message = value if isinstance(value, dict) else shaped(value, dict, path)
    read = next((read for recognises, read in _DIALECTS if recognises(message)), _read_by_role)
    return list(read(message, path))


def offered_tools(definitions: object) -> dict[str, Access | None]:
    """What a model could call, with any access declared. Empty if a provider may add to the list."""
    listed = parse_container(definitions) if isinstance(definitions, str) else definitions
    pending = list(listed) if isinstance(listed, list | dict) else []
    names: dict[str, Access | None] = {}
    for tool in pending:
        if str(dig(tool, "type")).startswith(("mcp", "tool_search")):
            return {}
        if isinstance(name := dig(tool, "name") or tool, str):
            names[name] = access_of(dig(tool, "annotations"))
        for inner in filter(None, (dig(tool, holder) for holder in _HOLDERS_OF_TOOLS)):
            pending += inner if isinstance(inner, list) else [inner]
    return dict.fromkeys(_PROVIDERS_TOOLS.split()) | names if names else {}


def _has_role(fields: Block) -> bool:
    """Gemini lets a user's content leave out its role."""
    return "role" in fields or fields.keys() == {"parts"}


def _read_by_role(fields: Block, path: str) -> Parts:
    """OpenAI's, Anthropic's, Bedrock's, Gemini's and the AI SDK's."""
    if "role" not in fields and suggests_a_call(fields.get("type")):
        yield Unread(f"items of type {fields['type']}")
        return
    if "content" not in fields and isinstance(inner := fields.get("message"), dict):  # as Cursor has it
        fields = inner | fields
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


def _answers(message: _Message, fields: Block, content: object, path: str, place: str) -> Parts:
    metadata = fields.get("metadata")  # where AI SDK applications keep these
    given = (metadata if isinstance(metadata, dict) else {}) | fields
    answer = Answer(
        text_of(content) or text_of(fields.get("refusal")),
        # Only Anthropic's ids are known to be shared by nothing but the pieces of one answer.
        message.id if "stop_reason" in fields or "usage" in fields else None,
        given.get("model"),
        read_usage(given.get("usage") or given.get("totalUsage"), f"{path}.usage", given),
        given.get("stop_reason") or given.get("finish_reason") or given.get("finishReason"),
        provider=given.get("provider"),
    )
    if steps := _steps_of(content):
        earlier = Answer(model=answer.model, usage=answer.usage and Usage(cost_usd=0.0))  # The last has all.
        for step in steps:
            yield (answer if step is steps[-1] else earlier)._replace(text=text_of(step))
            parts = calls_and_results(step, f"{path}.{place}")
            yield from sorted(parts, key=lambda part: isinstance(part, Result))
        return
    says_nothing = content in ("", None, []) and not any(map(fields.get, _OTHER_CONTENT))
    yield answer._replace(text=EMPTY_ANSWER) if says_nothing else answer
    for number, call in enumerate(message.tool_calls or ()):
        yield _unpack(call, f"{path}.tool_calls[{number}]")
    if message.function_call:
        yield Call(None, message.function_call.name, message.function_call.arguments)
    if not message.parts:  # version 4 of the AI SDK
        for number, invocation in enumerate(field(fields, "toolInvocations", list | None, path) or ()):
            part = {"type": "tool-invocation", "toolInvocation": invocation}
            yield from ai_sdk_parts(part, f"{path}.toolInvocations[{number}]")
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


def _steps_of(content: object) -> list[list[Any]] | None:
    """The AI SDK's UI message holds a whole turn, and may mark where each of its model calls began."""
    steps: list[list[Any]] = [[]]
    for part in content if isinstance(content, list) else ():
        if dig(part, "type") == "step-start":
            steps.append([])
        else:
            steps[-1].append(part)
    return [step for step in steps if step] if len(steps) > 1 else None


def _is_langchains(message: Block) -> bool:
    has_fields = not message.keys().isdisjoint(("kwargs", "data", "content"))
    return has_fields and _langchain_kind(message) in _LANGCHAIN_KINDS


def _read_langchain(message: Block, path: str) -> Parts:
    """As `dumpd`, `messages_to_dict` or `model_dump` writes it."""
    kind = _langchain_kind(message)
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
        yield from _read_by_role(message, path)
    elif kind == "ai":
        yield from _langchain_answer(message, content, path)


def _langchain_answer(message: Block, content: object, path: str) -> Parts:
    yield frameworks.langchain_answer(message, path)
    # The content repeats the calls in the provider's shape, and alone has those that the provider ran.
    for number, item in enumerate(content if isinstance(content, list) else ()):
        is_item = isinstance(item, dict) and frameworks.is_responses_item(item)
        if is_item and item.keys().isdisjoint(("call_id", "args")):
            yield from frameworks.responses_parts(item, f"{path}.content[{number}]")
    yield from (calls := frameworks.langchain_calls(message, path))
    raw = message.get("additional_kwargs")  # older versions have the calls only here, in OpenAI's shape
    if isinstance(raw, dict) and not calls:
        legacy = {name: raw.get(name) for name in ("tool_calls", "function_call")}
        yield from list(_read_by_role(legacy | {"role": "assistant"}, f"{path}.additional_kwargs"))[1:]


def _langchain_kind(message: Block) -> str:
    """Such as `ai`, from a type of `ai` or `AIMessageChunk`, or a constructor's path."""
    path = message.get("id")
    kind = path[-1] if "lc" in message and isinstance(path, list) and path else message.get("type")
    return kind.strip().removesuffix("Chunk").removesuffix("Message").lower() if isinstance(kind, str) else ""


def _is_pydantic_ais(message: Block) -> bool:
    return message.get("kind") in ("request", "response") and "parts" in message


def is_response(body: Block) -> bool:
    """A body of Chat Completions, Responses, Bedrock Converse or Gemini. Anthropic's is a message."""
    output = body.get("output")
    return (
        body.get("object") == "response"
        or isinstance(dig(output, "message"), dict)
        or _begins_with(output, "type")
        or _begins_with(body.get("choices"), "message")
        or _begins_with(body.get("candidates"), "content", "finishReason", "finish_reason")
    )


def _read_response(body: Block, path: str) -> Parts:
    """Of several choices or candidates, the first."""
    first: Block = {}
    if body.get("choices"):
        first = field(body, "choices", list[Block], path)[0]
        parts = _answer_in(first, "message", f"{path}.choices[0]")
    elif body.get("candidates"):
        first = field(body, "candidates", list[Block], path)[0]
        parts = _answer_in(first, "content", f"{path}.candidates[0]")
    elif isinstance(body.get("output"), dict):
        parts = _answer_in(body["output"], "message", f"{path}.output")
    else:
        parts = _answer_of_items(field(body, "output", list[Block], path), f"{path}.output")
    reason = first.get("finish_reason") or first.get("finishReason") or body.get("stopReason")
    code = dig(body, "error", "code")
    usage = body.get("usage") or body.get("usageMetadata") or body.get("usage_metadata")
    is_ollamas = body.get("system_fingerprint") == "fp_ollama"
    about = Answer(
        model=body.get("model") or body.get("modelVersion") or body.get("model_version"),
        usage=read_usage(usage, f"{path}.usage", body),
        stop_reason=reason or dig(body, "incomplete_details", "reason") or body.get("status"),
        error_class=code if isinstance(code, str) else None,
        provider="ollama" if is_ollamas else None,
    )
    for part in parts:
        yield about._replace(text=part.text) if isinstance(part, Answer) else part


def _answer_in(owner: Block, name: str, path: str) -> Parts:
    message = field(owner, name, dict | None, path) or {}
    return _read_by_role(message | {"role": "assistant"}, f"{path}.{name}")


def _answer_of_items(items: list[Block], path: str) -> Parts:
    yield Answer("\n".join(text_of(item.get("content")) for item in items if "role" in item))
    for number, item in enumerate(items):
        yield from frameworks.responses_parts(item, f"{path}[{number}]")


def _begins_with(values: object, *names: str) -> bool:
    return isinstance(values, list) and any(dig(first, name) for first in values[:1] for name in names)


# In the order of recognition.
_DIALECTS = (
    (_has_role, _read_by_role),
    (_is_langchains, _read_langchain),
    (_is_pydantic_ais, frameworks.pydantic_ai_parts),
    (frameworks.is_responses_item, frameworks.responses_parts),
    (is_response, _read_response),
)

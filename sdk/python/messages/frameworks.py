"""Reads the messages of LangChain, Pydantic AI and OpenAI's Agents SDK, live or saved, from their fields."""

from typing import Any

from runvitals.messages.parts import (
    Answer,
    Block,
    Call,
    CallId,
    Parts,
    Prompt,
    Result,
    Unread,
    dig,
    field,
    said,
    suggests_a_call,
    text_of,
)
from runvitals.messages.reasons import INVALID_TOOL_CALLS, cause_of_reason
from runvitals.messages.usage import read_usage
from runvitals.refusals import DENIED

_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_OUTCOMES: dict[str, bool | str] = {"failed": True, "denied": DENIED, "interrupted": True, "retried": True}
_NO_CALLS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "queries", "code", "revised_prompt")
_OUTPUTS = ("output", "outputs", "results", "result", "tools")


def langchain_answer(message: Block, path: str = "") -> Answer:
    """Of an `AIMessage`."""
    about = message.get("response_metadata")
    usage = message.get("usage_metadata") or dig(about, "token_usage") or dig(about, "usage")
    # Anthropic names the tier in its own usage, of which LangChain's keeps only the counts.
    around = dig(about, "usage") if dig(about, "model_provider") == "anthropic" else about
    return Answer(
        text_of(message.get("content")),
        model=dig(about, "model_name") or dig(about, "model"),
        usage=read_usage(usage, f"{path}.usage_metadata", around),
        stop_reason=_langchain_reason(message, about),
        provider=dig(about, "model_provider"),
    )


def _langchain_reason(message: Block, about: object) -> object:
    """Why it is no proper answer comes first, since a refusal may also say `stop`."""
    stated = [dig(about, name) for name in _REASON_FIELDS]
    if reason := next(filter(cause_of_reason, [dig(about, "incomplete_details", "reason"), *stated]), None):
        return reason
    if not message.get("tool_calls"):
        content = message.get("content")
        blocks = [message.get("additional_kwargs"), *(content if isinstance(content, list) else ())]
        if any(dig(block, "refusal") for block in blocks):
            return "refusal"
        if message.get(INVALID_TOOL_CALLS):
            return INVALID_TOOL_CALLS
    return next(filter(None, stated), None)


def langchain_calls(message: Block, path: str = "") -> list[Call]:
    """Those of an `AIMessage` that are the framework's to run."""
    calls = []
    for name in ("tool_calls", INVALID_TOOL_CALLS):
        for number, call in enumerate(field(message, name, list[Block] | None, path) or ()):
            here = f"{path}.{name}[{number}]"
            tool = field(call, "name", str, here) if name == "tool_calls" else call.get("name") or "unknown"
            calls.append(Call(field(call, "id", CallId, here), str(tool), call.get("args")))
    return calls


def pydantic_ai_parts(message: Block, path: str = "") -> Parts:
    parts = field(message, "parts", list[Block], path)
    if message["kind"] == "response":
        yield Answer(
            "\n".join(str(part.get("content")) for part in parts if part.get("part_kind") == "text"),
            model=message.get("model_name"),
            usage=read_usage(message.get("usage"), f"{path}.usage", message.get("provider_details")),
            stop_reason=message.get("finish_reason"),
            provider=message.get("provider_name"),
        )
    for number, part in enumerate(parts):
        yield from _pydantic_ai_part(part, f"{path}.parts[{number}]")


def _pydantic_ai_part(part: Block, path: str) -> Parts:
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


def is_responses_item(item: Block) -> bool:
    kind = item.get("type")
    if not isinstance(kind, str) or "run_id" in item:  # `model_call` is an event
        return False
    return kind.startswith(_NO_CALLS) or kind.endswith(("_call", "_call_output", "_search_output"))


def responses_parts(item: Block, path: str = "") -> Parts:
    """Of an item of OpenAI's Responses API other than a message: a call of any tool, or its output."""
    kind = item.get("type")
    if not is_responses_item(item):
        if suggests_a_call(kind):
            yield Unread(f"items of type {kind}")
    elif item["type"].endswith("_output"):
        call_id = field(item, "call_id" if "call_id" in item else "id", CallId, path)
        yield _responses_result(call_id, item, "")
    elif item["type"].endswith("_call"):
        yield from _responses_call(item, path)


def _responses_call(item: Block, path: str) -> Parts:
    kind = item["type"]
    is_named = kind in ("function_call", "custom_tool_call", "mcp_call")
    tool = field(item, "name", str, path) if is_named else kind.removesuffix("_call")
    arguments = _first(item, _ARGUMENTS, None)
    sources = dig(arguments, "sources") if kind == "web_search_call" else None
    if sources is not None:  # what the search found
        arguments = {name: value for name, value in arguments.items() if name != "sources"}
    call_id = field(item, "call_id", CallId, path)
    if call_id is not None or kind in ("function_call", "custom_tool_call"):
        yield Call(call_id, tool, arguments)
    else:  # OpenAI ran it, and any result is in the same item
        call_id = field(item, "id", CallId, path) or kind
        yield Call(call_id, tool, arguments)
        yield _responses_result(call_id, item, sources or item.get("error") or "")


def _responses_result(call_id: CallId, item: Block, otherwise: object) -> Result:
    """An item with no output only confirms its call."""
    output = _first(item, _OUTPUTS, otherwise)
    failed = item.get("status") == "failed" or bool(item.get("error"))
    if item["type"] == "shell_call_output" and isinstance(output, list) and output:
        failed |= any(dig(command, "outcome", "type") == "timeout" for command in output)
        codes = [dig(command, "outcome", "exit_code") for command in output]
        output = {"exit_code": next(filter(None, codes), 0)} | {
            stream: "".join(str(dig(command, stream) or "") for command in output)
            for stream in ("stdout", "stderr")
        }
    return Result(call_id, output, failed or None)


def _first(item: Block, names: tuple[str, ...], otherwise: object) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), otherwise)

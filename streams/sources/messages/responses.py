"""The items of OpenAI's Responses API other than messages: calls of any tool, and their outputs."""

from typing import Any

from runvitals.streams.sources.importer import dig, field
from runvitals.streams.sources.parts import Call, CallId, Parts, Result, Unread
from runvitals.streams.sources.unread import suggests_a_call

_NO_CALLS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "queries", "code", "revised_prompt")
_OUTPUTS = ("output", "outputs", "results", "result", "tools")


def recognises(item: dict[str, Any]) -> bool:
    kind = item.get("type")
    if not isinstance(kind, str) or "run_id" in item:  # `model_call` is an event
        return False
    return kind.startswith(_NO_CALLS) or kind.endswith(("_call", "_call_output", "_search_output"))


def read(item: dict[str, Any], path: str) -> Parts:
    kind = item.get("type")
    if not recognises(item):
        if suggests_a_call(kind):
            yield Unread(f"items of type {kind}")
    elif item["type"].endswith("_output"):
        call_id = field(item, "call_id" if "call_id" in item else "id", CallId, path)
        yield _result(call_id, item, "")
    elif item["type"].endswith("_call"):
        yield from _call(item, path)


def _call(item: dict[str, Any], path: str) -> Parts:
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
        yield _result(call_id, item, sources or item.get("error") or "")


def _result(call_id: CallId, item: dict[str, Any], otherwise: object) -> Result:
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


def _first(item: dict[str, Any], names: tuple[str, ...], otherwise: object) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), otherwise)

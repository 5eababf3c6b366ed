"""The calls and results among a message's blocks, as each API and the AI SDK shapes them."""

from collections.abc import Callable
from typing import Any

from runvitals.messages.parts import (
    Block,
    Call,
    CallId,
    Part,
    Parts,
    Result,
    Unread,
    dig,
    field,
    numbered_blocks,
    suggests_a_call,
)
from runvitals.refusals import DENIED

_Mapping = Callable[[Block, str], Part]

_AI_SDK_ERRORS: dict[str, bool | str | None] = {
    **dict.fromkeys(("text", "json", "content"), None),
    **dict.fromkeys(("error-text", "error-json"), True),
    "execution-denied": DENIED,
}


def _call(id: str, name: str, arguments: str) -> _Mapping:
    return lambda block, path: Call(
        field(block, id, CallId, path), field(block, name, str, path), block.get(arguments)
    )


def _anthropic_result(block: Block, path: str) -> Result:
    failed = field(block, "is_error", bool | None, path)
    if str(dig(block, "content", "type")).endswith("_error"):  # of a tool that Anthropic runs
        failed = True
    return Result(field(block, "tool_use_id", CallId, path), block.get("content", ""), failed)


def _bedrock_result(block: Block, path: str) -> Result:
    pieces = [
        piece.get("text", piece.get("json", piece)) for piece in field(block, "content", list[Block], path)
    ]
    failed = block.get("status") == "error" or None
    return Result(field(block, "toolUseId", CallId, path), pieces[0] if len(pieces) == 1 else pieces, failed)


def _gemini_result(block: Block, path: str) -> Result:
    """A response that only wraps the tool's own output is unwrapped."""
    response, failed = block.get("response"), None
    if isinstance(response, dict) and len(response) == 1 and response.keys() <= {"output", "result", "error"}:
        response, failed = next(iter(response.values())), bool(response.get("error")) or None
    return Result(field(block, "id", CallId, path), response, failed, block.get("name"))


def _gemini_call(block: Block, path: str) -> Call:
    return Call(field(block, "id", CallId, path), field(block, "name", str, path), block.get("args") or {})


def _gemini_code(block: Block, path: str) -> Call:
    return Call(None, "code_execution", {"code": block.get("code")})


def _gemini_code_result(block: Block, path: str) -> Result:
    return Result(None, block.get("output", ""), block.get("outcome") not in (None, "OUTCOME_OK"))


_BY_TYPE: dict[str, _Mapping] = {
    "tool_use": _call("id", "name", "input"),
    "tool_result": _anthropic_result,
    "tool_call": _call("id", "name", "arguments"),
    "tool_call_response": lambda block, path: Result(
        field(block, "id", CallId, path), block.get("response", block.get("result"))
    ),
}
_BY_MEMBER: dict[str, _Mapping] = {
    "toolUse": _call("toolUseId", "name", "input"),
    "toolResult": _bedrock_result,
    # Google's Python library writes the same members in snake case.
    **dict.fromkeys(("functionCall", "function_call"), _gemini_call),
    **dict.fromkeys(("functionResponse", "function_response"), _gemini_result),
    **dict.fromkeys(("executableCode", "executable_code"), _gemini_code),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), _gemini_code_result),
}


def calls_and_results(content: object, path: str) -> Parts:
    for number, block in numbered_blocks(content):
        kind, here = block.get("type"), f"{path}[{number}]"
        if not isinstance(kind, str):
            yield from _by_member(block, here)
        elif kind.startswith("tool-") or kind == "dynamic-tool":
            yield from ai_sdk_parts(block, here)
        # Anthropic's own tools have types like `server_tool_use`.
        elif mapping := _BY_TYPE.get(kind) or _BY_TYPE.get("_".join(kind.split("_")[-2:])):
            yield mapping(block, here)
        elif suggests_a_call(kind):
            yield Unread(f"blocks of type {kind}")


def _by_member(block: Block, path: str) -> Parts:
    for name, member in block.items():
        if member is not None and name in _BY_MEMBER:
            yield _BY_MEMBER[name](field(block, name, dict, path), f"{path}.{name}")
        elif member and suggests_a_call(name):
            yield Unread(f"blocks that hold {name}")


def ai_sdk_parts(part: Block, path: str) -> Parts:
    """In a model message a part is a call or a result, and in a UI message both in one."""
    kind = part["type"]
    if kind == "tool-invocation":  # version 4
        part, path = field(part, "toolInvocation", dict, path), f"{path}.toolInvocation"
    elif kind.startswith("tool-approval-") and "state" not in part:
        return
    call_id, state = field(part, "toolCallId", CallId, path), part.get("state")
    if state or kind not in ("tool-result", "tool-error"):
        is_named = kind in ("tool-call", "tool-invocation", "dynamic-tool") and not (
            kind == "tool-call" and state
        )
        tool = field(part, "toolName", str, path) if is_named else kind.removeprefix("tool-")
        yield Call(call_id, tool, part.get("input", part.get("args", part.get("rawInput"))))
    if state == "output-denied":
        yield Result(call_id, dig(part, "approval", "reason") or "", DENIED)
    elif state == "output-error" or (kind == "tool-error" and not state):
        yield Result(call_id, part.get("errorText", part.get("error")), True)
    elif state in ("output-available", "result"):
        yield Result(call_id, part.get("output", part.get("result")))
    elif kind == "tool-result" and not state:
        yield _ai_sdk_result(call_id, part)


def _ai_sdk_result(call_id: CallId, part: Block) -> Result:
    output: Any = part.get("output", part.get("result"))
    kind = dig(output, "type")
    if isinstance(kind, str) and kind in _AI_SDK_ERRORS and "output" in part:
        return Result(call_id, output.get("value", output.get("reason", "")), _AI_SDK_ERRORS[kind])
    return Result(call_id, output, part.get("isError") is True or None)

"""The blocks of a message's content: Anthropic's, Bedrock's, Gemini's, the AI SDK's and OpenTelemetry's."""

from collections.abc import Callable, Iterator
from typing import Any

from runvitals.streams.sources.importer import dig, field
from runvitals.streams.sources.messages import ai_sdk
from runvitals.streams.sources.parts import Call, CallId, Part, Parts, Result, Unread
from runvitals.streams.sources.unread import suggests_a_call

Block = dict[str, Any]
_Mapping = Callable[[Block, str], Part]

_TEXT_TYPES = (None, "text", "input_text", "output_text", "refusal")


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


def gemini_result(block: Block, path: str) -> Result:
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
    **dict.fromkeys(("functionResponse", "function_response"), gemini_result),
    **dict.fromkeys(("executableCode", "executable_code"), _gemini_code),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), _gemini_code_result),
}


def calls_and_results(content: object, path: str) -> Parts:
    for number, block in _numbered(content):
        kind, here = block.get("type"), f"{path}[{number}]"
        if not isinstance(kind, str):
            yield from _by_member(block, here)
        elif ai_sdk.is_tool_part(kind):
            yield from ai_sdk.read_tool_part(block, here)
        # Anthropic's own tools have types like `server_tool_use`.
        elif mapping := _BY_TYPE.get(kind) or _BY_TYPE.get("_".join(kind.split("_")[-2:])):
            yield mapping(block, here)
        elif suggests_a_call(kind):
            yield Unread(f"blocks of type {kind}")


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(text for _, block in _numbered(content) if (text := _text(block)))


def said(content: object) -> object:
    """A prompt's text or, if it comes with a picture or a file, all of it."""
    is_text = isinstance(content, str) or all(_text(block) for _, block in _numbered(content))
    return (text_of(content) if is_text else None) or content


def _by_member(block: Block, path: str) -> Parts:
    for name, member in block.items():
        if member is not None and name in _BY_MEMBER:
            yield _BY_MEMBER[name](field(block, name, dict, path), f"{path}.{name}")
        elif member and suggests_a_call(name):
            yield Unread(f"blocks that hold {name}")


def _text(block: Block) -> str | None:
    text = block.get("text", block.get("content", block.get("refusal")))
    is_said = block.get("type") in _TEXT_TYPES and not block.get("thought")
    return text if is_said and isinstance(text, str) else None


def _numbered(content: object) -> Iterator[tuple[int, Block]]:
    blocks = content if isinstance(content, list) else [content] if isinstance(content, dict) else []
    for number, block in enumerate(blocks):
        if isinstance(block, dict | str):
            yield number, block if isinstance(block, dict) else {"text": block}

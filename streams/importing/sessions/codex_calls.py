"""The calls in a Codex rollout, for its importer and its hook.

Its default model calls no tool itself, but writes a script that does. So a step is a script, however often
it polls. Only its calls of MCP tools are steps too, since those may be effects.
"""

import re
from typing import Any

from runvitals.digests.canonical import parse_container
from runvitals.messages.frameworks import responses_parts
from runvitals.messages.parts import Call, Part, Result, dig, field, text_of
from runvitals.refusals import CANCELLED, DENIED
from runvitals.streams.importing.hooks.programs import NESTED_ID, SCRIPT_TOOLS
from runvitals.streams.importing.recorder import ScriptRole
from runvitals.tables.access import access_of
from runvitals.tables.policy import DEFAULT_POLICY, Policy

_USED_TOOL = re.compile(r"\btools\.(\w+)")
_SCRIPT_HEADER = re.compile(r"Script (\w+).*\nWall time .*\nOutput:\n*")
_CUT_OFF = re.compile(r"(Wall time: .*\n)?aborted( by user( after .*)?)?")
_ABOUT_A_CHUNK = ("chunk_id", "wall_time_seconds", "original_token_count")


def read_item(item: dict[str, Any]) -> list[Part]:
    return [_result(part) if isinstance(part, Result) else part for part in responses_parts(item, "payload")]


def role_of(call: Call, policy: Policy = DEFAULT_POLICY) -> ScriptRole | None:
    if str(call.id).startswith(NESTED_ID):
        return None if access_of(policy, call.tool, None)[0] == "add" else "poll"
    used = (
        _USED_TOOL.findall(call.arguments) if call.tool == "exec" and isinstance(call.arguments, str) else []
    )
    return "wrapper" if used and all(tool.startswith("mcp__") for tool in used) else None


def nested_call(event: dict[str, Any]) -> tuple[Call, Result] | None:
    """If the event tells of an MCP call that a script made."""
    item = event.get("item")
    if not isinstance(item, dict) or item.get("type") != "McpToolCall":
        return None
    if not (call_id := field(item, "id", str, "payload.item")).startswith(NESTED_ID):
        return None
    content = dig(item, "error", "message") or dig(item, "result", "content")
    call = Call(call_id, f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments") or {})
    return call, Result(call_id, content, item.get("status") == "failed" or None)


def unhooked_parts(payload: dict[str, Any]) -> list[Call | Result]:
    """What Codex's hooks may leave out: scripts, and the end of any call that failed or never ran."""
    if nested := nested_call(payload):
        return [nested[1]]
    return [
        part
        for part in read_item(payload)
        if isinstance(part, Result) or (isinstance(part, Call) and part.tool in SCRIPT_TOOLS)
    ]


def _result(result: Result) -> Result:
    first, *pieces = (
        result.content if result.content and isinstance(result.content, list) else [result.content]
    )
    text = text_of(first)
    if header := _SCRIPT_HEADER.match(text):
        said = [_without_timing(piece) for piece in (text[header.end() :], *map(text_of, pieces)) if piece]
        content = said[0] if len(said) == 1 else said or f"Script {header[1]}"
        return result._replace(content=content, error=header[1] == "failed" or None)
    if "rejected by user" in text[:200]:
        return result._replace(error=DENIED)
    if _CUT_OFF.fullmatch(text):
        return result._replace(error=CANCELLED)
    output = parse_container(text) if '"exit_code"' in text[-100:] else None
    if (code := dig(output, "metadata", "exit_code")) is not None:  # as older versions nest it
        return result._replace(content={"output": dig(output, "output"), "exit_code": code})
    return result


def _without_timing(text: str) -> object:
    """A script may print all that a command returned."""
    chunk = parse_container(text) if text.startswith('{"chunk_id"') else None
    return (
        {key: chunk[key] for key in chunk if key not in _ABOUT_A_CHUNK} if isinstance(chunk, dict) else text
    )

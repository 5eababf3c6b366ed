"""How every producer reports a call that never reached a tool. Such a call raises no outage."""

import re

DENIED = "ToolDenied"
"""The error class where a person refused it."""
BLOCKED = "ToolBlocked"
"""The error class where a rule, a guard or a framework did, or where nobody could be asked."""
CANCELLED = "CancelledError"
"""The error class of a call that was cut off, and so may or may not have reached its tool."""
UNKNOWN_TOOL = "(unknown tool)"
"""Stands for a name that a model made up, which is content."""

_CLAUDE_CODE_NO_SUCH_TOOL = "<tool_use_error>Error: No such tool available"
# In lower case, without punctuation.
_NO_SUCH_TOOL = (
    "no such tool {}",
    "unsupported call {}",  # Codex
    "unsupported custom tool call {}",
    "tool {} not found",  # Gemini CLI, OpenAI Agents, Google's ADK
    "tool {} does not exist",
    "{} is not a valid tool",  # LangChain
    "unknown tool name {}",  # Pydantic AI
    "unknown tool {}",  # Strands, smolagents, MCP servers
    "unknown function {}",
    "tried to call unavailable tool {}",  # AI SDK
)
_PUNCTUATION = str.maketrans(dict.fromkeys("'\"`:,.<>", " "))
_LONGEST_PREAMBLE = 100
_WHOLE_NAME = 100
"""A longer name may have been shortened by now."""


def claude_codes_refusal(answer: object) -> str | None:
    """The error class, if that is how Claude Code answers a call that was not allowed."""
    text = _first_text(answer)
    if text.startswith("The user doesn't want to "):
        return DENIED
    is_by_rule = text.startswith("Permission to use ") and " denied" in text  # and is no licence
    return BLOCKED if is_by_rule or text.startswith("Claude requested permissions to ") else None


def says_no_such_tool(tool: str, answer: object) -> bool:
    """Whether the answer to a call is a harness's word that it has no tool of that name."""
    answer = _first_text(answer)
    if answer.startswith(_CLAUDE_CODE_NO_SUCH_TOOL):
        return True
    if len(tool) > _WHOLE_NAME:
        tool = tool[:_WHOLE_NAME]
        answer = re.sub(rf"({re.escape(tool)})[^\s'\"]*", r"\1", answer[:10_000])
    if tool not in (opening := answer[: _LONGEST_PREAMBLE + len(tool)]):
        return False
    name, words = (" ".join(text.lower().translate(_PUNCTUATION).split()) for text in (tool, opening))
    return any(f" {saying.format(name)} " in f" {words} " for saying in _NO_SUCH_TOOL)


def _first_text(answer: object) -> str:
    while answer and isinstance(answer, list | dict):
        answer = answer[0] if isinstance(answer, list) else answer.get("text", answer.get("error"))
    return answer if isinstance(answer, str) else ""

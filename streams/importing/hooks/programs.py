"""How each program names its hooks, what it tells them, and how it wants them answered."""

import json
import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from runvitals.errors import RunvitalsError
from runvitals.streams.importing.hooks.running import MAX_PAYLOAD_BYTES

SCRIPT_TOOLS = ("exec", "wait")
"""Codex's, which fire no hook."""
NESTED_ID = "exec-"
"""How Codex begins the id of a call that a script made."""
_LONGEST_NAME = 120  # A child's run id is made of two.

Moment = Literal[
    "prompt",
    "compacted",
    "call_begins",
    "call_fails",
    "calls_end",
    "asks_person",
    "notice",
    "child_starts",
    "child_stops",
    "turn_ends",
    "turn_fails",
    "interrupted",
    "session_ends",
]
HookAnswer = dict[str, Any]


class Program(Struct, frozen=True, kw_only=True):
    agent: str
    moments: dict[str, Moment]
    """By the name of the hook."""
    home_variable: str
    default_home: str
    settings_file: str
    timeout: int
    """In the program's own unit."""
    waiting_tools: tuple[str, ...]
    """They last as long as a person or a subagent takes."""
    reports_every_ending: bool
    can_halt: bool
    denies_at_top_level: bool = False
    ends_refused_calls: bool = False
    """A call that a hook refused still comes to the hook that ends calls."""
    hides_variables: bool = False
    """In CI, or if it is set to, it gives a hook only the variables that the hook's settings name."""

    def nudge(self, hook: str, note: str) -> HookAnswer:
        return {
            "systemMessage": note,
            "hookSpecificOutput": {"hookEventName": hook, "additionalContext": note},
        }

    def halt(self, hook: str, why: str) -> HookAnswer:
        answer: HookAnswer = {"continue": False, "stopReason": why} if self.can_halt else {}
        if self.moments[hook] != "call_begins":
            return answer or self.nudge(hook, why)
        return answer | self.deny(hook, why)

    def deny(self, hook: str, why: str) -> HookAnswer:
        if self.denies_at_top_level:
            return {"decision": "deny", "reason": why}
        denial = {"hookEventName": hook, "permissionDecision": "deny", "permissionDecisionReason": why}
        return {"hookSpecificOutput": denial}


_COMMON: dict[str, Moment] = {
    "UserPromptSubmit": "prompt",
    "PreToolUse": "call_begins",
    "PermissionRequest": "asks_person",
    "SubagentStart": "child_starts",
    "SubagentStop": "child_stops",
    "PostCompact": "compacted",
    "Stop": "turn_ends",
    "Interrupt": "interrupted",
    "SessionEnd": "session_ends",
}

PROGRAMS = {
    "claude-code": Program(
        agent="claude-code",
        moments=_COMMON
        | {
            # Only the batch has every call, and only the failure hook says which of them failed.
            "PostToolBatch": "calls_end",
            "PostToolUseFailure": "call_fails",
            "Elicitation": "asks_person",
            "Notification": "notice",
            "StopFailure": "turn_fails",
        },
        home_variable="CLAUDE_CONFIG_DIR",
        default_home="~/.claude",
        settings_file="settings.json",
        timeout=3,
        waiting_tools=("Agent", "Task", "TaskOutput", "AskUserQuestion", "ExitPlanMode"),
        reports_every_ending=True,
        ends_refused_calls=True,
        can_halt=True,
    ),
    "codex": Program(
        agent="codex",
        moments=_COMMON | {"PostToolUse": "calls_end"},
        home_variable="CODEX_HOME",
        default_home="~/.codex",
        settings_file="hooks.json",
        timeout=3,
        waiting_tools=(),
        reports_every_ending=False,
        can_halt=False,
    ),
    "gemini": Program(
        agent="gemini-cli",
        moments={
            "BeforeAgent": "prompt",
            "BeforeTool": "call_begins",
            "AfterTool": "calls_end",
            "Notification": "notice",
            "AfterAgent": "turn_ends",
            "SessionEnd": "session_ends",
        },
        home_variable="GEMINI_CLI_HOME",
        default_home="~",
        settings_file=".gemini/settings.json",
        timeout=3000,
        waiting_tools=(),
        reports_every_ending=False,
        can_halt=True,
        denies_at_top_level=True,
        hides_variables=True,
    ),
}


class ToolCall(Struct, kw_only=True):
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None

    def result(self) -> tuple[Any, bool | str | None]:
        """What the model is shown and, where the response itself says, whether or how the call failed."""
        response = self.tool_response
        if isinstance(response, dict) and "llmContent" in response:
            shown = response["llmContent"]
            exit_code = isinstance(shown, str) and re.search(r"^Exit Code: -?[1-9]", shown[-200:], re.M)
            return shown, bool(response.get("error") or exit_code)
        return response, (isinstance(response, str) and response.startswith("<tool_use_error>")) or None


class Payload(ToolCall, kw_only=True):
    """The three programs share most of their fields' names."""

    hook_event_name: str
    session_id: str
    agent_id: str | None = None
    agent_type: str | None = None
    prompt_id: str | None = None
    turn_id: str | None = None
    transcript_path: str | None = None
    agent_transcript_path: str | None = None
    prompt: str | None = None
    source: Any = None
    tool_calls: list[ToolCall] | None = None
    parent_tool_use_id: str | None = None
    notification_type: str | None = None
    stop_hook_active: bool | None = None
    last_assistant_message: str | None = None
    prompt_response: str | None = None
    error: Any = None
    is_interrupt: bool | None = None

    def is_automatic_prompt(self) -> bool:
        """A harness wrote it: a timer, or the news that a background task has ended."""
        is_news = (self.prompt or "").startswith("<task-notification>")
        return is_news or self.source not in (None, "user", "sdk")


def read_payload(data: bytes) -> Payload:
    if len(data) > MAX_PAYLOAD_BYTES:
        raise RunvitalsError(f"the hook's input is over the limit of {MAX_PAYLOAD_BYTES >> 20} MiB")
    try:
        # Unlike msgspec's, this parser takes half an emoji, which JavaScript writes when it cuts a text.
        return msgspec.convert(json.loads(data), Payload)
    except (ValueError, RecursionError) as error:
        raise RunvitalsError(f"the input is not a hook's JSON: {error}") from None


def as_name(text: str) -> str:
    """What an event can carry."""
    return text[:_LONGEST_NAME].encode(errors="replace").decode()

"""How each program names its hooks, and how it wants them answered."""

from typing import Any, Literal

from msgspec import Struct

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
Answer = dict[str, Any]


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

    def nudge(self, hook: str, note: str) -> Answer:
        return {
            "systemMessage": note,
            "hookSpecificOutput": {"hookEventName": hook, "additionalContext": note},
        }

    def halt(self, hook: str, why: str) -> Answer:
        answer: Answer = {"continue": False, "stopReason": why} if self.can_halt else {}
        if self.moments[hook] != "call_begins":
            return answer or self.nudge(hook, why)
        if self.denies_at_top_level:
            return answer | {"decision": "deny", "reason": why}
        denial = {"hookEventName": hook, "permissionDecision": "deny", "permissionDecisionReason": why}
        return answer | {"hookSpecificOutput": denial}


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
    ),
}

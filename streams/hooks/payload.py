"""What a program tells a hook. The three share most of their fields' names."""

import json
import re
from typing import Any

import msgspec
from msgspec import Struct

from runvitals.errors import RunvitalsError
from runvitals.refusals import BLOCKED, CLAUDE_CODE_DENIALS, CLAUDE_CODE_UNKNOWN_TOOL, DENIED, UNKNOWN_TOOL

MAX_PAYLOAD_BYTES = 32 << 20
_LONGEST_NAME = 120  # A child's run id is made of two.


class ToolCall(Struct, kw_only=True):
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None

    def request(self) -> tuple[str, Any]:
        """The tool and its arguments."""
        if self._is_made_up():
            return UNKNOWN_TOOL, [self.tool_name, self.tool_input]
        return as_name(self.tool_name), self.tool_input

    def result(self) -> tuple[Any, bool | str | None]:
        """What the model is shown and, where the response itself says, whether or how the call failed."""
        response = self.tool_response
        if isinstance(response, dict) and "llmContent" in response:
            shown = response["llmContent"]
            exit_code = isinstance(shown, str) and re.search(r"^Exit Code: -?[1-9]", shown[-200:], re.M)
            return shown, bool(response.get("error") or exit_code)
        if isinstance(response, str) and response.startswith(CLAUDE_CODE_DENIALS):
            return response, DENIED
        if self._is_made_up():
            return response, BLOCKED
        return response, (isinstance(response, str) and response.startswith("<tool_use_error>")) or None

    def _is_made_up(self) -> bool:
        return isinstance(self.tool_response, str) and self.tool_response.startswith(CLAUDE_CODE_UNKNOWN_TOOL)


class Payload(ToolCall, kw_only=True):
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

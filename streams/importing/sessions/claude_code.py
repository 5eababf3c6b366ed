"""Claude Code's session files and its `stream-json` output."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from runvitals.errors import InvalidEvent
from runvitals.messages.dialects import offered_tools, read_message
from runvitals.messages.parts import Answer, Part, Prompt, Result, Stop, dig, shaped
from runvitals.messages.reasons import stop_for
from runvitals.messages.usage import read_usage
from runvitals.refusals import BLOCKED, DENIED
from runvitals.streams.importing.conversation import Session
from runvitals.streams.importing.importer import Importer, Origin, transcript_time
from runvitals.streams.log import Item

_WITHOUT_SESSION = ("summary", "file-history-snapshot", "queue-operation")
_STREAM_TYPES = ("system", "user", "assistant", "result", "stream_event")
_INTERRUPTION = "[Request interrupted by user"
_LOCAL_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
_EXITS = ("<command-name>/exit<", "<command-name>/quit<", "<command-name>/clear<")
_AUTOMATIC = ("Stop hook feedback:", "<task-notification>", "This session is being continued from")
_RESULT_CAUSES = {"error_max_turns": "step_cap", "error_max_budget_usd": "token_cap"}
_HALTS = {
    "max_turns_reached": Stop("step_cap", "max_turns"),
    "hook_stopped_continuation": Stop("stop_condition", "hook"),
}


class _Line(Struct, rename="camel"):
    type: str
    message: Any = None
    timestamp: str | float | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_synthetic: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    error: Any = None
    attachment: Any = None
    origin: Any = None
    tool_denial_kind: Any = None
    forked_from: Any = None


class _StreamFields(Struct):
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    subtype: str | None = None
    terminal_reason: str | None = None
    is_error: bool | None = None
    usage: Any = None
    tools: Any = None


class ClaudeCodeImporter(Importer):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._threads: dict[tuple[str, str | None], Session] = {}
        self._agent_of_line: dict[str, str | None] = {}
        self._session: str | None = None

    @staticmethod
    def recognises(value: object) -> bool:
        if not isinstance(value, dict) or "messages" in value:
            return False
        kind = value.get("type")
        return (
            kind in _WITHOUT_SESSION
            or (kind is not None and "sessionId" in value)
            or (kind in _STREAM_TYPES and ("session_id" in value or isinstance(value.get("message"), dict)))
        )

    def read(self, value: Any) -> Iterator[Item]:
        line, stream = shaped(value, _Line), shaped(value, _StreamFields)
        agent_id = line.agent_id or stream.parent_tool_use_id
        if line.is_sidechain and not agent_id:  # older versions: only the chain of parents tells them apart
            agent_id = self._agent_of_line.get(line.parent_uuid or "") or line.uuid or "sidechain"
        if line.uuid in self._agent_of_line or line.forked_from:  # a resumed session repeats earlier lines
            return
        if line.uuid:
            self._agent_of_line[line.uuid] = agent_id
        line.type = line.type.strip().lower()
        self.origin.real_tools.update(offered_tools(stream.tools))
        halt = _HALTS.get(str(dig(line.attachment, "type")))
        if not (halt or line.type in ("user", "assistant", "result") or stream.subtype == "turn_duration"):
            if dig(line.message, "role") and not line.type.startswith("api-request"):
                raise InvalidEvent("expected user or assistant", "type")
            return
        thread = self._thread(line.session_id or stream.session_id, agent_id)
        if halt:
            thread.end_task()
            thread.hear([halt], transcript_time(line.timestamp, "timestamp"))
        elif line.type == "result":
            if usage := read_usage(stream.usage, "usage"):
                thread.correct_output_tokens(usage.output or 0)
            thread.hear([Stop(_result_cause(stream), stream.terminal_reason or stream.subtype)], 0)
        elif stream.subtype == "turn_duration":
            thread.end_task()
        elif not isinstance(line.message, dict):
            raise InvalidEvent("expected an object", "message")
        else:
            parts = read_message({"role": line.type, "stop_reason": None} | line.message, "message")
            self._hear(thread, line, parts, transcript_time(line.timestamp, "timestamp"))
        yield from thread.drain()

    def finish(self) -> Iterator[Item]:
        for thread in self._threads.values():
            yield from thread.finish()

    def _hear(self, thread: Session, line: _Line, parts: list[Part], at: float) -> None:
        first = parts[0] if parts else None
        if isinstance(first, Prompt):
            _hear_user(thread, line, first, at)
        elif not isinstance(first, Answer):
            thread.hear([_with_denial(part, line) for part in parts], at)
        elif line.is_api_error_message:
            failure = Answer(error_class=line.error if isinstance(line.error, str) else "api_error")
            thread.hear([failure], at, Stop("model_error", "api_error"))
        elif first.model == "<synthetic>":  # on resuming, the program answers a dangling prompt itself
            thread.forget_prompt()
        else:
            thread.hear(parts, at, _ending(first))
        has_said_so = isinstance(first, Answer) and first.stop_reason and first.text
        if self.origin.live and has_said_so:
            thread.end_task()

    def _thread(self, session: str | None, agent_id: str | None) -> Session:
        self._session = session = self.origin.run_id(session, self._session)
        if (session, agent_id) not in self._threads:
            run_id, parent = (f"{session}/{agent_id}", session) if agent_id else (session, None)
            detached = bool(agent_id) and _runs_in_background(self.origin.name)
            self._threads[session, agent_id] = Session(
                run_id, self.origin, agent="claude-code", parent_run_id=parent, detached=detached
            )
        return self._threads[session, agent_id]


def _runs_in_background(transcript: str) -> bool:
    """Only the file beside its transcript says that a Claude Code sub-agent may outlive its parent's turn."""
    try:
        about = msgspec.json.decode(Path(transcript).with_suffix(".meta.json").read_bytes(), type=dict)
    except (OSError, ValueError, RecursionError):
        return False
    return bool(about.get("requestShape") == "background")


def _hear_user(thread: Session, line: _Line, prompt: Prompt, at: float) -> None:
    text = prompt.content.lstrip() if isinstance(prompt.content, str) else ""
    if text.startswith(_INTERRUPTION):
        thread.hear([Stop("aborted", "interrupted")], at)
    elif text.startswith(_LOCAL_OUTPUT):
        thread.forget_prompt()
    elif text.startswith(_EXITS):
        thread.end_task()
        thread.hear([Stop("aborted", "exit")], 0)
    else:
        is_marked = line.is_meta or line.is_synthetic or line.is_compact_summary
        is_automatic = (
            is_marked or dig(line.origin, "kind") not in (None, "human") or text.startswith(_AUTOMATIC)
        )
        thread.hear([prompt._replace(automatic=is_automatic)], at)


def _with_denial(part: Part, line: _Line) -> Part:
    if isinstance(part, Result) and part.error and line.tool_denial_kind:
        return part._replace(error=DENIED if line.tool_denial_kind == "user-rejected" else BLOCKED)
    return part


def _ending(answer: Answer) -> Stop | None:
    # Many versions record no reason, and give `stop_sequence` to messages that they wrote themselves.
    if answer.stop_reason in (None, "stop_sequence"):
        return Stop("natural") if answer.text else None
    return stop_for(answer.stop_reason)


def _result_cause(result: _StreamFields) -> str:
    if (result.terminal_reason or "").startswith("aborted"):
        return "aborted"
    if result.subtype in _RESULT_CAUSES:
        return _RESULT_CAUSES[result.subtype]
    return "natural" if result.subtype == "success" and not result.is_error else "model_error"

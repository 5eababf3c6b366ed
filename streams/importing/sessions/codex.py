"""Codex's rollouts: the items of the Responses API, among the program's own events."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from runvitals.messages.dialects import read_message
from runvitals.messages.parts import Answer, Part, Prompt, Stop, dig, field, shaped, text_of
from runvitals.messages.usage import read_usage
from runvitals.streams.importing.conversation import Session
from runvitals.streams.importing.importer import Importer, Origin, transcript_time
from runvitals.streams.importing.sessions.codex_calls import nested_call, read_item, role_of
from runvitals.streams.log import Item

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg")
_AUTOMATIC = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions"),
    *("<hook_prompt", "<turn_aborted>", "<subagent_notification>", "<codex_internal_context"),
)
_OLD_HEADER = {"id", "timestamp", "instructions", "git", "cwd", "model_provider"}


class _Line(Struct):
    type: str
    payload: Any = None
    timestamp: str | float | None = None
    ordinal: int | None = None


class CodexImporter(Importer):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._session: Session | None = None
        self._forked_from: object = None
        self._total_usage: object = None
        self._own_from = 0
        self._has_failed = self._is_old = False

    def recognises(self, value: object) -> bool:
        if not isinstance(value, dict):
            return False
        return ("payload" in value and value.get("type") in _TYPES) or self._is_old or _is_old_header(value)

    def read(self, value: Any) -> Iterator[Item]:
        if isinstance(value, dict) and "payload" not in value and (self._is_old or _is_old_header(value)):
            self._is_old = True
            value = {"type": "session_meta" if _is_old_header(value) else "response_item", "payload": value}
        line = shaped(value, _Line)
        if (kind := line.type.strip().lower()) not in _TYPES:
            return
        payload, at = field(value, "payload", dict, ""), transcript_time(line.timestamp, "timestamp")
        # A fork repeats the first line of the session that it came from.
        if kind == "session_meta" and (self._forked_from is None or payload.get("id") != self._forked_from):
            yield from self.finish()
        session = self._session = self._session or self._begin(payload if kind == "session_meta" else {})
        if line.ordinal and line.ordinal < self._own_from:
            return  # A forked sub-agent begins with a copy of its parent's history.
        if kind == "session_meta":
            session.provider = payload.get("model_provider")
        elif kind == "turn_context":
            session.model = payload.get("model")
        elif kind == "response_item":
            parts = _message(payload) if "role" in payload else read_item(payload)
            is_final = parts and isinstance(parts[0], Answer) and payload.get("phase") != "commentary"
            session.hear(parts, at, Stop("natural") if is_final else None)
        elif kind == "event_msg":
            self._hear_event(session, payload, at)
        yield from session.drain()

    def finish(self) -> Iterator[Item]:
        session, self._session, self._total_usage = self._session, None, None
        return session.finish() if session else iter(())

    def _begin(self, about: dict[str, Any]) -> Session:
        self._forked_from = about.get("forked_from_id")
        self._own_from = field(about, "subagent_history_start_ordinal", int | None, "payload") or 0
        run_id, root = self.origin.run_id(about.get("id")), None
        if isinstance(parent := dig(about, "source", "subagent", "thread_spawn", "parent_thread_id"), str):
            root = self.origin.run_id(
                None if about.get("session_id") == run_id else about.get("session_id"), parent
            )
        session = Session(
            f"{root}/{run_id}" if root else run_id, self.origin, agent="codex", parent_run_id=root
        )
        session.role_of = role_of
        return session

    def _hear_event(self, session: Session, event: dict[str, Any], at: float) -> None:
        kind = event.get("type")
        if kind == "token_count":
            # The count is written again whenever the rate limits change.
            total = dig(event, "info", "total_token_usage")
            usage = read_usage(dig(event, "info", "last_token_usage"), "payload.info.last_token_usage")
            if (
                usage
                and usage.input
                and usage.output is not None
                and (not total or total != self._total_usage)
            ):
                session.hear([usage], at)
            self._total_usage = total or self._total_usage
        elif nested := nested_call(event):
            session.advance(at)
            session.record_nested(*nested)
        elif kind == "turn_aborted":
            session.hear([Stop("aborted", "interrupted")], at)
        elif kind == "error" or (kind in ("task_complete", "turn_complete") and event.get("error")):
            info = dig(event, "error", "codex_error_info") or event.get("codex_error_info")
            name = next(iter(info), None) if isinstance(info, dict) else info
            if not self._has_failed:
                failure = Answer(error_class=name if isinstance(name, str) else "api_error")
                session.hear([failure, Stop("model_error", "api_error")], at)
            self._has_failed = True
        elif kind in ("task_complete", "turn_complete"):
            session.hear([Stop("natural")], at)
        elif kind in ("task_started", "turn_started"):
            self._has_failed = False
            session.end_task()


def _message(item: dict[str, Any]) -> list[Part]:
    """Codex adds its own context, and its hooks' feedback, as the user."""
    return [
        part._replace(automatic=text_of(part.content).lstrip().startswith(_AUTOMATIC))
        if isinstance(part, Prompt)
        else part
        for part in read_message(item, "payload")
    ]


def _is_old_header(value: dict[str, Any]) -> bool:
    """Until September 2025 it was followed by bare items, with no times."""
    return value.keys() >= {"id", "timestamp"} and value.keys() <= _OLD_HEADER

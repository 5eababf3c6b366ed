"""Gemini CLI's sessions: one object with `messages`, or a log that writes a message again as it grows."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from runvitals.errors import InvalidEvent
from runvitals.messages.blocks import calls_and_results
from runvitals.messages.parts import (
    Answer,
    Call,
    Part,
    Prompt,
    Result,
    Stop,
    dig,
    field,
    said,
    shaped,
    text_of,
)
from runvitals.refusals import DENIED
from runvitals.streams.importing.conversation import Session
from runvitals.streams.importing.importer import Importer, Origin, transcript_time
from runvitals.streams.importing.sessions.usage import answer_in
from runvitals.streams.log import Item

_AUTOMATIC = ("<session_context>", "System: ", "<state_snapshot>")
_ENDED: dict[str, bool | str | None] = {"success": None, "error": True, "cancelled": DENIED}
_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")


class _ToolCall(Struct, rename="camel"):
    name: str
    id: str | None = None
    args: Any = None
    result: Any = None
    result_display: Any = None
    status: str = "success"
    timestamp: str | float | None = None


class _Message(Struct, rename="camel"):
    type: str
    id: str | None = None
    timestamp: str | float | None = None
    content: Any = ""
    tokens: Any = None
    tool_calls: list[_ToolCall] | None = None


class GeminiCliImporter(Importer):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._session: Session | None = None
        self._session_id: object = None
        self._latest: str | None = None
        self._seen: set[str] = set()
        self._calls_made = 0
        self._calls_ended: set[int] = set()
        self._unanswered: str | None = None
        self._was_withdrawn = False

    @staticmethod
    def recognises(value: object) -> bool:
        return isinstance(value, dict) and (_is_header(value) or value.get("type") == "gemini")

    def read(self, value: Any) -> Iterator[Item]:
        record = shaped(value, dict)
        if _is_header(record) and record.get("sessionId") != self._session_id:
            yield from self.finish()
            self._session_id = record.get("sessionId")
        self._session = self._session or self._begin(is_sub_agent=record.get("kind") == "subagent")
        self._was_withdrawn |= self._unanswered is not None and record.get("$rewindTo") == self._unanswered
        if "type" in record:
            self._hear(self._session, record, "")
        messages = field(record, "messages", list | None, "") or ()
        yield from self.origin.read_each(enumerate(messages), "messages", partial(self._hear, self._session))
        yield from self._session.drain()

    def finish(self) -> Iterator[Item]:
        if self._session:
            self._end_withdrawn(self._session)
        session, self._session, self._latest, self._seen = self._session, None, None, set()
        return session.finish() if session else iter(())

    def _begin(self, is_sub_agent: bool) -> Session:
        run_id, parent = self.origin.run_id(self._session_id), None
        if is_sub_agent and (parent := Path(self.origin.name).absolute().parent.name):  # its only record
            parent = parent.encode(errors="replace").decode()
            run_id = f"{parent}/{run_id}"
        return Session(run_id, self.origin, agent="gemini-cli", parent_run_id=parent)

    def _hear(self, session: Session, value: Any, path: str) -> None:
        message = shaped(value, _Message, path)
        at = transcript_time(message.timestamp, f"{path}.timestamp".lstrip("."))
        kind = message.type.strip().lower()
        is_update = message.id is not None and message.id == self._latest
        if message.id in self._seen and not is_update:
            return
        if message.id is not None:
            self._seen.add(message.id)
        text = text_of(message.content)
        if kind == "user":
            self._end_withdrawn(session)
        self._unanswered, self._was_withdrawn = message.id if kind == "user" else None, False
        if kind == "gemini":
            if not is_update:
                self._latest, self._calls_made, self._calls_ended = message.id, 0, set()
            _, model, usage = answer_in(value, path)
            self._hear_model(
                session, Answer(text, message.id, model, usage), message.tool_calls or [], at, path
            )
        elif message.tool_calls or message.tokens:
            raise InvalidEvent("expected gemini, as it is a model's", f"{path}.type".lstrip("."))
        elif kind == "user" and not any(calls_and_results(message.content, path)):
            session.hear([Prompt(said(message.content), text.startswith(_AUTOMATIC))], at)
        elif kind == "error" and text.startswith("[API Error"):
            session.hear([Answer(error_class="api_error"), Stop("model_error", "api_error")], at)
        elif kind == "info" and text.startswith("Request cancelled"):
            session.hear([Stop("aborted", "interrupted")], at)

    def _end_withdrawn(self, session: Session) -> None:
        """A request that fails or is cancelled is taken back. Under `-p`, no line follows to say which."""
        if self._was_withdrawn:
            session.hear([Answer(), Stop("aborted", "unanswered")], 0)
        self._unanswered, self._was_withdrawn = None, False

    def _hear_model(
        self, session: Session, answer: Answer, calls: list[_ToolCall], at: float, path: str
    ) -> None:
        parts: list[Part] = [answer]
        parts += [Call(n, call.name, call.args) for n, call in enumerate(calls) if n >= self._calls_made]
        self._calls_made = len(calls)
        session.hear(parts, at, Stop("natural") if answer.text and not calls else None)
        for number, call in enumerate(calls):
            if call.status in _ENDED and number not in self._calls_ended:
                self._calls_ended.add(number)
                here = f"{path}.toolCalls[{number}]".lstrip(".")
                session.hear(
                    [_result(number, call, here)], transcript_time(call.timestamp, f"{here}.timestamp")
                )
                session.ending = _ending(call) or session.ending
        if self.origin.live:
            session.end_task()


def _is_header(record: dict[str, Any]) -> bool:
    if "sessionId" not in record:
        return False
    messages = record.get("messages")
    if isinstance(messages, list) and any(dig(message, "type") == "gemini" for message in messages):
        return True
    return "projectHash" in record


def _ending(call: _ToolCall) -> Stop | None:
    if call.name == "complete_task" and call.status == "success":
        return Stop("done_tool")
    is_halted = str(call.result_display).startswith("Agent execution stopped by hook")
    return Stop("stop_condition", "hook") if is_halted else None


def _result(number: int, call: _ToolCall, path: str) -> Result:
    found = next(
        (one for one in calls_and_results(call.result, f"{path}.result") if isinstance(one, Result)), None
    )
    content = found.content if found else call.result
    if isinstance(content, str):
        content = _WRAPPER.sub("", content.partition("<hook_context>")[0].rstrip())
    return Result(number, content, _ENDED[call.status] or (found and found.error))

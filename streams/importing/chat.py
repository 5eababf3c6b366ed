"""Chats: whole transcripts, loose messages, and logs of request and response bodies. They have no clock."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from runvitals.digests import UNKNOWN
from runvitals.messages.dialects import EMPTY_ANSWER, is_message, is_response, offered_tools, read_message
from runvitals.messages.parts import Answer, Part, Prompt, Result, Stop, Unread, dig, field, shaped, text_of
from runvitals.messages.reasons import stop_for
from runvitals.streams.importing.conversation import Conversation
from runvitals.streams.importing.importer import Importer, Origin, likely_format
from runvitals.streams.log import Arrival, Item

_CALL_IN_TEXT = re.compile(
    r"^\s*(?:<tool_call>|<function=|<function_calls>|<invoke name=|\[TOOL_CALLS\]|Action Input:)",
    re.MULTILINE,
)
_RESULT_IN_TEXT = re.compile(r"\s*(?:<returncode>|<tool_response>|observation:|\[\w+ for .*\] result:)", re.I)
_GOES_ON = re.compile("tool|function|pause", re.I)
"""In the finish reason of an answer that is not the last."""
_WRAPPERS = ("request", "body", "response", "values")
_TOOL_LISTS = (["tools"], ["functions"], ["toolConfig", "tools"], ["config", "tools"])
_IN_TEXT = "they are written in the messages' text, as ReAct and command-in-prose agents do; convert them"


class _Transcript(Struct):
    id: str | int | None = None
    run_id: Any = None
    session_id: Any = None
    conversation_id: Any = None
    agent: Any = None
    task_class: Any = None
    parent_run_id: Any = None
    chain_id: Any = None
    stop_reason: str | None = None


class _Chat(Conversation):
    def __init__(self, origin: Origin, about: _Transcript) -> None:
        run_id = origin.run_id(about.id, about.run_id, about.session_id, about.conversation_id)
        names = {name: getattr(about, name) for name in ("agent", "task_class", "parent_run_id", "chain_id")}
        super().__init__(run_id, origin, **names)
        self.request: list[Any] = []
        """The history that the latest request sent."""
        self.response: dict[str, Any] | None = None
        self.is_echo = False
        """A request repeats the response before it."""
        self.has_answered = False
        self.stop: Stop | None = None
        self._sign_of_calls: tuple[str, int] | None = None
        self._is_final = self._has_prompt = self._has_content = False
        self._messages = 0
        self.start()

    def add_from_history(self, message: object, path: str) -> None:
        parts = read_message(message, path)
        self.is_echo = self.is_echo and not (parts and isinstance(parts[0], Prompt | Result))
        self.add([] if self.is_echo else parts)

    def add(self, parts: list[Part]) -> None:
        self.record(parts)
        for part in parts:
            if isinstance(part, Answer):
                self.has_answered, self.stop = True, stop_for(part.stop_reason)
                self._is_final = bool(part.text) and not _GOES_ON.search(str(part.stop_reason))
            elif isinstance(part, Prompt) or (isinstance(part, Result) and part is parts[0]):
                self.has_answered, self.stop = False, None
            self._note_content(part)
            if not self._sign_of_calls and (sign := self._sign_in(part)):
                self._sign_of_calls = sign, self._origin.line
        if self.state.open_calls:
            self.has_answered = False
            if self.stop and self.stop.cause == "natural":  # Gemini gives that reason to calls too
                self.stop = None

    def note_tools(self, body: dict[str, Any]) -> None:
        """Earlier lists count too, since a history holds the calls of an agent that has handed off."""
        listed = next(filter(None, (dig(body, *path) for path in _TOOL_LISTS)), None)
        self.offered |= offered_tools(listed)

    def finish(self) -> Iterator[Arrival]:
        ending = self.stop or (Stop("natural") if self.has_answered and self._is_final else None)
        self.record([ending] if ending else [])
        if self._sign_of_calls and not self.state.calls_begun:
            self._origin.unread_call(*self._sign_of_calls)
        elif self._sign_of_calls:
            self.why_unanswered = "their results are in the user's text, as Cline writes them; convert them"
        elif self._messages > 1 and not (self._has_content or self.state.calls_begun):
            self._origin.unread.add(
                self._origin.rejection("no content was read: these messages are empty, or keep it elsewhere")
            )
        return super().finish()

    def _note_content(self, part: Part) -> None:
        """An empty answer is the model's own only where the prompts show that content was kept."""
        if isinstance(part, Prompt):
            is_blank = part.content is UNKNOWN or not part.content
            self._has_prompt, self._messages = self._has_prompt or not is_blank, self._messages + is_blank
        elif isinstance(part, Answer):
            self._has_content |= bool(part.text) and (self._has_prompt or part.text != EMPTY_ANSWER)
            self._messages += 1
        self._has_content |= isinstance(part, Unread)

    def _sign_in(self, part: Part) -> str | None:
        """Of calls or results that were not read as such."""
        if isinstance(part, Prompt):
            return _IN_TEXT if _RESULT_IN_TEXT.match(text_of(part.content)) else None
        if self.state.calls_begun:
            return None
        if isinstance(part, Result):
            return "there are results, but no calls that they answer"
        return _IN_TEXT if isinstance(part, Answer) and _CALL_IN_TEXT.search(part.text) else None


class ChatImporter(Importer):
    """A run is an object with a history, an array of messages, or a file of one message or body a line."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._chat: _Chat | None = None
        self._array = 0

    @staticmethod
    def recognises(value: object) -> bool:
        if isinstance(value, list):
            return any(map(is_message, value))
        return any(is_message(body) or _history_field(body) for body in _bodies(value))

    def read(self, value: Any) -> Iterator[Item]:
        if self.origin.array != self._array:
            self._array = self.origin.array
            yield from self.finish()
        for body in _bodies({"messages": value} if isinstance(value, list) else value):
            if (name := _history_field(body)) or not (self._chat or is_message(body)):
                yield from self._read_history(body, name or "messages")
            else:
                yield from self._read_loose(body)

    def finish(self) -> Iterator[Item]:
        chat, self._chat = self._chat, None
        return chat.finish() if chat else iter(())

    def _read_history(self, body: Any, name: str) -> Iterator[Item]:
        about = shaped(body, _Transcript)
        if name != "messages" and isinstance(body[name], str):
            body = body | {name: [{"role": "user", "content": body[name]}]}
        history = field(body, name, list, "")
        if len(history) > 1 and not any(map(is_message, history)):
            self.origin.unread_format(likely_format(history[0]) or likely_format(body), name)
            return
        is_request = name != "messages" or "model" in body or "modelId" in body
        known = self._known_part(body, history) if is_request else None
        if known is None or self._chat is None:
            yield from self.finish()
            self._chat = _Chat(self.origin, about)
        chat = self._chat
        chat.is_echo, chat.request, chat.response = chat.response is not None, history, None
        chat.model, chat.provider = body.get("model") or body.get("modelId"), body.get("provider")
        chat.note_tools(body)
        yield from self.origin.read_each(list(enumerate(history))[known:], name, chat.add_from_history)
        if is_response(body):
            yield from self._read_loose(body)
        chat.stop = stop_for(about.stop_reason) or chat.stop
        yield from chat.drain() if is_request else self.finish()

    def _known_part(self, request: dict[str, Any], history: list[Any]) -> int | None:
        """If the request goes on with the chat in hand, how many of its messages that chat already has."""
        if (chat := self._chat) is None:
            return None
        if previous := request.get("previous_response_id"):
            return 0 if chat.response is None or chat.response.get("id") == previous else None
        is_named = any(request.get(name) for name in ("id", "run_id", "session_id", "conversation_id"))
        known = len(chat.request)
        return (
            known if not is_named and 0 < known < len(history) and history[:known] == chat.request else None
        )

    def _read_loose(self, message: Any) -> Iterator[Item]:
        parts = read_message(message)
        is_body, chat = is_response(message), self._chat
        # Nothing joins two final answers in a row, as in the output of a batch.
        follows_an_end = chat and chat.response and chat.has_answered
        if is_body and follows_an_end and not message.get("previous_response_id"):
            yield from self.finish()
        chat = self._chat = self._chat or _Chat(self.origin, _Transcript())
        chat.note_tools(message)
        chat.add(parts)
        chat.response = message if is_body or "stop_reason" in message else None
        yield from chat.drain()


def _bodies(value: object) -> list[Any]:
    """A proxy's log and a batch's files wrap requests and responses, and LangGraph its state."""
    if is_message(value) or _history_field(value):
        return [value]
    wrapped = (dig(value, name, "body") or dig(value, name) for name in _WRAPPERS)
    return [body for body in wrapped if is_message(body) or _history_field(body)] or [value]


def _history_field(body: object) -> str | None:
    if not isinstance(body, dict):
        return None
    if "messages" in body:
        return "messages"
    for name in ("input", "contents", "history"):
        history = body.get(name)
        if isinstance(history, list) and any(map(is_message, history)):
            return None if likely_format(body) else name
        if isinstance(history, str) and "model" in body:
            return name
    return None

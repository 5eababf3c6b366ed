"""Turns the parts of one run's conversation into events. Content stops here."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from runvitals.digests import UNKNOWN
from runvitals.events import (
    MAX_NAME_LENGTH,
    Action,
    ActionStarted,
    Event,
    ModelCall,
    RunStarted,
    RunStopped,
    UserInput,
)
from runvitals.refusals import BLOCKED, CLAUDE_CODE_UNKNOWN_TOOL
from runvitals.streams.records import Arrival
from runvitals.streams.sources.importer import Origin
from runvitals.streams.sources.model_turn import ModelTurn
from runvitals.streams.sources.open_calls import OpenCall, OpenCalls
from runvitals.streams.sources.parts import Answer, Call, CallId, Part, Prompt, Result, Stop, Unread
from runvitals.streams.sources.usage import Usage
from runvitals.verdicts import GUARD_NOTE_PREFIX

_Event = TypeVar("_Event", bound=Event)

_LONGEST_CALL_S = 1e9
_BLOCKED = re.compile(rf"(?:.{{0,40}}(?:blocked|hook).{{0,24}}: )?{re.escape(GUARD_NOTE_PREFIX)} ")


class Recorder:
    """An importer records each message's parts, in order, and takes the events with `drain`."""

    def __init__(self, run_id: str, origin: Origin, *, detached: bool = False, **names: object) -> None:
        self.now = 0.0
        """Stays 0 for a run that began with no time."""
        self.model: object = None
        """Stands for answers that name none."""
        self.calls = 0
        self._origin = origin
        self._run_id = self._name(run_id)
        names["chain_id"] = names.get("chain_id") or names.get("parent_run_id") or run_id
        self._identity = {field: self._name(name) for field, name in names.items() if isinstance(name, str)}
        self._detached = detached or None
        self._events: list[Event] = []
        self._open = OpenCalls()
        self._turn: ModelTurn | None = None
        self._answer_id: CallId = None
        self._batch = self._ready = self._output_tokens = 0
        self._has_begun = self._is_running = self._was_answered = False

    def advance(self, at: float) -> None:
        if self.now or not self._has_begun:
            self.now = max(self.now, at)

    def start(self) -> None:
        if not self._is_running:
            self._has_begun = self._is_running = True
            self._add(RunStarted, expects_outcome=False, detached=self._detached, **self._identity)

    def record(self, parts: Iterable[Part]) -> None:
        has_answer = False
        for part in parts:
            if isinstance(part, Call):
                self._call(part, has_answer)
            elif isinstance(part, Result):
                self._result(part)
            elif isinstance(part, Answer):
                has_answer = True
                self._answer(part)
            elif isinstance(part, Prompt):
                self._prompt(part)
            elif isinstance(part, Usage):
                self._usage(part)
            elif isinstance(part, Unread):
                self._origin.unread_call(part.what)
            else:
                self._stop(part)

    def correct_output_tokens(self, total: int) -> None:
        """Charges the latest answer with what the task's answers, counted as they began, left out."""
        if self._turn and (usage := self._turn.usage):
            self._turn.usage = usage._replace(output=max(usage.output or 0, total - self._output_tokens))

    def has_open_calls(self) -> bool:
        return bool(self._open)

    def settle(self) -> None:
        """Nothing more is to come of the latest answer, nor of its calls."""
        self._end_turn()
        self._close_calls()
        self._ready = len(self._events)

    def drain(self) -> Iterator[Arrival]:
        """Unless the file is live, the latest batch waits: its usage and its calls' lengths are to come."""
        ready = len(self._events) if self._origin.live else self._ready
        events, self._ready = self._events[:ready], 0
        del self._events[:ready]
        return (Arrival(event, event.ts) for event in events)

    def _prompt(self, prompt: Prompt) -> None:
        self.settle()
        self.start()
        self._answer_id = None
        is_note = isinstance(prompt.content, str) and prompt.content.startswith(GUARD_NOTE_PREFIX)
        # What a sub-agent is told comes from its parent.
        automatic = prompt.automatic or is_note or "parent_run_id" in self._identity
        signature = self._origin.digester.user_input(prompt.content)
        self._add(UserInput, automatic=automatic or None, signature=signature)

    def _answer(self, answer: Answer) -> None:
        if answer.id is None or answer.id != self._answer_id:
            self._begin_batch()
            self._begin_turn()
        self._answer_id, self._was_answered = answer.id, False
        if self._turn:
            self._turn.add(answer)

    def _usage(self, usage: Usage) -> None:
        if self._turn is None or self._turn.usage:
            self._begin_turn()
        if self._turn:
            self._turn.usage = usage

    def _call(self, call: Call, has_answer: bool) -> None:
        if not has_answer and (self._was_answered or self._turn is None):
            self._begin_batch()
            self._begin_turn()
        elif self._was_answered:  # the provider ran a tool, and the model went on
            self._begin_batch()
        if self._turn:
            self._turn.called_a_tool = True
        self.start()
        self.calls += 1
        begun = self._origin.digester.begin(self._name(call.tool), call.arguments)
        # Transcripts reuse their call ids or lack them, so events get numbers.
        started = self._add(ActionStarted, call_id=str(self.calls), tool=begun.tool) if self.now else None
        self._open.add(call.id, OpenCall(begun, self._batch, started))

    def _result(self, result: Result) -> None:
        if call := self._open.take(result):
            self._was_answered = True
            text = result.content if isinstance(result.content, str) else ""
            if _BLOCKED.match(text):  # A guard's note is not what the tool found.
                self._finish(call, UNKNOWN, BLOCKED)
            elif text.startswith(CLAUDE_CODE_UNKNOWN_TOOL):
                self._finish(call.unnamed(), text, BLOCKED)
            else:
                self._finish(call, result.content, result.error)

    def _stop(self, stop: Stop) -> None:
        self.settle()
        if self._is_running:
            self._is_running, self._output_tokens = False, 0
            self._add(RunStopped, cause=stop.cause, detail=stop.detail and self._name(stop.detail))
            self._ready += 1

    def _begin_turn(self) -> None:
        self._end_turn()
        self.start()
        if not self._open:
            self._ready = len(self._events)
        self._answer_id = None
        self._turn = ModelTurn(ModelCall(run_id=self._run_id, ts=self.now), self.model)
        if not self._origin.live:
            self._events.append(self._turn.event)

    def _end_turn(self) -> None:
        turn, self._turn = self._turn, None
        if turn:
            self.model = turn.model
            turn.complete(self._origin.digester, self._name)
            self._output_tokens += turn.event.output_tokens or 0
            if self._origin.live:
                turn.event.ts = self.now
                self._events.append(turn.event)

    def _begin_batch(self) -> None:
        """The model has moved on from any call still unanswered."""
        if self._open and not self._was_answered and self._open.all_have_ids():
            return  # some logs split one turn's calls over several messages
        self._close_calls()
        self._was_answered = False
        self._batch += 1

    def _close_calls(self) -> None:
        for call in self._open.take_all():
            self._finish(call, UNKNOWN, None)

    def _finish(self, call: OpenCall, result: object, error: bool | str | None) -> None:
        # It did return, so its silence was no sign of death.
        if call.started and result is not UNKNOWN and not self._origin.live:
            call.started.timeout_s = min(self.now - call.started.ts + 1, _LONGEST_CALL_S) // 1
        self._add(
            Action,
            tool=call.begun.tool,
            call_id=call.started and call.started.call_id,
            batch=call.batch,
            **self._origin.digester.finish(call.begun, result, error=error)._asdict(),
        )

    def _add(self, kind: type[_Event], **fields: Any) -> _Event:
        event = kind(run_id=self._run_id, ts=self.now, **fields)
        self._events.append(event)
        return event

    def _name(self, text: str) -> str:
        """A name that an event can carry. Long ones that differ stay different."""
        if len(text) <= MAX_NAME_LENGTH:
            return text
        digest = self._origin.digester.digest(text)
        return f"{text[: MAX_NAME_LENGTH - len(digest) - 1]}~{digest}"

"""Follows one agent's conversation, part by part: which calls go together, and where a task ends."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from runvitals.digests import UNKNOWN, BegunCall
from runvitals.events import Access, ActionStarted, Event
from runvitals.messages.parts import Answer, Call, CallId, Part, Prompt, Result, Stop, Unread
from runvitals.messages.usage import Usage, cost_of
from runvitals.refusals import CANCELLED, UNKNOWN_TOOL
from runvitals.streams.importing.importer import Origin
from runvitals.streams.importing.recorder import OpenCall, Recorder, Recording, ScriptRole, shortened
from runvitals.streams.log import Arrival

_LONGEST_CALL_S = 1e9
_SAME_TASK_S = 60


class _ModelTurn(Struct):
    """One call of a model, gathered from the pieces that a transcript tells it in."""

    ts: float
    place: int
    """Among the events that wait."""
    opening: str
    model: object
    usage: Usage | None = None
    error_class: str | None = None
    called_a_tool: bool = False
    texts: list[str] = []

    def add(self, answer: Answer) -> None:
        self.model, self.error_class = answer.model or self.model, answer.error_class
        if answer.text and self.texts[-1:] != [answer.text]:
            self.texts.append(answer.text)
        if answer.usage and (self.usage is None or _total(answer.usage) >= _total(self.usage)):
            self.usage = answer.usage


class Conversation:
    """An importer records each message's parts, in order, and takes the events with `drain`."""

    def __init__(self, run_id: str, origin: Origin, *, detached: bool = False, **names: object) -> None:
        self.model: object = None
        self.provider: object = None
        """These two stand for answers that name none."""
        self.offered: dict[str, Access | None] = {}
        """The tools that the model could call, where they are listed, and what they declare."""
        self.role_of: Callable[[Call], ScriptRole | None] = lambda call: None
        self.why_unanswered = "they have no results, so a loop would not show"
        self.is_live = origin.live
        self._origin, digester = origin, origin.digester
        self._names = {key: shortened(name, digester) for key, name in names.items() if isinstance(name, str)}
        parent = self._names.pop("parent_run_id", None)
        self.state = Recording(shortened(run_id, digester), parent, is_detached=detached)
        self._events: list[Event] = []
        self._recorder = Recorder(self.state, digester, self._events.append)
        self._begun: dict[int, tuple[BegunCall, ActionStarted | None]] = {}
        """By the `id` of each open call, what cannot be stored of it."""
        self._turn: _ModelTurn | None = None
        self._answer_id: CallId = None
        self._ready = self._output_tokens = self._unanswered = self._turns_with_calls = 0
        self._has_begun = self._was_answered = False

    @property
    def now(self) -> float:
        """Stays 0 for a run that began with no time."""
        return self._recorder.now

    def advance(self, at: float) -> None:
        if self.now or not self._has_begun:
            self._recorder.now = max(self.now, at)

    def start(self) -> None:
        if not self.state.is_running:
            self._has_begun = True
            self._recorder.start(**self._names)

    def record(self, parts: Sequence[Part]) -> None:
        if parts and isinstance(parts[0], Answer | Call):
            self._mark([part[:2] if isinstance(part, Answer) else part for part in parts])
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
                self.settle()
                self.start()
                self._answer_id = None
                self._recorder.prompt(*part)
            elif isinstance(part, Usage):
                turn = self._turn if self._turn and not self._turn.usage else self._begin_turn()
                turn.usage = part
            elif isinstance(part, Unread):
                self._origin.unread_call(part.what)
            else:
                self.settle(CANCELLED if part.cause == "aborted" else None)
                self._recorder.stop(*part)
                self._ready, self._output_tokens = len(self._events), 0

    def record_nested(self, call: Call, result: Result) -> None:
        """A call that another one made, and so of the same batch."""
        self._origin.real_tools.add(call.tool)
        self._begin_call(call)
        if opened := self._recorder.take_call(_key(call.id)):
            self._end_call(opened, result.content, result.error)

    def correct_output_tokens(self, total: int) -> None:
        """Charges the latest answer with what the task's answers, counted as they began, left out."""
        if self._turn and (usage := self._turn.usage):
            self._turn.usage = usage._replace(output=max(usage.output or 0, total - self._output_tokens))

    def settle(self, error: str | None = None) -> None:
        """Nothing more is to come of the latest answer, nor of its calls."""
        self._end_turn()
        self._close_calls(error)
        self._ready = len(self._events)

    def drain(self) -> Iterator[Arrival]:
        """Unless the file is live, the latest batch waits: its usage and its calls' lengths are to come."""
        if not self.state.ids.marks:
            return iter(())
        events = self._events[: len(self._events) if self.is_live else self._ready]
        del self._events[: len(events)]
        self._ready = 0
        if self._turn:
            self._turn.place -= len(events)
        return (Arrival(event, event.ts) for event in events)

    def finish(self) -> Iterator[Arrival]:
        self.settle()
        self._mark()
        # One answer's calls may be waiting still, but more than that is a shape that was not read.
        if self._unanswered > self.state.calls_begun / 2 and self._turns_with_calls > 1:
            self._origin.unread_call(self.why_unanswered)
        return self.drain()

    def _mark(self, *happening: object) -> None:
        """What came before the first answer waits for it, as many conversations open with one prompt."""
        ids, digester = self.state.ids, self._origin.digester
        if ids.marks:
            ids.mark(digester, happening)
            return
        prompts = [getattr(event, "signature", None) for event in self._events]
        ids.mark(digester, self._origin.when(self.state.run_id, self.now), prompts, happening)
        for event in self._events:
            ids.give(event)

    def _answer(self, answer: Answer) -> None:
        if answer.id is None or answer.id != self._answer_id:
            self._begin_batch()
            self._begin_turn()
        self._answer_id, self._was_answered = answer.id, False
        if self._turn:
            self.provider = answer.provider or self.provider
            self._turn.add(answer)

    def _call(self, call: Call, has_answer: bool) -> None:
        if not has_answer and (self._was_answered or self._turn is None):
            self._begin_batch()
            self._begin_turn()
        elif self._was_answered:  # the provider ran a tool, and the model went on
            self._begin_batch()
        if self._turn and not self._turn.called_a_tool:
            self._turn.called_a_tool = True
            self._turns_with_calls += 1
        self._begin_call(call)

    def _begin_call(self, call: Call) -> None:
        self.start()
        begun = self._recorder.digested(call.tool, call.arguments, self.offered.get(call.tool))
        # A live start leaves before the result can say that the name was made up.
        shown_as = UNKNOWN_TOOL if self.is_live and begun.tool not in self._origin.real_tools else begun.tool
        opened, started = self._recorder.begin_call(_key(call.id), begun, self.role_of(call), tool=shown_as)
        self._begun[id(opened)] = begun, started

    def _result(self, result: Result) -> None:
        if call := self._recorder.take_call(_key(result.id), result.tool):
            self._was_answered = True
            self._end_call(call, result.content, result.error)

    def _end_call(self, call: OpenCall, result: object, error: bool | str | None) -> None:
        (begun, started), origin = self._begun.pop(id(call)), self._origin
        is_unproven = self.is_live and started and result is UNKNOWN
        self._unanswered += result is UNKNOWN and not error
        offered = origin.real_tools if is_unproven else self.offered or None
        tool = self._recorder.end_call(call, begun, result, error, offered)
        if self.is_live:
            origin.real_tools.add(tool)
        elif started:
            started.tool = tool
            if result is not UNKNOWN:  # It did return, so its silence was no sign of death.
                started.timeout_s = min(self.now - started.ts + 1, _LONGEST_CALL_S) // 1

    def _begin_batch(self) -> None:
        """The model has moved on from any call still unanswered."""
        open_calls = self.state.open_calls
        if open_calls and not self._was_answered and "" not in open_calls:
            return  # some logs split one turn's calls over several messages
        self._close_calls()
        self._was_answered = False
        self.state.batch += 1

    def _close_calls(self, error: str | None = None) -> None:
        open_calls, self.state.open_calls = self.state.open_calls, {}
        for calls in open_calls.values():
            for call in calls:
                self._end_call(call, UNKNOWN, error)

    def _begin_turn(self) -> _ModelTurn:
        self._end_turn()
        self.start()
        if not self.state.open_calls:
            self._ready = len(self._events)
        self._answer_id = None
        self._turn = _ModelTurn(self.now, len(self._events), self.state.ids.opening, self.model)
        return self._turn

    def _end_turn(self) -> None:
        turn, self._turn = self._turn, None
        if turn is None:
            return
        self.model, digester = turn.model, self._origin.digester
        model, provider = (name if isinstance(name, str) else None for name in (self.model, self.provider))
        cost_usd = cost_of(turn.usage, model, provider, turn.ts) if turn.usage else None
        call = self._recorder.send(self._recorder.model_call(model, turn.usage, cost_usd), turn.opening)
        self._output_tokens += call.output_tokens or 0
        if turn.error_class:
            call.error_class = shortened(turn.error_class, digester)
        elif not turn.called_a_tool:
            call.reply = digester.reply("\n".join(turn.texts))
        if not self.is_live:  # It belongs before its calls, which a live reader has sent already.
            call.ts = turn.ts
            self._events.insert(turn.place, self._events.pop())


class Session(Conversation):
    """A long one. A prompt after a final answer begins the run afresh, so the time between is no silence."""

    ending: Stop | None = None
    """How the task ended, unless the model goes on."""
    _prompt: tuple[Prompt, float] | None = None
    """It counts once the model answers: local commands and added context look like prompts too."""

    def hear(self, parts: Sequence[Part], at: float, ending: Stop | None = None) -> None:
        """One message. `ending` holds if it is the model's and leaves no call open."""
        if not parts:
            return
        if isinstance(prompt := parts[0], Prompt):
            is_kept = self._prompt and not self._prompt[0].automatic and prompt.automatic
            self._prompt = self._prompt[0] if self._prompt and is_kept else prompt, at
            return
        if isinstance(parts[0], Answer | Call):
            self._begin_task(at)
            self.ending = ending
        elif isinstance(parts[0], Stop):
            self.ending = None
        if not isinstance(parts[0], Unread):
            self.advance(at)
        self.record(parts)
        if self.state.open_calls:
            self.ending = None

    def forget_prompt(self) -> None:
        self._prompt = None

    def end_task(self) -> None:
        if self.ending:
            self.record([self.ending])
            self.ending = None

    def finish(self) -> Iterator[Arrival]:
        self.end_task()
        return super().finish()

    def _begin_task(self, at: float) -> None:
        if self._prompt is None:
            return
        (prompt, asked_at), self._prompt = self._prompt, None
        # A stop hook that sends the model straight back to work begins no task.
        if not prompt.automatic or asked_at - self.now > _SAME_TASK_S:
            self.end_task()
        self.advance(asked_at or at)
        self.record([prompt])


def _key(call_id: CallId) -> str:
    return "" if call_id is None else repr(call_id)


def _total(usage: Usage) -> int:
    return (usage.input or 0) + (usage.output or 0)

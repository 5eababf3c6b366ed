"""Makes one run's events, for transcripts and hooks alike. Content stops here.

A hook imports it, and stores its `Recording` from one process to the next.
"""

from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec import Struct, field
from xxhash import xxh3_64_hexdigest

from runvitals.digests import UNKNOWN, BegunCall, Digester
from runvitals.events import (
    MAX_NAME_LENGTH,
    Access,
    Action,
    ActionStarted,
    Event,
    ModelCall,
    RunStarted,
    RunStopped,
    UserInput,
)
from runvitals.refusals import BLOCKED, UNKNOWN_TOOL, claude_codes_refusal, says_no_such_tool
from runvitals.verdicts import GUARD_NOTE_PREFIX

if TYPE_CHECKING:
    from runvitals.messages.usage import Usage

_Event = TypeVar("_Event", bound=Event)

OPENING_MARKS = 8
_MOST_POLLS = 64

ScriptRole = Literal["wrapper", "poll"]
"""Of a call that may be no step. The calls in a wrapper stand for it, unless it fails. A poll is a call in a
script that adds nothing, and counts only with an answer that is new to that script."""


class EventIds(Struct):
    """Ids that are the same each time a source is read, however much it has grown since.

    They are numbered, since the fold remembers any number of those. Each type of event has its own series,
    as a live reader gives the types in another order. Series are named after how the run opened, so two
    conversations under one run id share only the ids of what they have in common.
    """

    opening: str = ""
    marks: int = 0
    counts: dict[str, int] = {}

    def mark(self, digester: Digester, *happening: object) -> None:
        if self.marks < OPENING_MARKS:
            self.opening, self.marks = digester.digest(ascii((self.opening, happening))), self.marks + 1

    def give(self, event: Event, opening: str | None = None) -> None:
        series = xxh3_64_hexdigest(f"{opening or self.opening} {event.__struct_config__.tag}".encode())
        self.counts[series] = number = self.counts.get(series, 0) + 1
        event.id = f"#{series}.{number}"


class OpenCall(Struct, array_like=True):
    number: int | None
    """Its `call_id` in events, if its start was reported. A program's own ids repeat, or are missing."""
    tool: str
    signature: str | None
    batch: int
    failed: bool | str = False
    opening: str | None = None
    """That of the ids when it began, so that its action has one id whenever it ends."""
    role: ScriptRole | None = None
    access: Access | None = None
    slept_s: float | None = None
    """These two come from its arguments, which are not kept."""


class Recording(Struct, omit_defaults=True):
    """All that a recorder must remember of a run. It holds no content."""

    run_id: str
    parent_run_id: str | None = None
    is_running: bool = False
    is_detached: bool = False
    open_calls: dict[str, list[OpenCall]] = {}
    """By the program's id, or under "" for those with none."""
    calls_begun: int = 0
    batch: int = 0
    polls: list[str] = []
    ids: EventIds = field(default_factory=EventIds)


class Recorder:
    """`emit` gets each event. Those from before the ids' first mark lack an id."""

    def __init__(self, state: Recording, digester: Digester, emit: Callable[[Event], None]) -> None:
        self.state = state
        self.digester = digester
        self.now = 0.0
        self._emit = emit

    def start(self, chain_id: str | None = None, **names: Any) -> None:
        state = self.state
        state.is_running = True
        self.add(
            RunStarted,
            parent_run_id=state.parent_run_id,
            chain_id=chain_id or state.parent_run_id or state.run_id,
            detached=state.is_detached or None,
            expects_outcome=False,
            **names,
        )

    def prompt(self, content: object, automatic: bool) -> None:
        is_note = isinstance(content, str) and content.startswith(GUARD_NOTE_PREFIX)
        # What a sub-agent is told comes from its parent.
        automatic = automatic or is_note or self.state.parent_run_id is not None
        self.add(UserInput, automatic=automatic or None, signature=self.digester.user_input(content))

    def digested(self, tool: str, arguments: object, access: Access | None = None) -> BegunCall:
        return self.digester.begin(shortened(tool, self.digester), arguments, at=self.now, access=access)

    def begin_call(
        self, key: str, begun: BegunCall, role: ScriptRole | None = None, **shown: Any
    ) -> tuple[OpenCall, ActionStarted | None]:
        """`shown` overrides fields of its start, which a run with no clock has no need of."""
        state = self.state
        state.calls_begun += 1
        call = OpenCall(None, begun.tool, begun.signature, state.batch, False, state.ids.opening, role)
        state.open_calls.setdefault(key, []).append(call)
        if role or not self.now:
            return call, None
        call.number = state.calls_begun
        fields = {"tool": begun.tool, "signature": begun.signature, "access": begun.access} | shown
        return call, self.add(ActionStarted, call_id=str(call.number), **fields)

    def take_call(self, key: str, tool: object = None) -> OpenCall | None:
        """The open call with that id or, where either side lacks one, the earliest of its tool."""
        by_key = self.state.open_calls
        if key not in by_key:
            key = "" if key else next(iter(by_key), "")
        if not (calls := by_key.get(key)):
            return None
        call = calls.pop(next((place for place, one in enumerate(calls) if tool in (None, one.tool)), 0))
        if not calls:
            del by_key[key]
        return call

    def end_call(
        self,
        call: OpenCall,
        begun: BegunCall,
        result: object,
        error: bool | str | None,
        offered: Container[str] | None = None,
    ) -> str:
        """A name that the model made up is content. The result shows it, or the `offered` tools do.

        Returns the name that was reported.
        """
        if call.role == "wrapper" and not error:
            return begun.tool
        is_made_up = offered is not None and begun.tool not in offered
        if isinstance(result, str) and _is_a_guards_refusal(result):  # It is not what the tool found.
            result, error = UNKNOWN, BLOCKED
        elif refusal := claude_codes_refusal(result):
            error = refusal
        elif (offered is None or is_made_up) and says_no_such_tool(begun.tool, result):
            is_made_up, error = True, BLOCKED
        action = Action(
            run_id=self.state.run_id,
            ts=self.now,
            tool=UNKNOWN_TOOL if is_made_up else begun.tool,
            call_id=None if call.number is None else str(call.number),
            batch=call.batch,
            **self.digester.finish(begun, result, error=error)._asdict(),
        )
        if call.role == "poll":
            if (poll := f"{call.batch} {action.signature} {action.result}") in self.state.polls:
                return action.tool
            self.state.polls = [*self.state.polls, poll][-_MOST_POLLS:]
        action.slept_s = action.slept_s or call.slept_s
        if is_made_up and action.error_class:
            action.error_class = BLOCKED
        return self.send(action, call.opening).tool

    def model_call(self, model: object, usage: "Usage | None", cost_usd: float | None) -> ModelCall:
        """It is not sent yet, since its reply may be to come."""
        call = ModelCall(run_id=self.state.run_id, ts=self.now, cost_usd=cost_usd)
        call.model = shortened(model, self.digester) if isinstance(model, str) else None
        if usage:
            call.input_tokens, call.output_tokens = usage.input, usage.output
            call.cached_tokens = usage.cached or None
        return call

    def stop(self, cause: str | None, detail: str | None = None) -> None:
        if self.state.is_running:
            self.state.is_running, self.state.open_calls = False, {}
            self.add(RunStopped, cause=cause, detail=detail and shortened(detail, self.digester))

    def add(self, kind: type[_Event], /, **fields: Any) -> _Event:
        return self.send(kind(run_id=self.state.run_id, ts=self.now, **fields))

    def send(self, event: _Event, opening: str | None = None) -> _Event:
        if self.state.ids.marks:
            self.state.ids.give(event, opening)
        self._emit(event)
        return event


def shortened(name: str, digester: Digester) -> str:
    """A name that an event can carry. Long ones that differ stay different."""
    if len(name) <= MAX_NAME_LENGTH:
        return name
    digest = digester.digest(name)
    return f"{name[: MAX_NAME_LENGTH - len(digest) - 1]}~{digest}"


def _is_a_guards_refusal(result: str) -> bool:
    """A program may put a few words of its own in front."""
    before, found, _ = result[:100].partition(f"{GUARD_NOTE_PREFIX} ")
    return bool(found) and (
        not before or (before.endswith(": ") and ("blocked" in before or "hook" in before))
    )

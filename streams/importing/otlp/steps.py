"""Turns the tool spans of one run into actions, and its model spans into model calls, each counted once."""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from runvitals.digests import Digester, StepDigests
from runvitals.events import Action, ActionStarted, Event, ModelCall
from runvitals.messages.parts import Question
from runvitals.streams.importing.otlp.spans import Span, event_id_for

FIRST_CALL = "first call"

_CLOCK_GRAIN_S = 0.002  # JavaScript dates a span's start to the millisecond
_WORTH_COVERING_S = 1
_FOR_EVER_S = 1e9
_SCOPED = Digester("scope")  # it only mixes digests that are keyed already
_COSTS = frozenset({"input_tokens", "cached_tokens", "output_tokens", "cost_usd"})
_OUTCOMES = ("reply", "error_class")
_REMEMBERED = 64


class ToolCalls(Struct):
    batch: str | None = None
    batch_since: float = 0
    batch_until: float = 0
    wrapper: tuple[str | None, str] | None = None
    """The parent and name of the last tool span."""
    first_scope: str | None = None
    has_evidence: bool = False
    is_excused: bool = False

    def is_second_report(self, span: Span, within: list[Span]) -> bool:
        """A framework and its MCP client may each make a span of one call, and 2 calls would pass for 4."""
        if any(outer.tool == span.tool for outer in within[:1]):
            return True
        wrapper, self.wrapper = self.wrapper, (span.parent_id, span.tool)
        return wrapper == (span.id, span.tool)

    def events(self, span: Span, step: StepDigests, scope: str | None, not_before: float) -> list[Event]:
        """`scope` names the agent invocation that made the call, where that is known."""
        events: list[Event] = []
        if self.batch is None and self.is_excused:
            events.append(in_flight(span, FIRST_CALL, "(model)", span.end, until=span.end - 1))
        self._place(span, scope)
        if scope != self.first_scope:
            step = _scoped(step, scope)
        if span.end - (since := max(span.start, not_before)) >= _WORTH_COVERING_S:
            events.append(in_flight(span, span.id, span.tool, since, until=span.end))
        events.append(
            Action(
                run_id=span.trace_id,
                ts=span.end,
                id=event_id_for(span, span.ending, scope),
                tool=span.tool,
                call_id=span.id,
                batch=self.batch,
                **step._asdict(),
            )
        )
        if step.result or step.error_class:
            self.has_evidence = True
        elif self.has_evidence:
            # With capture off, one error is all the evidence there will ever be. That is no stall.
            events.append(in_flight(span, "unseen", "(no content)", span.end, until=None))
        return events

    def excuse_until_a_call(self, span: Span) -> ActionStarted:
        """Model calls alone may be no agent's, and then no span will come to stop the run."""
        self.is_excused = True
        return in_flight(span, FIRST_CALL, "(model)", span.end, until=inf)

    def follow(self, span: Span, action: Action) -> None:
        """Another server made this action."""
        self.is_second_report(span, [])
        self._place(span, span.invocation)
        self.batch = str(action.batch)
        self.has_evidence |= bool(action.result or action.error_class)

    def _place(self, span: Span, scope: str | None) -> None:
        self.first_scope = self.first_scope or scope
        overlaps = (
            span.start <= self.batch_until - _CLOCK_GRAIN_S and span.end >= self.batch_since + _CLOCK_GRAIN_S
        )
        if self.batch is None or span.batch or not overlaps:
            self.batch, self.batch_since, self.batch_until = span.batch or span.id, span.start, span.end
        self.batch_until = max(self.batch_until, span.end)


class ModelCalls(Struct):
    """A framework and its provider's client may each make a span of one call, one inside the other."""

    reported: dict[str, frozenset[str]] = {}
    """By span id, the fields that a model span has reported at or below it."""
    below: dict[str, frozenset[str]] = {}
    """The same, for spans that have not come yet."""
    question: Question = Question()

    def __copy__(self) -> "ModelCalls":
        return ModelCalls(dict(self.reported), dict(self.below), self.question)

    def event(self, span: Span, answer: ModelCall) -> ModelCall | None:
        earlier = self.below.get(span.id, self.reported.get(span.parent_id or ""))
        call = replace(
            answer,
            run_id=span.trace_id,
            ts=span.end,
            id=event_id_for(span, span.ending),
            **dict.fromkeys(earlier or ()),
        )
        if span.question.is_new_after(self.question):
            call.reply = None
        self.question = span.question
        self.note(span, call)
        is_news = earlier is None or any(getattr(call, name) is not None for name in (*_COSTS, *_OUTCOMES))
        if earlier and earlier >= _COSTS:
            call.cost_usd = 0.0  # It has been counted, so it is not unpriced.
        return call if is_news else None

    def note(self, span: Span, call: ModelCall) -> None:
        told = frozenset(name for name in _OUTCOMES if getattr(call, name))
        told |= _COSTS if call.input_tokens or call.output_tokens or call.cost_usd else frozenset()
        _add(self.below, span.id, told)
        _add(self.reported, span.id, self.below[span.id])
        self.pass_up(span)

    def pass_up(self, span: Span) -> None:
        if (told := self.below.pop(span.id, None)) is not None and span.parent_id:
            _add(self.below, span.parent_id, told)


def in_flight(span: Span, call_id: str, tool: str, since: float, until: float | None) -> ActionStarted:
    """Explains a silence, often in hindsight."""
    return ActionStarted(
        run_id=span.trace_id,
        ts=since,
        id=f"{span.id}:{call_id}",
        call_id=call_id,
        tool=tool,
        timeout_s=None if until is None else min(max(until - since + 1, 0), _FOR_EVER_S),
    )


def _scoped(step: StepDigests, scope: str | None) -> StepDigests:
    """Five sub-agents that each read the same file once are not going in circles."""
    signature, result = (
        digest and _SCOPED.digest([scope, digest]) for digest in (step.signature, step.result)
    )
    return step._replace(signature=signature, result=result)


def _add(by_span: dict[str, frozenset[str]], span_id: str, fields: frozenset[str]) -> None:
    by_span[span_id] = by_span.pop(span_id, frozenset()) | fields
    if len(by_span) > _REMEMBERED:
        del by_span[next(iter(by_span))]

"""Turns the model spans of one trace into `model_call` events, with each token counted once."""

from msgspec import Struct

from runvitals.adapters.replies import Question
from runvitals.events import ModelCall
from runvitals.streams.otlp.receipts import receipt
from runvitals.streams.otlp.spans import Answer, Span

_COSTS = frozenset({"input_tokens", "cached_tokens", "output_tokens", "cost_usd"})
_REMEMBERED = 64


class ModelCalls(Struct):
    """A framework and its provider's client may each make a span of one call, one inside the other."""

    reported: dict[str, frozenset[str]] = {}
    """By span id, the fields that a model span has reported at or below it."""
    below: dict[str, frozenset[str]] = {}
    """The same, for spans that have not come yet."""
    question: Question = Question()

    def __copy__(self) -> "ModelCalls":
        return ModelCalls(dict(self.reported), dict(self.below), self.question)

    def event(self, span: Span, answer: Answer) -> ModelCall | None:
        fields = {name: getattr(answer, name) for name in (*_COSTS, "reply")}
        fields["error_class"] = span.failure and (span.failure.error_type or "error")
        earlier = self.below.get(span.id, self.reported.get(span.parent_id or ""))
        if answer.question.is_new_after(self.question):
            fields["reply"] = None
        self.question = answer.question
        fields = {name: value for name, value in fields.items() if value is not None}
        fields = {name: value for name, value in fields.items() if name not in (earlier or ())}
        call = ModelCall(
            run_id=span.trace_id, ts=span.end, id=receipt(span, span.ending), model=answer.model, **fields
        )
        self.note(span, call)
        return call if fields or earlier is None else None

    def note(self, span: Span, call: ModelCall) -> None:
        told = frozenset(name for name in ("reply", "error_class") if getattr(call, name))
        told |= _COSTS if call.input_tokens or call.output_tokens or call.cost_usd else frozenset()
        _add(self.below, span.id, told)
        _add(self.reported, span.id, self.below[span.id])
        self.pass_up(span)

    def pass_up(self, span: Span) -> None:
        if (told := self.below.pop(span.id, None)) is not None and span.parent_id:
            _add(self.below, span.parent_id, told)


def _add(by_span: dict[str, frozenset[str]], span_id: str, fields: frozenset[str]) -> None:
    by_span[span_id] = by_span.pop(span_id, frozenset()) | fields
    if len(by_span) > _REMEMBERED:
        del by_span[next(iter(by_span))]

"""A span as an exporter sends it, and what is left of it once its content is digested."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from runvitals.digests import BegunCall, StepDigests
from runvitals.events import MAX_NAME_LENGTH, Event, ModelCall
from runvitals.messages.parts import Question, Stop

Role = Literal["agent", "chain", "model", "tool", "other"]

# Counted before a body is parsed: two bytes of it can take a hundred of memory.
MAX_SPANS = 50_000
MAX_VALUES = 1_500_000
"""An attribute takes about four."""

_DETAILS = "gen_ai.client.inference.operation.details"
EVENTS = ("exception", "gen_ai.tool.message", "gen_ai.choice", _DETAILS)
TOLD = "told"
"""Begins the id of a span that no exporter sent, and that a model's messages tell of."""

_ID_VERSION = "s1"
_ROLES: dict[str, Role] = {"agent": "agent", "chain": "chain", "model": "model", "tool": "tool"}


class RawSpan(Struct, kw_only=True):
    """The same for either encoding. It holds content, so it goes no further than `conventions`."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    name: str
    kind: int
    flags: int
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str
    attributes: dict[str, Any]
    events: dict[str, dict[str, Any]]
    """The attributes of the last of each of `EVENTS`."""
    resource: dict[str, Any]

    def in_event(self, event: str, name: str) -> Any:
        return self.events.get(event, {}).get(name)

    def first(self, *names: str) -> Any:
        """The first of these attributes that it has."""
        found = (
            held.get(name) for held in (self.attributes, self.events.get(_DETAILS, {})) for name in names
        )
        return next((value for value in found if value is not None), None)


class SpanError(Struct, frozen=True):
    error_type: str | None
    cause: str | None
    """Set if the error is a known way for a framework to stop its loop."""


class ToldCall(NamedTuple):
    key: str
    """The same in each request that tells of it."""
    tool: str
    """Empty if the request holds only its result."""
    step: StepDigests


class Exchange(Struct, kw_only=True):
    """What one request's messages say of its conversation."""

    results: list[ToldCall]
    asks: dict[str, BegunCall]
    """The calls in the answer, by key, without their arguments."""
    prompt: str | None
    """A digest of what a person has said since the last answer."""
    follows: str | None
    mark: str
    """Of the last answer in the request, and of the answer to it."""
    name: str | None
    opening: str | None
    """Stands for the id of the conversation's first call."""


class Span(Struct, kw_only=True):
    trace_id: str
    id: str
    parent_id: str | None
    role: Role
    start: float
    end: float
    is_entry: bool
    """Nothing in its own process encloses it."""
    agent: str | None = None
    title: str | None = None
    """Names the agent if no span has a better name for it."""
    service: str | None = None
    declared: dict[str, Any] = {}
    """Fields of `run_started`, from `runvitals.*` attributes."""
    labels: dict[str, str] = {}
    invocation: str | None = None
    """Tells one agent's turn from another's within a trace."""
    tool: str = ""
    step: StepDigests | None = None
    """None for a tool that did not run to an end, such as one that awaits approval."""
    answer: ModelCall | None = None
    question: Question = Question()
    calls_a_tool: bool = False
    shows_its_answer: bool = False
    later_prompt: str | None = None
    """Of a request that ends with a user's message, after some answer."""
    exchange: Exchange | None = None
    first_trace: str | None = None
    """Its own, if it has been moved to its conversation's."""
    batch: str | None = None
    blind: str | None = None
    """If its content is left out, the family of instrumentations that did so."""
    has_step_cap: bool = False
    """An agent that asks its model outside any step has run out of steps."""
    failure: SpanError | None = None
    ending: Stop | None = None
    """How the run ended, if nothing follows this span."""


class InvalidExport(ValueError):
    """The message names the field at fault, and never quotes a value."""


class TooLarge(InvalidExport):
    def __init__(self, limit: int, unit: str) -> None:
        super().__init__(f"over the limit of {limit:,} {unit}; send smaller batches")


class Export(Struct):
    spans: list[Span] = []
    problems: list[str] = []
    """One for each span that was skipped."""


def as_name(value: object) -> str | None:
    if not isinstance(value, str | int | float):
        return None
    return str(value)[:MAX_NAME_LENGTH].encode(errors="replace").decode() or None


def event_id_for(span: Span, ending: Stop | None, scope: str | None = None) -> str:
    """It describes the span, so that another server can follow the trace from the log."""
    failed = "failed" if span.failure else None
    how = (ending.cause, ending.detail) if ending else (None, None)
    parts = (_ID_VERSION, span.id, span.parent_id, span.role, repr(span.start), failed, scope, *how)
    return ":".join(part or "" for part in parts)


def span_behind(event: Event) -> Span | None:
    """As much of it as the event's id holds. Its scope is its `invocation`."""
    try:
        version, span_id, parent_id, role, start, failed, scope, cause, detail = (event.id or "").split(":")
        span = Span(
            trace_id=event.run_id,
            id=span_id,
            parent_id=parent_id or None,
            role=_ROLES.get(role, "other"),
            start=float(start),
            end=event.ts,
            is_entry=False,
            invocation=scope or None,
            tool=getattr(event, "tool", ""),
            failure=SpanError(None, None) if failed else None,
            ending=Stop(cause or None, detail or None) if cause or detail else None,
        )
    except ValueError:
        return None
    return span if version == _ID_VERSION else None

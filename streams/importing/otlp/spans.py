"""A span as an exporter sends it, and what is left of it once its content is digested."""

from typing import Any, Literal

from msgspec import Struct

from runvitals.digests import StepDigests
from runvitals.events import MAX_NAME_LENGTH, Event, ModelCall
from runvitals.messages.parts import Question, Stop

Role = Literal["agent", "chain", "model", "tool", "other"]

# Counted before a body is parsed: two bytes of it can take a hundred of memory.
MAX_SPANS = 50_000
MAX_VALUES = 1_500_000
"""An attribute takes about four."""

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
    exception: dict[str, Any]
    """The attributes of its last `exception` event."""
    resource: dict[str, Any]

    def first(self, *names: str) -> Any:
        """The first of these attributes that it has."""
        return next((self.attributes[name] for name in names if self.attributes.get(name) is not None), None)


class SpanError(Struct, frozen=True):
    error_type: str | None
    cause: str | None
    """Set if the error is a known way for a framework to stop its loop."""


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

"""An event's id describes the span that made it, so that another server can follow the trace from the log."""

from runvitals.events import Event
from runvitals.streams.otlp.spans import Ending, Failure, Role, Span

_VERSION = "s1"
_ROLES: dict[str, Role] = {"agent": "agent", "chain": "chain", "model": "model", "tool": "tool"}


def receipt(span: Span, ending: Ending | None, scope: str | None = None) -> str:
    failed = "failed" if span.failure else None
    how = (ending.cause, ending.detail) if ending else (None, None)
    parts = (_VERSION, span.id, span.parent_id, span.role, repr(span.start), failed, scope, *how)
    return ":".join(part or "" for part in parts)


def span_behind(event: Event) -> Span | None:
    """As much of it as the receipt holds. Its scope is its `invocation`."""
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
            failure=Failure(None, None) if failed else None,
            ending=Ending(cause or None, detail or None) if cause or detail else None,
        )
    except ValueError:
        return None
    return span if version == _VERSION else None

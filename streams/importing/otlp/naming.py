"""The `run_started` of a trace: its agent, its labels and what its spans declare."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from runvitals.events import (
    MAX_LABELS,
    RunStarted,
)
from runvitals.streams.importing.otlp import blindness
from runvitals.streams.importing.otlp.spans import Span


def run_started(spans: list[Span], earlier: RunStarted | None, ts: float) -> RunStarted:
    """`spans` go from the innermost out, and the outermost word stands."""
    first = spans[0]
    started = earlier or RunStarted(
        run_id=first.trace_id,
        ts=ts,
        agent=first.service,
        expects_outcome=False,
        trace_id=first.first_trace or first.trace_id,
        chain_id=first.trace_id,
    )
    agent, labels = started.agent, started.labels or {}
    if first.service:
        labels = {"service": first.service} | labels
    for span in spans:
        if agent in (None, span.service):
            agent = span.title or agent
        agent, labels, started = span.agent or agent, labels | span.labels, replace(started, **span.declared)
    labels = dict(islice(labels.items(), MAX_LABELS))
    return replace(started, ts=ts, id=f"{first.id}:start", agent=agent, labels=labels or None)


def renamed(started: RunStarted, span: Span, within: list[Span]) -> RunStarted | None:
    """A call names the agent now at work. Often only the outermost span knows the run's other names."""
    if span.role == "tool":
        labels = (
            {blindness.LABEL: span.blind} if span.blind and len(started.labels or ()) < MAX_LABELS else {}
        )
        name = _name_of_caller(span, within) or started.agent
        event = replace(
            started,
            ts=span.end,
            id=f"{span.id}:handoff",
            agent=name,
            labels=labels | (started.labels or {}) or None,
        )
    else:
        event = run_started([span], started, span.end)
    return None if replace(event, ts=started.ts, id=started.id) == started else event


def child_started(parent: RunStarted, call: Span, within: list[Span]) -> RunStarted:
    """In a chain of its own: sub-agents that share out one job may well all read the same things."""
    run_id, agent = call.trace_id, _name_of_caller(call, within) or parent.agent
    names: dict[str, Any] = {
        "run_id": run_id,
        "chain_id": run_id,
        "parent_run_id": parent.run_id,
        "agent": agent,
    }
    return replace(parent, ts=call.start, id=f"{call.id}:start", **names)


def _name_of_caller(call: Span, within: list[Span]) -> str | None:
    agents = [outer for outer in within if outer.role == "agent"]
    return next(filter(None, (each.agent or each.title for each in (call, *agents[:1]))), None)

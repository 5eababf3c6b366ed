"""What a run's spans say of whose run it is."""

from itertools import islice

from msgspec.structs import replace

from runvitals.events import MAX_LABELS, RunStarted
from runvitals.streams.otlp.spans import Span


def run_started(spans: list[Span], earlier: RunStarted | None, ts: float) -> RunStarted:
    """`spans` go from the innermost out, and the outermost word stands."""
    first = spans[0]
    started = earlier or RunStarted(
        run_id=first.trace_id,
        ts=ts,
        agent=first.service,
        expects_outcome=False,
        trace_id=first.trace_id,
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
        agents = [outer for outer in within if outer.role == "agent"]
        name = next(filter(None, (each.agent or each.title for each in (span, *agents[:1]))), started.agent)
        event = replace(started, ts=span.end, id=f"{span.id}:handoff", agent=name)
    else:
        event = run_started([span], started, span.end)
    return None if replace(event, ts=started.ts, id=started.id) == started else event

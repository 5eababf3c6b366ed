"""Spans of many traces to events: all at once from a file, or a batch at a time from exporters."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter

from runvitals.events import Event
from runvitals.streams.otlp.spans import Span
from runvitals.streams.otlp.trace import Trace

MAX_TRACES = 20_000

Store = Callable[[Sequence[Event]], Awaitable[None]]
Recall = Callable[[Collection[str]], Awaitable[Mapping[str, Sequence[Event]]]]


def events_of(spans: Iterable[Span]) -> list[Event]:
    """The events of whole traces, in the order of their times."""
    by_trace = _by_trace(spans)
    return _events(by_trace, {trace_id: Trace() for trace_id in by_trace}, {})


def unread_calls(spans: Iterable[Span]) -> int:
    """The answers that asked for a tool, in traces that went on and yet have no tool's span."""
    asked = (
        sum(bool(span.answer and span.answer.calls_a_tool) for span in trace)
        for trace in _by_trace(spans).values()
        if all(span.role != "tool" for span in trace)
    )
    return sum(count for count in asked if count > 1)


class LiveTraces:
    """Remembers the latest traces that showed an agent at work."""

    def __init__(self, store: Store, recall: Recall | None = None) -> None:
        self._store = store
        self._recall = recall
        self._traces: OrderedDict[str, Trace] = OrderedDict()
        self._in_hand: set[str] = set()
        self._released = asyncio.Condition()

    async def take(self, spans: Iterable[Span]) -> None:
        """If the store raises, nothing is remembered, so the exporter's retry gives the same events."""
        by_trace = _by_trace(spans)
        async with self._released:
            await self._released.wait_for(lambda: self._in_hand.isdisjoint(by_trace))
            self._in_hand.update(by_trace)
        try:
            stored = await self._recall(list(by_trace)) if self._recall and by_trace else {}
            drafts = {
                trace_id: self._traces.get(trace_id, Trace(is_shared=bool(self._recall))).draft()
                for trace_id, spans in by_trace.items()
                if trace_id in self._traces
                or trace_id in stored
                or any(span.role != "other" for span in spans)
            }
            if events := await asyncio.to_thread(_events, by_trace, drafts, stored):
                await self._store(events)
            self._remember(drafts)
        finally:
            self._in_hand.difference_update(by_trace)
            async with self._released:
                self._released.notify_all()

    def _remember(self, drafts: dict[str, Trace]) -> None:
        for trace_id, trace in drafts.items():
            self._traces[trace_id] = trace
            self._traces.move_to_end(trace_id)
        while len(self._traces) > MAX_TRACES:
            self._traces.popitem(last=False)


def _by_trace(spans: Iterable[Span]) -> dict[str, list[Span]]:
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    return by_trace


def _events(
    by_trace: dict[str, list[Span]], traces: dict[str, Trace], stored: Mapping[str, Sequence[Event]]
) -> list[Event]:
    for trace_id, earlier in stored.items():
        traces[trace_id].follow(earlier)
    events = [event for trace_id, trace in traces.items() for event in trace.read(by_trace[trace_id])]
    return sorted(events, key=attrgetter("ts"))

"""Spans of many traces to events: all at once from a file, or a batch at a time from exporters."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter

from runvitals.events import Event
from runvitals.streams.importing.otlp.spans import Span
from runvitals.streams.importing.otlp.trace import Trace

MAX_TRACES = 20_000

Store = Callable[[Sequence[Event]], Awaitable[None]]
Recall = Callable[[Collection[str]], Awaitable[Mapping[str, Sequence[Event]]]]


def unread_calls(spans: Iterable[Span]) -> int:
    """The answers that asked for a tool, in traces that went on and yet have no tool's span."""
    asked = (
        sum(span.calls_a_tool for span in trace)
        for trace in _by_trace(spans).values()
        if all(span.role != "tool" for span in trace)
    )
    return sum(count for count in asked if count > 1)


class TraceMemory:
    """The latest traces that showed an agent at work."""

    def __init__(self, is_shared: bool = False) -> None:
        self._is_shared = is_shared
        self._traces: OrderedDict[str, Trace] = OrderedDict()

    def read(
        self, spans: Iterable[Span], stored: Mapping[str, Sequence[Event]] | None = None
    ) -> tuple[list[Event], dict[str, Trace]]:
        """The events in the order of their times, and the traces as they are if those are kept."""
        events, drafts = [], {}
        for trace_id, own in _by_trace(spans).items():
            known, earlier = self._traces.get(trace_id), stored and stored.get(trace_id)
            if known or earlier or any(span.role != "other" for span in own):
                trace = drafts[trace_id] = known.draft() if known else Trace(self._is_shared)
                trace.follow(earlier or ())
                events += trace.read(own)
        return sorted(events, key=attrgetter("ts")), drafts

    def remember(self, drafts: dict[str, Trace]) -> None:
        for trace_id, trace in drafts.items():
            self._traces[trace_id] = trace
            self._traces.move_to_end(trace_id)
        while len(self._traces) > MAX_TRACES:
            self._traces.popitem(last=False)


class LiveTraces:
    """Takes exporters' batches, one at a time for each trace."""

    def __init__(self, store: Store, recall: Recall | None = None) -> None:
        self._store = store
        self._recall = recall
        self._memory = TraceMemory(is_shared=bool(recall))
        self._in_hand: set[str] = set()
        self._released = asyncio.Condition()

    async def take(self, spans: list[Span]) -> None:
        """If the store raises, nothing is remembered, so the exporter's retry gives the same events."""
        trace_ids = {span.trace_id for span in spans}
        async with self._released:
            await self._released.wait_for(lambda: self._in_hand.isdisjoint(trace_ids))
            self._in_hand |= trace_ids
        try:
            stored = await self._recall(list(trace_ids)) if self._recall and trace_ids else {}
            events, drafts = await asyncio.to_thread(self._memory.read, spans, stored)
            if events:
                await self._store(events)
            self._memory.remember(drafts)
        finally:
            self._in_hand -= trace_ids
            async with self._released:
                self._released.notify_all()


def _by_trace(spans: Iterable[Span]) -> dict[str, list[Span]]:
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    return by_trace

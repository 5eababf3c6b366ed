"""Spans of many traces to events: all at once from a file, or a batch at a time from exporters."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter

from runvitals.events import Event
from runvitals.streams.importing.otlp.blindness import IgnoredSpans
from runvitals.streams.importing.otlp.conversations import Conversations
from runvitals.streams.importing.otlp.spans import Span
from runvitals.streams.importing.otlp.trace import Trace

MAX_TRACES = 20_000

Store = Callable[[Sequence[Event]], Awaitable[None]]
Recall = Callable[[Collection[str]], Awaitable[Mapping[str, Sequence[Event]]]]


def unread_calls(spans: Iterable[Span]) -> int:
    """The answers that asked for a tool, in traces that went on and yet show no call of one."""
    asked = (
        sum(span.calls_a_tool for span in trace)
        for trace in _by_trace(spans).values()
        if all(span.role != "tool" and not span.exchange for span in trace)
    )
    return sum(count for count in asked if count > 1)


class TraceMemory:
    """The latest traces that showed an agent at work."""

    def __init__(self, is_shared: bool = False, ignored: IgnoredSpans | None = None) -> None:
        self.ignored = ignored or IgnoredSpans()
        self._conversations = Conversations()
        self._is_shared = is_shared
        self._traces: OrderedDict[str, Trace] = OrderedDict()

    def place(self, spans: Iterable[Span]) -> list[Span]:
        """Call it before `read`, as it decides which runs the spans belong to."""
        traces = _by_trace({(span.trace_id, span.id): span for span in spans}.values())
        return [
            span
            for trace_id, own in sorted(traces.items(), key=lambda pair: min(span.end for span in pair[1]))
            for span in self._conversations.placed(own, trace_id in self._traces)
        ]

    def read(
        self, spans: Iterable[Span], stored: Mapping[str, Sequence[Event]] | None = None
    ) -> tuple[list[Event], dict[str, Trace]]:
        """The events in the order of their times, and the traces as they are if those are kept."""
        events, drafts = [], {}
        for trace_id, own in _by_trace(spans).items():
            known, earlier = self._traces.get(trace_id), stored and stored.get(trace_id)
            trace = None
            if known or earlier or any(span.role != "other" for span in own):
                trace = drafts[trace_id] = known.draft() if known else Trace(self._is_shared)
                trace.follow(earlier or ())
                events += trace.read(own)
            if trace and (trace.started or trace.stopped):
                self.ignored.note_run(own[0].service)
            elif any(span.parent_id is None for span in own):
                family = next((span.blind for span in own if span.calls_a_tool), None)
                self.ignored.add(own[0].service, len(own), family)
        return sorted(events, key=attrgetter("ts")), drafts

    def remember(self, drafts: dict[str, Trace]) -> None:
        for trace_id, trace in drafts.items():
            self._traces[trace_id] = trace
            self._traces.move_to_end(trace_id)
        while len(self._traces) > MAX_TRACES:
            self._traces.popitem(last=False)


class LiveTraces:
    """Takes exporters' batches, one at a time for each trace."""

    def __init__(
        self, store: Store, recall: Recall | None = None, ignored: IgnoredSpans | None = None
    ) -> None:
        self._store = store
        self._recall = recall
        self._memory = TraceMemory(bool(recall), ignored)
        self._in_hand: set[str] = set()
        self._released = asyncio.Condition()

    async def take(self, spans: list[Span]) -> None:
        """If the store raises, nothing is remembered, so the exporter's retry gives the same events."""
        spans = self._memory.place(spans)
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

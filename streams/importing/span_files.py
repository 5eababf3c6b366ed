"""OTLP JSON. A trace's spans come in any order and in any export, so events wait for the end, if any."""

from collections.abc import Iterator
from typing import Any

from runvitals.amounts import counted
from runvitals.errors import InvalidEvent
from runvitals.streams.importing.importer import Importer, Origin
from runvitals.streams.importing.otlp.blindness import LABEL, advice_for
from runvitals.streams.importing.otlp.json_export import is_export, read_export
from runvitals.streams.importing.otlp.spans import InvalidExport, Span
from runvitals.streams.importing.otlp.traces import TraceMemory, unread_calls
from runvitals.streams.log import Arrival, Item, Rejection


class OtlpImporter(Importer):
    recognises = staticmethod(is_export)

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._spans: list[Span] = []
        self._traces = TraceMemory()
        self._first_line = 0

    def read(self, value: Any) -> Iterator[Item]:
        if not is_export(value):
            raise InvalidEvent("missing", "resourceSpans")
        try:
            export = read_export(value, self.origin.digester)
        except InvalidExport as error:
            raise InvalidEvent(str(error)) from None
        self._first_line = self._first_line or self.origin.line
        yield from map(self.origin.rejection, export.problems)
        if self.origin.live:
            yield from self._events(export.spans)
        else:
            self._spans += export.spans

    def finish(self) -> Iterator[Item]:
        events = self._events(self._spans)
        problems = [
            f"{counted(agent['spans'], 'span')} of {agent['agent']} made no run. {agent['advice']}"
            for agent in self._traces.ignored.report(uninstrumented=False)
        ]
        if unread_calls(self._spans):
            family = next((span.blind for span in self._spans if span.calls_a_tool and span.blind), "")
            what = "these OTLP traces show them only in model spans, with no results."
            self.origin.unread_call(f"{what} {advice_for({LABEL: family})}", self._first_line)
            problems = []
        elif self._spans and not (events or problems):
            problems = [
                "no run was read: these OTLP traces have no GenAI or OpenInference agent or tool spans"
            ]
        for problem in problems:
            self.origin.unread.add(Rejection(f"{self.origin.name}:{self._first_line}", problem))
        return iter(events)

    def _events(self, spans: list[Span]) -> list[Arrival]:
        events, traces = self._traces.read(self._traces.place(spans))
        self._traces.remember(traces)
        if self.origin.numbers_events:  # The fold would remember too few of the spans' own ids.
            for event in events:
                event.id = None
        return [Arrival(event, event.ts) for event in events]

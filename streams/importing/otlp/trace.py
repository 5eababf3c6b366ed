"""One trace as one run: when it starts, and which span's end is its stop.

A span is exported only when it ends, so children come before their parents, and an agent span does not
say whether another agent encloses it. It is taken for the outermost if it began before all that the
run has done. A stop that proves early is mended by starting the run afresh, which raises no alarm,
whereas a stop that never came would be taken for a dead agent.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from runvitals.digests import Digester
from runvitals.events import (
    Action,
    ActionStarted,
    Event,
    Heartbeat,
    ModelCall,
    RunStarted,
    RunStopped,
    UserInput,
)
from runvitals.streams.importing.otlp import blindness
from runvitals.streams.importing.otlp.conversations import told_span
from runvitals.streams.importing.otlp.endings import WorkSinceStop
from runvitals.streams.importing.otlp.naming import child_started, renamed, run_started
from runvitals.streams.importing.otlp.spans import TOLD, Span, event_id_for, span_behind
from runvitals.streams.importing.otlp.steps import FIRST_CALL, ModelCalls, ToolCalls, in_flight
from runvitals.streams.importing.otlp.sub_agents import AgentsAtWork
from runvitals.tables.compact import WIDTH, fingerprint

GENERATION = 512
MAX_DEPTH = 64
# JavaScript starts a span by reading two clocks, and a pause between the two is missing from its length.
# So on a busy host a child can seem to outlive its parent.
CUT_SHORT_S = 0.25

_LONG_PRELUDE_S = 60
_MODEL_CALLS_OF_A_RUN = 5
_UNSEEN = Digester().step("(unseen)")


class SeenSpans(Struct):
    """An exporter repeats a whole batch, which is more than the fold's own memory of ids covers."""

    newer: bytes = b""
    older: bytes = b""
    latest_end: float = 0
    older_until: float = 0
    forgotten_until: float = 0

    def has(self, span_id: str | None) -> bool:
        return span_id is not None and any(fingerprint(span_id) in ids for ids in (self.newer, self.older))

    def is_repeat(self, span_id: str, end: float) -> bool:
        return end <= self.forgotten_until or self.has(span_id)

    def add(self, span_id: str, end: float = 0) -> None:
        if len(self.newer) == GENERATION * WIDTH:
            self.older, self.newer = self.newer, b""
            self.forgotten_until, self.older_until = self.older_until, self.latest_end
        self.newer += fingerprint(span_id)
        self.latest_end = max(self.latest_end, end)


class Trace(Struct):
    is_shared: bool = False
    """Its next span may go to another server, which knows only what is stored."""
    seen: SeenSpans = field(default_factory=SeenSpans)
    steps: ToolCalls = field(default_factory=ToolCalls)
    model_calls: ModelCalls = field(default_factory=ModelCalls)
    agents: AgentsAtWork = field(default_factory=AgentsAtWork)
    activity: WorkSinceStop = field(default_factory=WorkSinceStop)
    started: RunStarted | None = None
    """Set while the run is under way."""
    stopped: RunStopped | None = None
    root_has_ended: bool = False
    held: tuple[Event, ...] = ()
    """Model calls that wait for the trace to prove a run."""
    has_tool_spans: bool = False
    told_until: float = 0
    """The calls that ended by then were read from a model's messages."""
    asked_at: float = inf
    """When the model asked for a tool, if no call has been seen since."""

    def draft(self) -> "Trace":
        """A copy that can read spans and be thrown away."""
        parts = ("seen", "steps", "model_calls", "agents", "activity")
        return replace(self, **{name: copy(getattr(self, name)) for name in parts})

    def follow(self, events: Iterable[Event]) -> None:
        """Catch up with the run's stored events, which another server may have made, or this one earlier."""
        for event in events:
            span = span_behind(event)
            key = span.id if span else event.id
            if not key or self.seen.is_repeat(key, event.ts):
                continue
            if isinstance(event, RunStarted):
                if self.started or not self.stopped or event.ts >= self.stopped.ts:
                    self._note_start(event)
            elif isinstance(event, ActionStarted):
                self.steps.is_excused |= event.call_id == FIRST_CALL
                self.agents.follow(None, event)
                self.seen.add(key)
            elif span:
                self._follow(span, event)
                self.seen.add(key, span.end)

    def read(self, spans: list[Span]) -> list[Event]:
        events: list[Event] = []
        self.has_tool_spans |= any(span.role == "tool" and not span.id.startswith(TOLD) for span in spans)
        fresh = [pair for pair in _in_order(spans) if not self.seen.is_repeat(pair[0].id, pair[0].end)]
        for span, ancestors in fresh:
            within = [outer for outer in ancestors if _encloses(outer, span)]
            if span.role in ("tool", "model") and (stop := self._outlived(span)):
                span.end = stop.ts if 0 < span.end - stop.ts <= CUT_SHORT_S else span.end
            if (
                span.role == "model"
                and span.start >= self.asked_at
                and span.blind
                and not self.has_tool_spans
            ):
                # A call was made that nothing shows. It must count, or the run would pass for healthy.
                events += self._tool(told_span(span, f"-{span.id}", "(unseen)", _UNSEEN), within, ancestors)
            events += self.agents.note_end(span)
            if span.role == "model":
                events += self._model(span, within)
            else:
                self.model_calls.pass_up(span)
                events += (
                    self._tool(span, within, ancestors)
                    if span.role == "tool"
                    else self._enclosure(span, within)
                )
            self.seen.add(span.id, span.end)
        # Those that another server's stop has left behind.
        return events + (self._release() if self.started or (self.stopped and not self.activity) else [])

    def _follow(self, span: Span, event: Event) -> None:
        if isinstance(event, RunStopped):
            self.root_has_ended |= span.parent_id is None
            self._note_stop(event)
            return
        if isinstance(event, ModelCall):
            self.model_calls.note(span, event)
        elif isinstance(event, Action):
            self.steps.follow(span, event)
            self.agents.follow(span.invocation, event)
            self._is_told_twice(span)
        if not self._outlived(span):
            self.activity.note(span, span.ending)

    def _model(self, span: Span, within: list[Span]) -> list[Event]:
        call = span.answer and self.model_calls.event(span, span.answer)
        # Frameworks send tools' results in the user's role too, but a person follows an answer in words.
        has_answered = (
            self.activity.last_role == "model" and self.activity.until <= span.start < self.asked_at == inf
        )
        prompt = span.later_prompt if has_answered else None
        if prompt := span.exchange.prompt if span.first_trace and span.exchange else prompt:
            self.held += (
                UserInput(run_id=span.trace_id, ts=span.start, id=f"{span.id}:input", signature=prompt),
            )
        self.held += (call,) if call else ()
        self.asked_at = (
            span.end if span.calls_a_tool else self.asked_at if span.start < self.asked_at else inf
        )
        if self._outlived(span):
            return self._release()
        self.activity.note(span, span.ending or self.activity.ending_within(span))
        if self.started and span.first_trace:
            # Its agent may go no further, as at a step cap, and nothing would say so.
            return [*self._release(), in_flight(span, "next request", "(agent)", span.end, until=inf)]
        if self.started:
            return self._release()
        if span.parent_id is None:
            self.held = ()
            return []
        is_a_run = span.agent or span.invocation or (self.is_shared and not span.is_entry)
        stop_is_in_hand = any(outer.role == "agent" for outer in within)
        if (stop_is_in_hand or not is_a_run) and len(self.held) < _MODEL_CALLS_OF_A_RUN:
            return []
        return [*self._start(span, within), self.steps.excuse_until_a_call(span)]

    def _tool(self, span: Span, within: list[Span], ancestors: list[Span]) -> list[Event]:
        self.asked_at = inf
        if self._is_told_twice(span) or self.steps.is_second_report(span, within):
            return []
        if span.batch and self.activity.last_role == "model":
            span.start = min(span.start, self.activity.until)
        if span.blind:
            span.labels = span.labels | {blindness.LABEL: span.blind}
        events: list[Event] = []
        scope = span.invocation or self.steps.first_scope
        if not self._outlived(span):
            self.activity.note(span, span.ending)
            events += [] if self.started else self._start(span, within)
            agent, is_first = self.agents.behind(span, ancestors, self.is_shared)
            if self.started and agent.calls is not None:
                own = replace(span, trace_id=agent.run_id(span.trace_id))
                events += [child_started(self.started, own, within)] if is_first else []
                events += agent.calls.events(own, span.step, None, span.start) if span.step else []
                return [*events, agent.sign_of_life(span)]
            scope = agent.scope
            events += self._rename(span, within)
        if span.step:
            return events + self.steps.events(
                span, span.step, scope, self.started.ts if self.started else inf
            )
        return [*events, Heartbeat(run_id=span.trace_id, ts=span.end, id=event_id_for(span, span.ending))]

    def _is_told_twice(self, call: Span) -> bool:
        """A call's own span comes first, unless the model's spans come from another process."""
        if not call.id.startswith(TOLD):
            self.has_tool_spans = True
            return call.end <= self.told_until
        self.told_until = self.told_until if self.has_tool_spans else max(self.told_until, call.end)
        return self.has_tool_spans

    def _enclosure(self, span: Span, within: list[Span]) -> list[Event]:
        ending = self.activity.ending_at(span)
        self.root_has_ended |= span.parent_id is None
        is_agent = span.role == "agent" or (span.role == "chain" and span.parent_id is None)
        if is_agent := is_agent and self._is_news(span):
            self.activity.note(span, ending)
        run_id, event_id = span.trace_id, event_id_for(span, ending)
        is_outermost = bool(self.activity) and not within and self._is_outermost(span)
        if is_outermost and span.parent_id and any(one.calls for one in self.agents.by_span.values()):
            # Others go on beside it, so the last of them is to stop the run.
            is_outermost, self.activity.since, self.activity.since_prelude = False, inf, inf
        if not is_outermost:
            # The span round it inherits this ending, and may go to another server.
            tells = is_agent and self.started and ending.cause != "natural"
            return [Heartbeat(run_id=run_id, ts=span.end, id=event_id)] if tells else []
        events = self._rename(span, within) + self._release() if self.started else self._start(span, within)
        stop = RunStopped(run_id=run_id, ts=span.end, id=event_id, cause=ending.cause, detail=ending.detail)
        events += self.agents.stop_all(span)
        self._note_stop(stop)
        return [*events, stop]

    def _is_news(self, agent: Span) -> bool:
        """One that encloses a stopped run matters only if it turns success into failure."""
        if self.activity or not self.stopped or agent.start >= self.stopped.ts:
            return True
        return agent.failure is not None and self.stopped.cause == "natural" and agent.end >= self.stopped.ts

    def _is_outermost(self, span: Span) -> bool:
        if span.parent_id is None:
            return True
        # A chain may be a single turn. One that holds the model's answer to a tool's result is the loop.
        holds_loop = self.activity.has_tools and (self.activity.last_role == "model" or bool(span.failure))
        may_be = span.role == "agent" or span.is_entry or (span.role == "chain" and holds_loop)
        return may_be and self.activity.lies_within(span)

    def _outlived(self, span: Span) -> RunStopped | None:
        """The stop of what enclosed it, if that came first. Nothing would stop the run a second time."""
        if self.started or not (stop := self.stopped):
            return None
        is_inside = span.end <= stop.ts or (self.root_has_ended and span.start <= stop.ts)
        return stop if is_inside or self.seen.has(span.parent_id) else None

    def _start(self, span: Span, within: list[Span]) -> list[Event]:
        begun_at = min(self.activity.since, span.start, *(outer.start for outer in within))
        ts = min(span.end, max(begun_at, self.stopped.ts if self.stopped else 0))
        events: list[Event] = [self._note_start(run_started([span, *within], None, ts))]
        if span.role == "tool" and span.is_entry:
            # Its caller may not export to us, and then no stop will come.
            events.append(in_flight(span, "caller", "(caller)", ts, until=inf))
        elif (span.start if span.step else span.end) - ts >= _LONG_PRELUDE_S:
            events.append(in_flight(span, "prelude", "(model)", ts, until=span.end))
        return events + self._release()

    def _rename(self, span: Span, within: list[Span]) -> list[Event]:
        event = self.started and renamed(self.started, span, within)
        return [self._note_start(event)] if event else []

    def _note_start(self, event: RunStarted) -> RunStarted:
        if self.started is None:
            self.steps = ToolCalls(wrapper=self.steps.wrapper, first_scope=self.steps.first_scope)
        self.started = replace(event, ts=(self.started or event).ts)
        self.seen.add(event.id or "")
        return event

    def _note_stop(self, event: RunStopped) -> None:
        self.started, self.stopped, self.activity = None, event, WorkSinceStop()

    def _release(self) -> list[Event]:
        held, self.held = self.held, ()
        return list(held)


def _in_order(spans: list[Span]) -> list[tuple[Span, list[Span]]]:
    """As they ended, each with its ancestors in hand, nearest first."""
    by_id: dict[str, Span] = {}
    for span in spans:
        by_id.setdefault(span.id, span)  # a call is told of again by a request that is retried
    ancestors = {span.id: list(_ancestors(span, by_id)) for span in by_id.values()}
    for span in by_id.values():
        for ancestor in ancestors[span.id]:
            if 0 < span.end - ancestor.end <= CUT_SHORT_S:
                ancestor.end = span.end
    ordered = sorted(by_id.values(), key=lambda span: (span.end, -len(ancestors[span.id])))
    return [(span, ancestors[span.id]) for span in ordered]


def _ancestors(span: Span, by_id: Mapping[str, Span]) -> Iterator[Span]:
    parent_id = span.parent_id
    for _ in range(MAX_DEPTH):
        parent = by_id.get(parent_id or "")
        if parent is None or parent is span:
            return
        yield parent
        parent_id = parent.parent_id


def _encloses(outer: Span, span: Span) -> bool:
    return outer.role in ("agent", "chain", "tool") and outer.end >= span.end

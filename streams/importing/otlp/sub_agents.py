"""Tells apart the agents of one trace, though an agent's span comes only after all its calls.

Calls belong together if one span that is still open encloses them. An agent that works while no other does
keeps the trace's run, under digests of its own. One that begins beside another gets a child run, or the
other's news would hide its loop.
"""

from collections.abc import Iterator
from copy import copy

from msgspec import Struct

from runvitals.events import ActionStarted, Event, RunStopped
from runvitals.streams.importing.otlp.spans import Span
from runvitals.streams.importing.otlp.steps import ToolCalls, in_flight

MAX_AT_ONCE = 64

_CALL_PREFIX = "agent:"


class AgentAtWork(Struct):
    scope: str
    calls: ToolCalls | None = None
    """Set if it has a child run."""
    is_between_steps: bool = False
    """The span that held its last call was only a step, so the next call will be under a new one."""
    showed_its_step: bool = False
    """That span came with the call. If the next one does not, nothing will link it to this agent."""

    def run_id(self, trace_id: str) -> str:
        return f"{trace_id[:200]}/{self.scope}"

    def sign_of_life(self, span: Span, has_ended: bool = False) -> ActionStarted:
        """For the trace's run, whose silence it explains. From it other servers know of the child."""
        return in_flight(
            span, _CALL_PREFIX + self.scope, "(sub-agent)", span.end, span.end - 1 if has_ended else None
        )


class AgentsAtWork(Struct):
    by_span: dict[str, AgentAtWork] = {}

    def __copy__(self) -> "AgentsAtWork":
        return AgentsAtWork(
            {
                key: AgentAtWork(one.scope, copy(one.calls), one.is_between_steps, one.showed_its_step)
                for key, one in self.by_span.items()
            }
        )

    def behind(self, call: Span, ancestors: list[Span], is_shared: bool) -> tuple[AgentAtWork, bool]:
        """Who made the call, and whether that is its first. `ancestors` are those in hand, nearest first."""
        keys, is_agent = _enclosing(call, ancestors)
        shows_its_step = len(keys) > 1 and not is_agent
        for key, one in list(self.by_span.items()):
            if one.scope in keys[1:] and one.scope not in self.by_span:  # Another server saw its step end.
                self.by_span[one.scope] = self.by_span.pop(key)
        if known := next((self.by_span[key] for key in keys if key in self.by_span), None):
            known.is_between_steps &= is_shared
            known.showed_its_step = shows_its_step
            return known, False
        # Where another server may get the step's span, nothing tells a step from an agent.
        is_in_doubt = is_shared and len(keys) == 1 and not is_agent
        idle = [key for key, one in self.by_span.items() if one.is_between_steps and not is_agent]
        if not (idle or is_agent or shows_its_step):
            idle = [key for key, one in self.by_span.items() if one.showed_its_step]
        if idle or len(self.by_span) >= MAX_AT_ONCE:
            agent = self.by_span[keys[-1]] = self.by_span.pop((idle or list(self.by_span))[-1])
            agent.is_between_steps, agent.showed_its_step = is_in_doubt, shows_its_step
            return agent, False
        has_company = any(one.calls is None for one in self.by_span.values())
        agent = self.by_span[keys[-1]] = AgentAtWork(
            keys[-1], ToolCalls() if has_company else None, is_in_doubt, shows_its_step
        )
        return agent, True

    def note_end(self, span: Span) -> Iterator[Event]:
        named = span.invocation if span.role == "agent" else None
        if agent := self.by_span.pop(named or "", None) or self.by_span.pop(span.id, None):
            if span.role in ("agent", "tool") or span.parent_id is None or span.parent_id in self.by_span:
                yield from _stop(agent, span)
            else:
                self.by_span[span.parent_id], agent.is_between_steps = agent, True

    def stop_all(self, span: Span) -> list[Event]:
        agents, self.by_span = self.by_span.values(), {}
        return [event for agent in agents for event in _stop(agent, span)]

    def follow(self, scope: str | None, event: Event) -> None:
        """Another server made this event, for the trace's run."""
        calls = None
        if isinstance(event, ActionStarted):
            scope, calls = event.call_id.partition(_CALL_PREFIX)[2], ToolCalls()
        if getattr(event, "timeout_s", None) == 0:
            self.by_span = {key: one for key, one in self.by_span.items() if one.scope != scope}
        elif scope and all(one.scope != scope for one in self.by_span.values()):
            self.by_span[scope] = AgentAtWork(scope, calls, is_between_steps=calls is None)


def _enclosing(call: Span, ancestors: list[Span]) -> tuple[list[str], bool]:
    """The spans round a call, out to its agent's or to the first that has not come, and which of the two."""
    if call.invocation:
        return [call.invocation], True
    keys = [call.parent_id or call.id]
    for outer in ancestors:
        if outer.role in ("agent", "tool"):
            return keys, True
        keys += filter(None, [outer.parent_id])
    return keys, False


def _stop(agent: AgentAtWork, span: Span) -> Iterator[Event]:
    """A failure is the parent's to deal with, and is the run's only if it ends the run."""
    if agent.calls is not None:
        yield agent.sign_of_life(span, has_ended=True)
        cause, detail = (None, span.failure.error_type) if span.failure else ("natural", None)
        yield RunStopped(run_id=agent.run_id(span.trace_id), ts=span.end, cause=cause, detail=detail)

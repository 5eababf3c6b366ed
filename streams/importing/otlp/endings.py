"""Which span ends a run, and with what cause."""

from math import inf

from msgspec import Struct

from runvitals.messages.parts import Stop
from runvitals.streams.importing.otlp.spans import Role, Span

_ERROR_CAUSES: dict[Role | None, str] = {"tool": "tool_error", "model": "model_error"}


class WorkSinceStop(Struct):
    """What a run has done since it last stopped, as far as that tells which span ends it, and how."""

    since: float = inf
    """The start of the earliest span."""
    until: float = 0
    prelude_parent: str | None = None
    """The parent of the first span, if that was a model call: perhaps the application's, and no agent's."""
    since_prelude: float = inf
    """The start of the earliest span other than model calls under that parent."""
    last_role: Role | None = None
    last_failed: bool = False
    last_parent: str | None = None
    has_tools: bool = False
    ending: Stop | None = None
    """How the run ended, if nothing more happens in it."""

    def __bool__(self) -> bool:
        return self.last_role is not None

    def note(self, span: Span, ending: Stop | None) -> None:
        if not self and span.role == "model":
            self.prelude_parent = span.parent_id
        if span.role != "model" or span.parent_id != self.prelude_parent:
            self.since_prelude = min(self.since_prelude, span.start)
        self.since = min(self.since, span.start)
        self.has_tools |= span.role == "tool"
        if span.end < self.until:
            return
        self.until, self.last_parent = span.end, span.parent_id
        self.last_role, self.last_failed, self.ending = span.role, span.failure is not None, ending

    def ending_within(self, span: Span) -> Stop | None:
        """Of two spans of one model call, only the inner may have the finish reason."""
        return self.ending if self.last_parent == span.id else None

    def lies_within(self, span: Span) -> bool:
        follows_prelude = span.role == "agent" and span.parent_id == self.prelude_parent
        return span.start <= (self.since_prelude if follows_prelude else self.since)

    def ending_at(self, span: Span) -> Stop:
        """A clean span inherits: OpenAI Agents marks the capped agent, and not the workflow round it."""
        failure = span.failure
        if failure is None:
            if span.has_step_cap and (self.last_role, self.last_parent) == ("model", span.id):
                return Stop("step_cap")
            return span.ending or self.ending or Stop("natural")
        # A framework may raise on a cut-off or refused answer, with an error that says less.
        explains = self.last_role == "model" or (self.last_role == "agent" and self.last_failed)
        if explains and self.ending and not failure.cause:
            return self.ending
        blamed = _ERROR_CAUSES.get(self.last_role) if self.last_failed else None
        # A tool's own timeout is a tool error, but a cancelled run takes its tool down with it.
        cause = (blamed or failure.cause) if failure.cause == "timeout" else (failure.cause or blamed)
        return Stop(cause or (None if span.role == "other" else "model_error"), failure.error_type)

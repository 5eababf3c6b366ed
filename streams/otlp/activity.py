"""What a trace remembers of its spans, and the order in which it takes those in hand."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from msgspec import Struct

from runvitals.streams.otlp.spans import Ending, Role, Span
from runvitals.tables.state.rings import WIDTH, fingerprint

GENERATION = 512
MAX_DEPTH = 64
# JavaScript starts a span by reading two clocks, and a pause between the two is missing from its length.
# So on a busy host a child can seem to outlive its parent.
CUT_SHORT_S = 0.25

_ERROR_CAUSES: dict[Role | None, str] = {"tool": "tool_error", "model": "model_error"}


class Activity(Struct):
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
    ending: Ending | None = None
    """How the run ended, if nothing more happens in it."""

    def __bool__(self) -> bool:
        return self.last_role is not None

    def note(self, span: Span, ending: Ending | None) -> None:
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

    def ending_within(self, span: Span) -> Ending | None:
        """Of two spans of one model call, only the inner may have the finish reason."""
        return self.ending if self.last_parent == span.id else None

    def lies_within(self, span: Span) -> bool:
        follows_prelude = span.role == "agent" and span.parent_id == self.prelude_parent
        return span.start <= (self.since_prelude if follows_prelude else self.since)

    def ending_at(self, span: Span) -> Ending:
        """A clean span inherits: OpenAI Agents marks the capped agent, and not the workflow round it."""
        failure = span.failure
        if failure is None:
            return span.ending or self.ending or Ending("natural")
        # A framework may raise on a cut-off or refused answer, with an error that says less.
        explains = self.last_role == "model" or (self.last_role == "agent" and self.last_failed)
        if explains and self.ending and not failure.cause:
            return self.ending
        blamed = _ERROR_CAUSES.get(self.last_role) if self.last_failed else None
        # A tool's own timeout is a tool error, but a cancelled run takes its tool down with it.
        cause = (blamed or failure.cause) if failure.cause == "timeout" else (failure.cause or blamed)
        return Ending(cause or (None if span.role == "other" else "model_error"), failure.error_type)


class Seen(Struct):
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


def in_order(spans: Iterable[Span]) -> list[tuple[Span, list[Span]]]:
    """As they ended, each with the agents, chains and tools in hand that enclose it, nearest first."""
    by_id = {span.id: span for span in spans}
    ancestors = {span.id: list(_ancestors(span, by_id)) for span in by_id.values()}
    for span in by_id.values():
        for ancestor in ancestors[span.id]:
            if 0 < span.end - ancestor.end <= CUT_SHORT_S:
                ancestor.end = span.end
    return [
        (span, [outer for outer in ancestors[span.id] if _encloses(outer, span)])
        for span in sorted(by_id.values(), key=lambda span: (span.end, -len(ancestors[span.id])))
    ]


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

"""Puts the spans of one trace that are in hand into the order in which they ended."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from runvitals.streams.otlp.spans import Span

MAX_DEPTH = 64
# JavaScript starts a span by reading two clocks, and a pause between the two is missing from its length.
# So on a busy host a child can seem to outlive its parent.
CUT_SHORT_S = 0.25


class Placed(NamedTuple):
    span: Span
    within: list[Span]
    """The agents, chains and tools in hand that enclose it, nearest first."""


def in_order(spans: Iterable[Span]) -> list[Placed]:
    by_id = {span.id: span for span in spans}
    ancestors = {span.id: list(_ancestors(span, by_id)) for span in by_id.values()}
    for span in by_id.values():
        for ancestor in ancestors[span.id]:
            if 0 < span.end - ancestor.end <= CUT_SHORT_S:
                ancestor.end = span.end
    return [
        Placed(span, [outer for outer in ancestors[span.id] if _encloses(outer, span)])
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

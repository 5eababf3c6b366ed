"""Figures as a person reads them."""

from collections.abc import Sequence

from runvitals.streams.calibrate.history import History
from runvitals.streams.calibrate.statistics import Median, Share
from runvitals.streams.terminal import counted

_MOST_LISTED = 5


def percent(rate: float) -> str:
    """Small rates, and those near the whole, keep the digits that set them apart."""
    digits = 2 if rate < 0.01 else 1 if rate < 0.1 or rate > 0.99 else 0
    return f"{round(rate * 100, digits):g}%"


def share_text(share: Share) -> str:
    if not share.total:
        return "-"
    interval = _range(percent(share.low), percent(share.high))
    return f"{share.count:,} of {share.total:,}, {percent(share.rate)} {interval}"


def median_text(median: Median | None) -> str:
    if median is None:
        return "-"
    if median.low is None or median.high is None:
        return f"{number(median.value)} (too few runs for a range)"
    return f"{number(median.value)} {_range(number(median.low), number(median.high))}"


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def extent(history: History, sources: Sequence[str]) -> str:
    labelled = sum(run.truth is not None for run in history.runs)
    by_feedback = sum(run.is_labelled_by_feedback for run in history.runs)
    how = f" ({by_feedback:,} by resolutions)" if by_feedback else ""
    return f"{counted(len(history.runs), 'run')} from {listed(sources)}, {labelled or 'none'} labelled{how}"


def _range(low: str, high: str) -> str:
    return f"({low} to {high})"

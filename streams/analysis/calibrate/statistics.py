"""Estimates with 95% intervals, and their spelling. None of them assumes a shape for the data."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

CONFIDENCE = 0.95

_Z = statistics.NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Share:
    """`count` of `total`. The true rate lies between `low` and `high`."""

    count: int
    total: int
    low: float
    high: float

    @property
    def rate(self) -> float:
        return self.count / self.total if self.total else 0.0

    def __str__(self) -> str:
        interval = f"({percent(self.low)} to {percent(self.high)})"
        return f"{self.count:,} of {self.total:,}, {percent(self.rate)} {interval}" if self.total else "-"


@dataclass(frozen=True)
class Median:
    """`low` and `high` are None under six values, which are too few for any 95% interval."""

    value: float
    low: float | None
    high: float | None
    runs: int

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{number(self.value)} (too few runs for a range)"
        return f"{number(self.value)} ({number(self.low)} to {number(self.high)})"


def share(count: int, total: int) -> Share:
    """Wilson's interval, which stays honest at a count of zero."""
    if not total:
        return Share(0, 0, 0.0, 1.0)
    return Share(count, total, _wilson(count, total, -_Z), _wilson(count, total, _Z))


def difference(first: Share, second: Share, comparisons: int = 1) -> tuple[float, float]:
    """The interval of the second rate less the first, by Newcombe's method with a continuity correction.

    It is widened (Bonferroni) so that all of `comparisons` such intervals hold together.
    """
    if not (first.total and second.total):
        return -1.0, 1.0
    z = statistics.NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / 2 / comparisons)

    def reach(one: Share, side: int) -> float:
        return _wilson(one.count + side / 2, one.total, side * z) - one.rate

    gap = second.rate - first.rate
    below, above = (math.hypot(reach(second, side), reach(first, -side)) for side in (-1, 1))
    return gap - below, gap + above


def _wilson(count: float, total: int, z: float) -> float:
    """The low end for a negative `z`, and the high end for a positive one."""
    if (count <= 0 and z < 0) or (count >= total and z > 0):
        return float(z > 0)
    return (count + z**2 / 2 + z * math.sqrt(count * (total - count) / total + z**2 / 4)) / (total + z**2)


def runs_to_bound(rate: float) -> int:
    """How many runs without one false alarm bring the interval's top down to `rate`."""
    return math.ceil(_Z**2 * (1 - rate) / rate)


def median(values: Sequence[float]) -> Median | None:
    """The interval is the pair of ranks that enclose the true median 95% of the time."""
    if not values:
        return None
    ordered = sorted(values)
    outside = sum(chance <= (1 - CONFIDENCE) / 2 for chance in _chances_of_at_most(len(ordered)))
    low, high = (ordered[outside - 1], ordered[-outside]) if outside else (None, None)
    return Median(statistics.median(ordered), low, high, len(ordered))


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is a value that occurred."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def _chances_of_at_most(tosses: int) -> Iterator[float]:
    """The chance of at most 0, 1, 2... heads from a fair coin."""
    scale = math.lgamma(tosses + 1) - tosses * math.log(2)
    return accumulate(
        math.exp(scale - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1))
        for heads in range(tosses + 1)
    )


def percent(rate: float) -> str:
    """Small rates, and those near the whole, keep the digits that set them apart."""
    digits = 2 if rate < 0.01 else 1 if rate < 0.1 or rate > 0.99 else 0
    return f"{round(rate * 100, digits):g}%"


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def round_ticks(end: float) -> list[float]:
    """Round numbers from 0 to the first at or past `end`."""
    power = 10.0 ** math.floor(math.log10(end / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if round(end / (power * factor), 6) <= 5)
    return [step * index for index in range(math.ceil(round(end / step, 6)) + 1)]

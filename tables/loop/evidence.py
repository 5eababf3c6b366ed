"""Tells new evidence from what the run has shown before, and marks what it had spent by then."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct, field

from runvitals.events import Action
from runvitals.tables.clock import RunTime
from runvitals.tables.compact import KEPT, WIDTH, plain_stores, refreshed

Basis = Literal["progress", "result", "error_class"]


class Step(Struct, gc=False):
    """An action, fingerprinted, and what was new about it."""

    tool: str
    batch: str | int | None
    signature: bytes
    result: bytes
    error: bytes
    error_class: str | None
    basis: Basis | None
    """Which field is the step's evidence, if any."""
    is_new: bool
    acknowledged: bool
    has_new_result: bool
    """It differs from `is_new` where the evidence is `progress`."""
    is_detailed: bool | None
    found_nothing: bool | None
    evidence: bytes


class Tally(Struct, array_like=True, frozen=True, gc=False):
    """The latest count of steps or turns that a result held, which its digest leaves out."""

    count: int
    step: int
    signature: str | None
    batch: str | int | None
    keeps_pace: bool
    """With the run's own steps, so it is the harness's. Any other count is a job's, and is progress."""
    in_step: int = 0
    """For how many steps in a row it has risen by just 1."""

    @staticmethod
    def after(last: "Tally | None", call: Action, count: int, step: int) -> "Tally":
        keeps_pace = count < 0 or abs(count - step) <= 1  # a count of turns that are left is negative
        in_step = 0
        if last is not None:
            rise, steps = count - last.count, step - last.step
            in_step = last.in_step + 1 if rise == 1 == steps else 0
            # A job's count could do so by chance, but hardly for long, or across different calls.
            keeps_pace |= in_step >= (1 if call.signature != last.signature else 3)
            least = 0 if call.batch is not None and call.batch == last.batch else 1
            keeps_pace |= last.keeps_pace and least <= rise <= steps + bool(last.in_step)
        return Tally(count, step, call.signature, call.batch, keeps_pace, in_step)


@plain_stores
class Memory(Struct, array_like=True, gc=False):
    """The latest distinct values of one kind of digest."""

    values: bytes = b""
    baseline_left: int = 0

    def is_new(self, value: bytes) -> bool:
        """Remember `value`, and say whether it is news."""
        known = self.values.rpartition(value)[1]
        self.values = refreshed(self.values, value) if known else (self.values + value)[KEPT]
        if self.baseline_left:
            self.baseline_left -= 1
            return False
        return not known


@plain_stores
class Evidence(Struct, array_like=True, gc=False):
    progress: Memory = field(default_factory=Memory)
    answers: Memory = field(default_factory=Memory)
    """Results, and the error classes of steps with no result."""
    normalizer: str | None = None
    moved_at: RunTime | None = None
    """When the last new evidence came. None until there has been any."""

    def key(self) -> str:
        """Tells apart the keys under which the digests were made."""
        return "@".join(read_normalizer(self.normalizer)[1:]).strip("@")

    def expect_again(self, baseline: int) -> bool:
        """Every digest now differs for no reason, so the next `baseline` of each kind prove nothing.

        Returns whether there were earlier digests to differ from.
        """
        in_use = [memory for memory in (self.progress, self.answers) if memory.values]
        for memory in in_use:
            memory.baseline_left = min(baseline, len(memory.values) // WIDTH)  # no more can come back
        return bool(in_use)


class NormalizerParts(NamedTuple):
    """`v2.OWN_KEY.tools@SEALED_BY`. The name is all that the agent sent, and any part may be empty."""

    name: str
    own_key: str
    sealed_by: str


@lru_cache(maxsize=256)
def read_normalizer(normalizer: str | None) -> NormalizerParts:
    sealed = re.fullmatch(r"(.*)@([0-9a-f]{6})", normalizer or "", re.DOTALL)
    name, sealed_by = sealed.groups() if sealed else (normalizer or "", "")
    return NormalizerParts(name, name.partition(".")[2].partition(".")[0], sealed_by)


class Totals(Struct, array_like=True, frozen=True, gc=False):
    """A task's counts at some moment. They are negative for a moment in an earlier turn."""

    steps: int = 0
    tokens: int = 0
    usd: float = 0.0

    def less(self, other: "Totals") -> "Totals":
        tokens = max(self.tokens - other.tokens, -(2**53))  # or many turns could overflow what is stored
        return Totals(self.steps - other.steps, tokens, round(self.usd - other.usd, 9))


class LoopSpan(Struct, array_like=True, frozen=True, gc=False):
    """Where the latest loop lies in its task."""

    first_step: int
    last_step: int
    before: Totals
    """At the last new evidence before it was raised."""
    before_first_lap: Totals | None = None
    at_last_repeat: Totals | None = None

    def less(self, totals: Totals) -> "LoopSpan":
        marks = (self.before, self.before_first_lap or self.before, self.at_last_repeat or totals)
        before, *others = (mark.less(totals) for mark in marks)
        return LoopSpan(self.first_step - totals.steps, self.last_step - totals.steps, before, *others)

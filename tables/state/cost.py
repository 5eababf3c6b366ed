"""What a run may spend, and the points from which a loop's cost is counted."""

from typing import Literal

from msgspec import Struct

Limit = Literal["budget_tokens", "budget_usd", "max_tokens"]


class Allowance(Struct, array_like=True, gc=False):
    """The budgets that the run declared. Where it gave none, the policy's apply."""

    budget_tokens: int | None = None
    budget_usd: float | None = None
    broken: Limit | None = None


class Totals(Struct, array_like=True, frozen=True, gc=False):
    """A task's counts at some moment. They are negative for a moment in an earlier turn."""

    steps: int = 0
    tokens: int = 0
    usd: float = 0.0

    def less(self, other: "Totals") -> "Totals":
        return Totals(self.steps - other.steps, self.tokens - other.tokens, round(self.usd - other.usd, 9))


class LoopSpan(Struct, array_like=True, frozen=True, gc=False):
    """Where the latest loop lies in its task."""

    first_step: int
    last_step: int
    before: Totals
    """At the last new evidence before it was raised."""

    def less(self, totals: Totals) -> "LoopSpan":
        return LoopSpan(
            self.first_step - totals.steps, self.last_step - totals.steps, self.before.less(totals)
        )

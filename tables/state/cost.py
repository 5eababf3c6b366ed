"""What a run may spend, and the points from which a loop's cost is counted."""

from typing import Literal

from msgspec import Struct

from runvitals.events import ModelCall

Limit = Literal["budget_tokens", "budget_usd", "max_tokens"]


class Allowance(Struct, array_like=True, gc=False):
    """The budgets that the run declared. Where it gave none, the policy's apply."""

    budget_tokens: int | None = None
    budget_usd: float | None = None
    broken: Limit | None = None
    no_tokens_from: str | None = None
    """The first tool or model whose tokens are not known, and below, whose cost is not."""
    no_usd_from: str | None = None
    has_cost: bool = False
    actions_carry_tokens: bool = False

    def note_model_call(self, event: ModelCall, tokens: int) -> None:
        """A cost of 0 with no tokens says that there is nothing to count."""
        if event.cost_usd is not None:
            self.has_cost = True
        elif event.is_unpriced:
            self.no_usd_from = self.no_usd_from or event.tool
        if not (tokens or event.error_class or event.cost_usd == 0 or self.actions_carry_tokens):
            self.no_tokens_from = self.no_tokens_from or event.tool

    def note_tokens_of_action(self, tool: str) -> None:
        self.actions_carry_tokens, self.no_tokens_from = True, None
        if not self.has_cost:
            self.no_usd_from = self.no_usd_from or tool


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

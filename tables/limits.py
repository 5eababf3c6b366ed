"""What a task may use of time and money, and how it stopped."""

from typing import Literal

from msgspec import Struct

from runvitals.events import ModelCall
from runvitals.tables.clock import Clock, RunTime, StatedTime
from runvitals.tables.compact import plain_stores

_ROUNDING_S = 1e-6


@plain_stores
class Budget(Struct, array_like=True, gc=False):
    deadline_at: StatedTime | None = None
    margin_s: float | None = None
    estimate_s: float | None = None
    counted_from: RunTime = 0.0
    paused: bool = False
    at_risk: bool = False
    is_the_policys: bool = False
    """The deadline comes from `timeout_s`, so any that the run declares replaces it."""

    def tighten(self, deadline_at: float) -> None:
        if self.deadline_at is None or deadline_at < self.deadline_at or self.is_the_policys:
            self.deadline_at, self.is_the_policys = deadline_at, False

    def estimate(self, seconds: float, now: float) -> None:
        self.estimate_s, self.counted_from = seconds, now

    def pause(self, now: float) -> None:
        self.estimate_s = self.needed_s(now)
        self.paused = True

    def resume(self, now: float) -> None:
        self.counted_from, self.paused = now, False

    def needed_s(self, now: float) -> float | None:
        """The estimate, counted down to now."""
        if self.estimate_s is None or self.paused:
            return self.estimate_s
        return max(0.0, self.counted_from + self.estimate_s - now)

    def weigh_risk(self, clock: Clock, margin_s: float, slack_s: float) -> bool:
        if self.deadline_at is None or self.estimate_s is None:
            return False
        finish_by = self.deadline_at - margin_s
        spare_s = finish_by - clock.now - (self.needed_s(clock.now) or 0.0)
        # Spare time holds still while the estimate counts down, and runs out only once it does not.
        runs_out_at = finish_by - self.estimate_s if self.paused else finish_by
        needed_spare_s = slack_s if self.at_risk else 0.0
        self.at_risk = spare_s + _ROUNDING_S < needed_spare_s or clock.passed(runs_out_at)
        return self.at_risk


Limit = Literal["budget_tokens", "budget_usd", "budget_steps", "max_tokens"]


@plain_stores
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
    is_limited: bool = True
    """False if the `spend` check last found no budget and no cap, which spares each call the question."""
    budget_steps: int | None = None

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


class FinalStop(Struct, array_like=True, frozen=True, gc=False):
    at: RunTime
    cause: str | None
    detail: str | None
    steps: int | None
    last_tools: tuple[str, ...] | None
    after_deadline: bool
    evidence_age_s: float | None


class CheckedOutcome(Struct, array_like=True, frozen=True, gc=False):
    verified: bool
    source: str
    receipt_ref: str | None


@plain_stores
class StopReceipt(Struct, array_like=True, gc=False):
    max_steps: int | None = None
    max_tokens: int | None = None
    done_tool: str | None = None
    stop_policy_version: str | int | None = None
    expects_outcome: bool | None = None
    paused: bool = False
    final: FinalStop | None = None
    outcome: CheckedOutcome | None = None
    """The latest from a source other than the model."""
    model_claimed_success: bool = False
    disputed: bool = False
    """An earlier task under this run id was `false_complete`, and nothing has settled that."""
    left_a_loop: bool = False

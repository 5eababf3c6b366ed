"""How a run's loop returned, and what was found of its deliverable."""

from msgspec import Struct


class FinalStop(Struct, array_like=True, frozen=True, gc=False):
    at: float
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

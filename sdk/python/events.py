"""The events that agents publish. They carry digests and short names, never content."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from runvitals.times import LATEST_TIME

MAX_NAME_LENGTH = 256
MAX_LABELS = 32
MAX_LIST_LENGTH = 64
ORDER_LAPSES_S = 600

Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
Key = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Names = Annotated[list[Name], Meta(max_length=MAX_LIST_LENGTH)]
Time = Annotated[float, Meta(ge=0, le=LATEST_TIME)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Ordinal = Annotated[int, Meta(ge=1, le=2**53)]
Check = Key
Access = Literal["read", "write", "add"]
Note = Annotated[str, Meta(max_length=1000)]
Dollars = Annotated[float, Meta(ge=0, le=1e12)]


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    """The fields of every event. A `ts` of 0 marks a run with no clock."""

    run_id: Key
    ts: Time
    v: Literal[1] | None = None
    id: Name | None = None


class RunStarted(Event, tag="run_started", kw_only=True):
    """A run begins, resumes or, after a final stop, begins afresh."""

    agent: Name | None = None
    task_class: Name | None = None
    parent_run_id: Name | None = None
    labels: Annotated[dict[Key, Name], Meta(max_length=MAX_LABELS)] | None = None
    deadline_at: Time | None = None
    estimated_remaining_s: Seconds | None = None
    cleanup_margin_s: Seconds | None = None
    max_steps: Count | None = None
    max_tokens: Count | None = None
    done_tool: Name | None = None
    stop_policy_version: Name | int | None = None
    expects_outcome: bool | None = None
    trace_id: Name | None = None
    chain_id: Name | None = None
    detached: bool | None = None
    budget_tokens: Count | None = None
    budget_usd: Dollars | None = None
    budget_steps: Count | None = None
    remote: bool | None = None
    relayed: bool | None = None


class ActionStarted(Event, tag="action_started", kw_only=True):
    """A call is in flight until its `action`, for at most `timeout_s`."""

    call_id: Key
    tool: Name
    timeout_s: Seconds | None = None
    signature: Name | None = None
    access: Access | None = None
    relayed: bool | None = None


class Action(Event, tag="action", kw_only=True):
    """One finished tool call."""

    tool: Name
    signature: Name | None = None
    progress: Name | None = None
    result: Name | None = None
    error_class: Name | None = None
    attempt: Ordinal | None = None
    retry_policy: Name | None = None
    retry_at: Time | None = None
    call_id: Name | None = None
    batch: Name | int | None = None
    normalizer: Name | None = None
    tokens: Count | None = None
    acknowledged: bool | None = None
    access: Access | None = None
    unanswered: bool | None = None
    slept_s: Seconds | None = None
    found_nothing: bool | None = None
    detailed: bool | None = None
    count: Annotated[int, Meta(ge=-(10**9), le=10**9)] | None = None
    relayed: bool | None = None


class ModelCall(Event, tag="model_call", kw_only=True):
    """A model has answered or failed. Input includes cached tokens, and output includes reasoning."""

    model: Name | None = None
    input_tokens: Count | None = None
    cached_tokens: Count | None = None
    output_tokens: Count | None = None
    cost_usd: Dollars | None = None
    reply: Name | None = None
    error_class: Name | None = None

    @property
    def tool(self) -> str:
        """The tool of which it counts as a call."""
        return f"model:{self.model or ''}"

    @property
    def tokens(self) -> int:
        return (self.input_tokens or self.cached_tokens or 0) + (self.output_tokens or 0)

    @property
    def is_unpriced(self) -> bool:
        """A call that failed with no tokens may well have cost nothing."""
        return self.cost_usd is None and bool(self.tokens or not self.error_class)


class Progress(Event, tag="progress", kw_only=True):
    """Durable evidence of the task's state, a new estimate, or both."""

    progress: Name | None = None
    estimated_remaining_s: Seconds | None = None
    normalizer: Name | None = None


class Heartbeat(Event, tag="heartbeat", kw_only=True):
    """The agent is alive, which is not to say that it is getting anywhere."""


class UserInput(Event, tag="user_input", kw_only=True):
    """A person spoke, so a repeated call may be an answer to a repeated question."""

    automatic: bool | None = None
    signature: Name | None = None


class RetryPolicy(Event, tag="retry_policy", kw_only=True):
    """Declares the backoff that actions naming this policy follow."""

    name: Key
    errors: Names
    max_attempts: Ordinal
    interval_s: Seconds
    backoff_rate: Annotated[float, Meta(gt=0, le=1000)] | None = None
    max_delay_s: Seconds | None = None
    jitter: Annotated[float, Meta(ge=0, le=1)] | None = None


class Lease(Event, tag="lease", kw_only=True):
    """The run waits on purpose. Sent again, it renews."""

    lease_id: Key
    kind: Literal["approval", "dependency"]
    owner: Name | None = None
    expires_at: Time | None = None
    resume_ref: Name | None = None
    batch: Name | int | None = None


class LeaseReleased(Event, tag="lease_released", kw_only=True):
    """The wait is over."""

    lease_id: Key


class EffectIntent(Event, tag="effect_intent", kw_only=True):
    """Sent before each attempt at a side effect."""

    operation_id: Key
    request_hash: Key
    idempotency_key: Name | None = None
    key_expires_at: Time | None = None
    repeat_safe: bool | None = None
    attempt: Ordinal | None = None


class EffectTransport(Event, tag="effect_transport", kw_only=True):
    """What the caller saw of an attempt."""

    operation_id: Key
    status: Literal["ok", "rejected", "timeout", "error"]
    receipt_hash: Name | None = None
    attempt: Ordinal | None = None


class EffectProbe(Event, tag="effect_probe", kw_only=True):
    """How many such effects a read of the destination found."""

    operation_id: Key
    matches: Count
    authoritative: bool
    request_hash: Name | None = None
    as_of: Time | None = None
    method: Name | None = None


class CancelRequested(Event, tag="cancel_requested", kw_only=True):
    """A call or a child run was told to stop."""

    target: Key


class CancelAcknowledged(Event, tag="cancel_acknowledged", kw_only=True):
    """The call or child run did stop."""

    target: Key


class RunStopped(Event, tag="run_stopped", kw_only=True):
    """The agent's loop returned. Cause `approval` is a pause; any other is final."""

    cause: Name | None = None
    detail: Name | None = None
    steps: Count | None = None
    last_tools: Names | None = None


class Outcome(Event, tag="outcome", kw_only=True):
    """Whether the run's deliverable was found."""

    verified: bool
    source: Literal["destination", "checker", "human", "model"]
    receipt_ref: Name | None = None


class Resolution(Event, tag="resolution", kw_only=True):
    """A person has dealt with a verdict, or with an incident, whose group is then the `subject`."""

    check: Check
    by: Key
    subject: Name | None = None
    note: Note | None = None
    feedback: Literal["real", "false_alarm"] | None = None
    raised_at: Time | None = None


class Order(Event, tag="order", kw_only=True):
    """A person asks the run's guard to stop it, or to pass its model a note. It lapses in 10 minutes."""

    order_id: Key
    action: Literal["stop", "note"]
    by: Key
    note: Note | None = None


class GuardActed(Event, tag="guard_acted", kw_only=True):
    """A guard acted over `verdict` or on an order, or in shadow mode would have."""

    action: Literal["nudge", "stop", "hold", "note"]
    verdict: Name | None = None
    shadow: bool | None = None
    order_id: Name | None = None


class Gap(Event, tag="gap", kw_only=True):
    """The client had to drop `lost` of this run's events."""

    lost: Ordinal


EVENT_TYPES: dict[str, type[Event]] = {
    str(kind.__struct_config__.tag): kind for kind in Event.__subclasses__()
}

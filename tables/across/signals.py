"""What a run's fold tells the groups that the run belongs to. Fields are stored by position."""

from typing import ClassVar

from msgspec import Struct

from runvitals.tables.clock import FixedTime
from runvitals.tables.compact import plain_stores
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import JobSchedule


@plain_stores
class Links(Struct, array_like=True, gc=False):
    """What a run keeps for its signals."""

    began_at: FixedTime
    """In observed time."""
    sent: int = 0
    chain_id: str | None = None
    detached: bool = False
    progress: bytes = b""
    """The last that its chain was told of."""
    heard_a_person: bool = False
    had_one_not_applied: bool = False
    starts: int = 0
    """The run's count when it last sent `run_started`. A handoff or an echo does not raise it."""


class RunName(Struct, array_like=True, frozen=True, gc=False):
    run_id: str = ""
    agent: str | None = None
    task_class: str | None = None
    parent_run_id: str | None = None
    trace_id: str | None = None
    labels: dict[str, str] | None = None


NO_RUN = RunName()


@plain_stores
class Signal(Struct, array_like=True, kw_only=True, tag=True, gc=False):
    check: ClassVar[str]
    group: str = ""
    stamp: float = 0.0
    """The observed time of its cause."""
    position: int = 0
    """Among its run's signals."""
    run: RunName = NO_RUN
    policy: Policy | None = None
    """The run's. A signal with none is no word from a run."""
    own_time: float = 0.0
    """By its run's clock. Events that arrive in one batch share a stamp, and only this orders them."""

    @property
    def key(self) -> str:
        return f"{self.check}:{self.group}"

    def order(self) -> tuple[float, float, str, int, str]:
        """The same for a repeat, and for nothing else."""
        return self.stamp, self.own_time, self.run.run_id, self.position, self.key


class Succeeded(Signal, kw_only=True):
    """Stamped with the start of its second. It names no run, and so comes before that second's failures."""

    check = "tool"


class Failed(Signal, kw_only=True):
    check = "tool"
    error_class: str


class ParentChanged(Signal, kw_only=True):
    check = "children"
    stopped_by: str | None
    """The cause of a stop that its children should share, or None as it begins."""


class ChildChanged(Signal, kw_only=True):
    check = "children"
    working_since: float | None
    """None once it has stopped, become unreachable or been detached."""
    noticed_after_s: float = 0.0
    """Silence is known only a grace after it became true."""


class MemberBegan(Signal, kw_only=True):
    check = "chain"
    afresh: bool
    late: bool


class MemberHadNews(Signal, kw_only=True):
    check = "chain"
    progress: bytes
    """Empty for a person's input."""
    digest_key: str = ""


class MemberStopped(Signal, kw_only=True):
    check = "chain"
    began_at: float
    began_own_time: float
    evidence: bytes
    heard_a_person: bool
    ended_badly: bool
    tokens: int
    usd: float
    late: bool
    digest_key: str = ""
    lacks_tokens: bool = False
    lacks_usd: bool = False


class Intended(Signal, kw_only=True):
    check = "operation"
    request_hash: str
    idempotency_key: str | None
    repeat_safe: bool


class EffectRead(Signal, kw_only=True):
    """An attempt came to stand at `verified_not_applied`, or ceased to."""

    check = "operation"
    request_hash: str
    not_applied: bool


class JobStarted(Signal, kw_only=True):
    check = "schedule"
    schedule: JobSchedule
    late: bool


class ScheduleChanged(Signal, kw_only=True):
    check = "schedule"
    schedule: JobSchedule | None


class Resolved(Signal, kw_only=True):
    resolves: str
    by: str
    note: str | None
    feedback: str | None

    @property
    def key(self) -> str:
        return f"{self.resolves}:{self.group}"

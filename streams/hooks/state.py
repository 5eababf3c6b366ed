"""What a session keeps on disk from one hook to the next."""

from msgspec import Struct, field

from runvitals.streams.hooks.transcript_tail import Tail
from runvitals.tables.guarding import GuardState


class OpenCall(Struct, array_like=True):
    number: int
    tool: str
    signature: str | None
    batch: int
    failed: bool = False


class ThreadState(Struct, omit_defaults=True):
    run_id: str
    parent_run_id: str | None = None
    role: str | None = None
    fold: bytes = b""
    guard: GuardState = field(default_factory=GuardState)
    tail: Tail = field(default_factory=Tail)
    is_running: bool = False
    is_detached: bool = False
    wait: str | None = None
    """The lease, while a person is being asked."""
    halt: str | None = None
    """Why the guard ended the turn that is `turn`."""
    turn: str | None = None
    calls: dict[str, OpenCall] = field(default_factory=dict)
    calls_begun: int = 0
    batch: int = 0
    batch_is_open: bool = False


class SessionState(Struct):
    threads: dict[str, ThreadState] = field(default_factory=dict)
    """By the subagent's id."""
    recent: list[int] = field(default_factory=list)
    """Checksums of the latest payloads about calls."""

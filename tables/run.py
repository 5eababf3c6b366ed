"""All that is kept of one run. Fields are stored by position: add new ones last, with a default."""

import re
from collections.abc import Callable
from math import inf
from typing import Generic, TypeVar

from msgspec import Struct, field

from runvitals.tables.access import Undeclared
from runvitals.tables.across.signals import Links
from runvitals.tables.checks import CHECKS, Status
from runvitals.tables.checks.cancel import Cancel
from runvitals.tables.checks.effect import Effect
from runvitals.tables.clock import Clock, FixedTime, RunTime
from runvitals.tables.compact import REMEMBERED, WIDTH, fingerprint, plain_stores
from runvitals.tables.policy import Policy
from runvitals.tables.policy.rules import Rules
from runvitals.tables.task import Task
from runvitals.tables.waits import Retries
from runvitals.verdicts import Severity

RESEND_WINDOW_S = 600
RESENT_IDS = 1024
_BLOCK = 32
FULL_BYTES = WIDTH * (REMEMBERED + _BLOCK)
"""The length at which a run's latest ids give up their oldest."""
MAX_RANGES = 256
MAX_SUBJECTS = 256
SETTLED = frozenset({"verified_applied", "verified_not_applied", "accepted", "acknowledged", "resolved"})

Entry = TypeVar("Entry", Effect, Cancel)

_NUMBERED = re.compile(r"(#.*)\.([1-9][0-9]{0,14})", re.DOTALL).fullmatch


class EarlierIds(Struct, array_like=True, gc=False):
    """Event ids before the latest. A resent event keeps its `ts`, so a live one is never looked for here."""

    blocks: tuple[tuple[FixedTime, bytes], ...] = ()
    """Each with the observed time at which it was put here."""
    newest_ts: FixedTime = 0.0
    """No event in the blocks was dated later."""
    ranges: list[tuple[bytes, int, int]] | None = None
    """Of numbered ids: a series, and the first and last of an unbroken stretch of its numbers."""

    def had_numbered(self, event_id: str) -> bool | None:
        """Remembers an id such as `#session.7`, and says whether it came before. None for any other id."""
        if (numbered := _NUMBERED(event_id)) is None:
            return None
        series, number = fingerprint(numbered[1]), int(numbered[2])
        ranges, first = self.ranges or [], number
        own = [one for one in ranges if one[0] == series]
        if any(low <= number <= high for _, low, high in own):
            return True
        if before := next((one for one in own if one[2] == number - 1), None):
            ranges.remove(before)
            first = before[1]
        self.ranges = [*ranges[1 - MAX_RANGES :], (series, first, number)]
        return False

    def has(self, event_id: bytes) -> bool:
        return any(event_id in block for _, block in self.blocks)

    def take_oldest(self, latest: bytes, now: float, observed_at: float) -> bytes:
        """Returns what is left of `latest`."""
        kept = [block for block in self.blocks if block[0] >= observed_at - RESEND_WINDOW_S]
        self.blocks = (*kept, (observed_at, latest[: WIDTH * _BLOCK]))[(REMEMBERED - RESENT_IDS) // _BLOCK :]
        self.newest_ts = max(self.newest_ts, now)
        return latest[WIDTH * _BLOCK :]


class Ledger(Struct, Generic[Entry], array_like=True, gc=False):
    """A run's effects, or its cancellations: one entry per subject, bounded in number."""

    entries: dict[str, Entry] = field(default_factory=dict)
    """Least recently touched first."""
    timers: dict[str, RunTime] = field(default_factory=dict)
    """When each entry must be judged next, so that an event costs nothing for the other entries."""

    def touch(self, subject: str, make: Callable[[], Entry]) -> Entry:
        """The subject's entry, marked to be judged at once."""
        entry = self.entries.pop(subject) if subject in self.entries else make()
        self.entries[subject] = entry
        self.timers[subject] = -1.0
        return entry

    def drop_one(self, keep: list[str]) -> tuple[str, Entry]:
        """Make room: the oldest settled entry goes, or failing that the oldest."""
        settled = (name for name, entry in self.entries.items() if entry.status.verdict in SETTLED)
        subject = next((name for name in settled if name not in keep), next(iter(self.entries)))
        self.timers.pop(subject, None)
        return subject, self.entries.pop(subject)


@plain_stores
class Identity(Struct, array_like=True, gc=False):
    agent: str | None = None
    task_class: str | None = None
    parent_run_id: str | None = None
    trace_id: str | None = None
    labels: dict[str, str] | None = None
    chain_id: str | None = None
    remote: bool | None = None


@plain_stores
class Run(Struct, array_like=True, gc=False):
    run_id: str
    policy: Policy
    opened_at: FixedTime
    """In observed time. It keeps ids apart when a forgotten run id returns."""
    clock: Clock = field(default_factory=Clock)
    identity: Identity = field(default_factory=Identity)
    task: Task = field(default_factory=Task)
    retries: Retries = field(default_factory=Retries)
    effects: Ledger[Effect] = field(default_factory=Ledger)
    cancels: Ledger[Cancel] = field(default_factory=Ledger)
    loop: Status = field(default_factory=Status)
    deadline: Status = field(default_factory=Status)
    stop: Status = field(default_factory=Status)
    checks_by_severity: list[int] = field(default_factory=lambda: [0, 0, 0, 0])
    seq: int = 0
    starts: int = 0
    event_ids: bytes = b""
    heard_at: RunTime = 0.0
    agent_is_known: bool = False
    """False while only outcomes, probes and resolutions have come: nobody is expected to speak."""
    untroubled: bool = False
    due_at: FixedTime = inf
    """No tick has anything to do until after this observed time."""
    spend: Status = field(default_factory=Status)
    links: Links | None = None
    earlier_ids: EarlierIds = field(default_factory=EarlierIds)
    resent: bool = False
    """The latest event was one that it had had, and changed nothing."""
    alarmed_late: bool = False
    """An alarm was raised while its events came late, which pages nobody."""
    undeclared: Undeclared | None = None

    @property
    def chain(self) -> str | None:
        who = self.identity
        return who.chain_id or who.trace_id or who.parent_run_id

    def severity_of(self, check: str, row: str) -> Severity:
        chosen = self.rules.severity.get(check)
        return chosen[row] if chosen and row in chosen else CHECKS[check].rows[row]

    @property
    def rules(self) -> Rules:
        policy = self.policy
        return (
            policy.rules_for(self.identity.task_class, self.identity.agent)
            if policy.varies
            else policy.defaults
        )

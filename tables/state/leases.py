"""Leases: waits that have an owner and an end, and so explain a run's standing still."""

from typing import Literal

from msgspec import Struct, field

from runvitals.events import Lease
from runvitals.tables.state.clock import Clock

MAX_LEASES = 256
REMEMBERED_BATCHES = 8

Flaw = Literal["no_owner", "no_expiry", "lapsed", "owner_changed", "too_many_renewals"]


class HeldLease(Struct, array_like=True, gc=False):
    lease_id: str
    kind: Literal["approval", "dependency"]
    owner: str | None
    first_owner: str | None
    expires_at: float
    can_resume: bool
    flaw: Flaw | None
    """None while the lease is valid."""


class Leases(Struct, array_like=True, gc=False):
    held: dict[str, HeldLease] = field(default_factory=dict)
    """All that were not released, valid or not, oldest first."""
    next_expiry: float | None = None
    """Of the valid leases. None when there is none."""
    renewals: int = 0
    """Renewals and further leases since the last new evidence."""
    leased_since_evidence: bool = False
    counted_batches: tuple[str | int, ...] = ()

    def take(self, event: Lease, now: float, max_renewals: int) -> None:
        previous = self.held.pop(event.lease_id, None)
        self._count(event, is_renewal=previous is not None)
        first_owner = (previous and previous.first_owner) or event.owner
        flaw: Flaw | None = None
        if (previous and previous.flaw == "owner_changed") or (event.owner and event.owner != first_owner):
            flaw = "owner_changed"
        elif not event.owner:
            flaw = "no_owner"
        elif event.expires_at is None:
            flaw = "no_expiry"
        elif event.expires_at <= now:
            flaw = "lapsed"
        elif self.renewals > max_renewals:
            flaw = "too_many_renewals"
        self.held[event.lease_id] = HeldLease(
            event.lease_id,
            event.kind,
            event.owner or first_owner,
            first_owner,
            event.expires_at or 0.0,
            bool(event.resume_ref),
            flaw,
        )
        if len(self.held) > MAX_LEASES:
            least_useful = min(self.held.values(), key=lambda lease: (lease.flaw is None, lease.expires_at))
            del self.held[least_useful.lease_id]
        self.find_next_expiry()

    def release(self, lease_id: str) -> None:
        self.held.pop(lease_id, None)
        self.find_next_expiry()

    def lapse(self, clock: Clock) -> None:
        for lease in self.valid():
            if clock.passed(lease.expires_at):
                lease.flaw = "lapsed"
        self.find_next_expiry()

    def forgive_renewals(self) -> None:
        self.renewals, self.leased_since_evidence, self.counted_batches = 0, False, ()

    def valid(self) -> list[HeldLease]:
        return [lease for lease in self.held.values() if lease.flaw is None]

    def approvals(self) -> list[HeldLease]:
        return [lease for lease in self.held.values() if lease.kind == "approval"]

    def _count(self, event: Lease, is_renewal: bool) -> None:
        if is_renewal:
            self.renewals += 1
        elif event.batch not in self.counted_batches:
            self.renewals += self.leased_since_evidence
            if event.batch is not None:
                self.counted_batches = (*self.counted_batches, event.batch)[-REMEMBERED_BATCHES:]
        self.leased_since_evidence = True

    def find_next_expiry(self) -> None:
        self.next_expiry = min((lease.expires_at for lease in self.valid()), default=None)

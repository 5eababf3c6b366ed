"""What is known of one operation, and the rules by which that changes. There is no I/O here."""

from dataclasses import dataclass
from typing import Literal

from runvitals.client.effects.provider import Probe, Provider
from runvitals.errors import RunvitalsError
from runvitals.times import LATEST_TIME

State = Literal[
    "new",
    "indeterminate",
    "accepted",
    "verified_applied",
    "verified_not_applied",
    "false_success",
    "duplicate_effect",
]
Status = Literal["ok", "rejected", "timeout", "error"]

HAPPENED: tuple[State, ...] = ("accepted", "verified_applied", "duplicate_effect")
IN_DOUBT: tuple[State, ...] = ("indeterminate", "accepted")


class UnsafeRetry(RunvitalsError):
    """Another attempt could make the effect happen twice, so none was made."""


@dataclass
class Receipt:
    """The fields are the columns of the store."""

    operation_id: str
    fingerprint: str
    """Of the request, and unkeyed, so that a new digest key does not make it look like another."""
    key: str
    request_hash: str
    key_digest: str
    """Like `request_hash`, it is kept as the monitor first saw it."""
    attempted_at: float
    """When the latest attempt began or, if it was heard of again, ended."""
    state: State = "new"
    attempts: int = 0
    key_expires_at: float | None = None
    matches: int = 0
    run_id: str | None = None

    def objection(self, provider: Provider, now: float) -> str | None:
        """Why no attempt may be made now."""
        if self.state == "new":
            return None
        if self.state in HAPPENED:
            return "it has already happened"
        if self.state == "false_success":
            return "the provider said ok, but a direct read found nothing"
        if self.key_expires_at is not None:
            # The request needs time to get there.
            return (
                None if now + provider.settle_s < self.key_expires_at else "its idempotency key has expired"
            )
        if provider.repeat_safe or self.state == "verified_not_applied":
            return None
        return "an earlier attempt may have taken effect, and the provider takes no idempotency key"

    def refuse_if_unsafe(self, provider: Provider, now: float, cause: Exception | None = None) -> None:
        if objection := self.objection(provider, now):
            raise UnsafeRetry(f"{self.operation_id} was not tried again: {objection}") from cause

    def begin(self, provider: Provider, now: float, run_id: str | None) -> bool:
        """It is in doubt from before the dispatch. Returns whether an earlier attempt already was."""
        self.refuse_if_unsafe(provider, now)
        was_in_doubt = self.state == "indeterminate"
        if self.state == "new" and provider.key_ttl_s:
            self.key_expires_at = min(now + provider.key_ttl_s, LATEST_TIME)
        self.state, self.attempted_at, self.run_id = "indeterminate", now, run_id
        self.attempts += 1
        return was_in_doubt

    def note_transport(self, status: Status, receipt_matches: bool | None, now: float) -> None:
        """`receipt_matches` is None where the provider gave no receipt."""
        self.attempted_at = max(self.attempted_at, now)
        if self.state in ("verified_applied", "duplicate_effect"):
            return
        if receipt_matches:
            self.state, self.matches = "verified_applied", 1
        elif status == "ok" and receipt_matches is None:
            self.state = "accepted"
        elif self.state != "accepted":
            self.state = "verified_not_applied" if status == "rejected" else "indeterminate"

    def read(self, probe: Probe, as_of: float, provider: Provider) -> bool:
        """Returns whether the probe proves anything."""
        if probe.matches > 0:
            self.state = "verified_applied" if probe.matches == 1 else "duplicate_effect"
            self.matches = probe.matches
            return True
        on_its_way_s = provider.settle_s if self.state == "indeterminate" else 0
        if not probe.authoritative or self.state not in IN_DOUBT or as_of < self.attempted_at + on_its_way_s:
            return False
        self.state = "false_success" if self.state == "accepted" else "verified_not_applied"
        return True

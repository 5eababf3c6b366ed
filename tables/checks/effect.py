"""Did the side effect happen, and just once?"""

from typing import Literal

from msgspec import Struct, field

from runvitals.digests.sealing import key_of
from runvitals.events import EffectIntent, EffectProbe, EffectTransport
from runvitals.tables.access import KnownBy, correction
from runvitals.tables.checks import NOTHING_TO_DO, Finding, Status, figures
from runvitals.tables.clock import Clock, FixedTime, RunTime
from runvitals.tables.policy.rules import Rules
from runvitals.times import format_duration

Hazard = Literal["key_changed", "request_changed", "key_expired", "no_key"]


def differ(one: str | None, other: str | None) -> bool:
    """Whether two digests are known to stand for different things. Under different keys, nobody knows."""
    return one != other and (one is None or other is None or key_of(one) == key_of(other))


class Intent(Struct, array_like=True, frozen=True, gc=False):
    request_hash: str
    key: str | None
    key_expires_at: FixedTime | None
    repeat_safe: bool
    attempt: int | None
    starts: int
    """How many `run_started` came before it: a restarted process counts its attempts from 1 again."""
    at: RunTime


class Probe(Struct, array_like=True, frozen=True, gc=False):
    matches: int
    as_of: FixedTime
    method: str | None


class Inferred(Struct, array_like=True, frozen=True, gc=False):
    """Where an add that nobody declared stands, as checks/inferred.py has found."""

    row: str
    tool: str
    known_by: KnownBy
    times: int


class Effect(Struct, array_like=True, gc=False):
    status: Status = field(default_factory=Status)
    intent: Intent | None = None
    attempts: int = 0
    transport: Literal["ok", "rejected", "timeout", "error"] | None = None
    """Of the latest attempt, like `receipt_hash`."""
    receipt_hash: str | None = None
    has_receipt: bool = False
    """Some attempt got a receipt bound to its request."""
    last_attempted_at: FixedTime = 0.0
    probe: Probe | None = None
    """The latest that counts."""
    hazard: Hazard | None = None
    in_doubt_since: RunTime | None = None
    earlier: Literal["accepted", "in_doubt"] | None = None
    """What is left of the earlier attempts, which the rejection of a later one does not undo."""
    inferred: Inferred | None = None

    def intend(self, event: EffectIntent, at: float, now: float, starts: int) -> None:
        earlier = self.intent
        key = event.idempotency_key or None
        repeat_safe, key_expires_at = event.repeat_safe, event.key_expires_at
        if earlier is not None:
            has_changed = differ(earlier.key, key) or differ(earlier.request_hash, event.request_hash)
            if (
                not has_changed
                and earlier.starts == starts
                and self._has_seen(event.attempt, earlier.attempt)
            ):
                return
            if repeat_safe is None:
                repeat_safe = earlier.repeat_safe
            # The provider's clock began at the key's first use, whatever a retry claims.
            key_expires_at = earlier.key_expires_at or key_expires_at
        intent = Intent(
            event.request_hash, key, key_expires_at, bool(repeat_safe), event.attempt, starts, now
        )
        if earlier is not None:
            hazard = self._hazard(earlier, intent, at)
            if hazard is not None and self.reopen():
                self.hazard = hazard
            self.hazard = self.hazard or hazard
            if self.probe and self.probe.matches == 0:
                self.earlier = None
            elif self.transport != "rejected" and self.earlier != "accepted":
                self.earlier = "accepted" if self.status.row == "accepted" else "in_doubt"
            self.transport = self.receipt_hash = None
        self.intent = intent
        self.attempts += 1
        self._attempted(at)

    def note_transport(self, event: EffectTransport, at: float) -> None:
        intent, receipt = self.intent, event.receipt_hash or None
        if intent and receipt and key_of(receipt) != key_of(intent.request_hash):
            receipt = None
        is_overtaken = intent and event.attempt and event.attempt < (intent.attempt or 0)
        if not (is_overtaken and self.transport == "ok" != event.status):
            self.transport, self.receipt_hash = event.status, receipt
        self._attempted(at)

    def read(self, event: EffectProbe, at: float) -> None:
        as_of = at if event.as_of is None else min(event.as_of, at)
        if self.intent and event.request_hash and differ(event.request_hash, self.intent.request_hash):
            return
        if event.matches == 0 and (not event.authoritative or as_of < self.last_attempted_at):
            return
        if self.probe is None or as_of >= self.probe.as_of:
            if self.probe is not None and event.matches > self.probe.matches > 1:
                self.reopen()
            self.probe = Probe(event.matches, as_of, event.method)

    def reopen(self) -> bool:
        """A resolution covers what had happened by then, so the same verdict is news again."""
        if self.status.verdict == "resolved":
            self.status.row = None
        return self.status.verdict == "resolved"

    def _has_seen(self, attempt: int | None, latest: int | None) -> bool:
        """A number below the latest is known only if none was skipped."""
        if attempt is None or latest is None:
            return False
        return attempt == latest or attempt < latest <= self.attempts

    def _attempted(self, at: float) -> None:
        self.last_attempted_at = max(self.last_attempted_at, at)
        if self.probe and self.probe.matches == 0 and self.probe.as_of <= at:
            self.probe = None
        if self.intent and self.receipt_hash == self.intent.request_hash:
            self.has_receipt = True

    def _hazard(self, earlier: Intent, retry: Intent, at: float) -> Hazard | None:
        if differ(retry.key, earlier.key):
            return "key_changed"
        if differ(retry.request_hash, earlier.request_hash):
            return "request_changed"
        if retry.key is None:
            is_safe = retry.repeat_safe or self.status.row == "verified_not_applied"
            return None if is_safe else "no_key"
        if retry.key_expires_at is not None and at > retry.key_expires_at:
            return "key_expired"
        return None


_HAZARDS = {
    "key_changed": "it was tried again under another idempotency key",
    "request_changed": "it was tried again with a different request",
    "key_expired": "it was tried again after its idempotency key expired",
    "no_key": "it was tried again with no idempotency key, and no proof that the earlier attempt failed",
}


def row(effect: Effect, clock: Clock, rules: Rules) -> str:
    if effect.inferred is not None:
        return effect.inferred.row
    settled = _settled_row(effect)
    if settled is not None:
        effect.in_doubt_since = None
        return settled
    if effect.transport is not None or (
        effect.intent is not None and clock.passed(effect.intent.at + rules.effect_grace_s)
    ):
        # A retry in between does not restart the count: the doubt has lasted all the while.
        if effect.in_doubt_since is None:
            effect.in_doubt_since = clock.now
        overdue = clock.passed(effect.in_doubt_since + rules.reconcile_s)
        return "indeterminate:overdue" if overdue else "indeterminate"
    return "pending"


def _settled_row(effect: Effect) -> str | None:
    matches = effect.probe.matches if effect.probe else None
    if matches is not None and matches > 1:
        return "duplicate_effect"
    if effect.hazard is not None:
        return "unsafe_retry"
    if matches == 1 or effect.has_receipt:
        return "verified_applied"
    if matches == 0 and effect.transport == "ok":
        return "false_success"
    if matches == 0 or (effect.transport == "rejected" and effect.earlier is None):
        return "verified_not_applied"
    if effect.transport == "rejected" and effect.earlier == "accepted":
        return "accepted"
    if effect.transport == "ok" and (effect.receipt_hash is None or effect.intent is None):
        return "accepted"
    return None


def explain(effect: Effect, row: str, now: float) -> Finding:
    if effect.inferred is not None:
        return _explain_inferred(effect.inferred, row)
    probe = effect.probe
    evidence = figures(
        attempts=effect.attempts,
        transport=effect.transport,
        has_key=effect.intent and effect.intent.key is not None,
        matches=probe and probe.matches,
        probed_at=probe and probe.as_of,
        method=probe and probe.method,
        hazard=effect.hazard,
        in_doubt_s=None if effect.in_doubt_since is None else now - effect.in_doubt_since,
    )
    unheard = effect.transport is None and row.startswith("indeterminate")
    return Finding(*_words(effect, row, now), evidence, rests_on_absence=unheard or effect.hazard == "no_key")


def _explain_inferred(add: Inferred, row: str) -> Finding:
    correct, evidence = correction(add.tool, add.known_by, "write")
    look = "Look at the destination, and undo what happened twice."
    match row.partition(":")[0]:
        case "duplicate_effect":
            reason = (
                f"the same call of {add.tool} succeeded {add.times} times, so it may have happened as often"
            )
            return Finding(reason, f"{look} {correct}", evidence | {"times": add.times})
        case "unsafe_retry":
            reason = f"{add.tool} got no answer and was sent again unchecked, so it may have happened twice"
            return Finding(reason, f"{look} {correct}", evidence)
        case "indeterminate":
            stopped = ", and the run stopped without looking" if row == "indeterminate" else ""
            reason = f"{add.tool} got no answer{stopped}, so it may or may not have happened"
            return Finding(reason, f"Look at the destination before it is tried again. {correct}", evidence)
    return Finding(f"{add.tool} has since been answered", NOTHING_TO_DO, evidence)


def _words(effect: Effect, row: str, now: float) -> tuple[str, str]:
    match row:
        case "duplicate_effect" if effect.probe:
            return (
                f"the destination holds {effect.probe.matches} of an effect that was meant to happen once",
                "Undo the extra ones, then record a resolution.",
            )
        case "unsafe_retry" if effect.hazard:
            return _HAZARDS[effect.hazard], "Stop further attempts, and look for a duplicate."
        case "verified_applied":
            proof = (
                "the provider's receipt matches the request"
                if effect.has_receipt
                else "a probe found it once"
            )
            return proof, NOTHING_TO_DO
        case "false_success":
            return (
                "the provider said ok, but a direct read found nothing",
                "Treat it as not delivered, and find out why the provider accepted it.",
            )
        case "verified_not_applied":
            proof = "a direct read found nothing" if effect.probe else "the provider rejected it"
            return f"{proof}, so it did not happen", "It is safe to try again."
        case "accepted":
            return (
                "the provider said ok; no receipt or probe confirms it",
                "Probe the destination if it matters.",
            )
        case "indeterminate":
            return (
                f"{_doubt(effect)}, so it may or may not have happened",
                "Probe the destination. Until then, retry only with the same idempotency key.",
            )
        case "indeterminate:overdue" if effect.in_doubt_since is not None:
            lasted = format_duration(now - effect.in_doubt_since)
            return (
                f"{_doubt(effect)}, and nothing has settled it in {lasted}",
                "A person must look at the destination and decide, then record a resolution.",
            )
    return "an attempt is under way" if effect.intent else "nothing is known of it yet", NOTHING_TO_DO


def _doubt(effect: Effect) -> str:
    match effect.transport:
        case None:
            return "no answer followed the intent"
        case "timeout":
            return "the call timed out"
        case "rejected":
            return "the retry was rejected, but nothing settled an earlier attempt"
        case "error":
            return "the call failed with no definite answer"
    return "the receipt is for another request"

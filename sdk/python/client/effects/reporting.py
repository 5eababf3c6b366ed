"""Tells the monitor what becomes of a receipt."""

from typing import Any

from runvitals.client.channel import Reporter
from runvitals.client.effects.provider import Probe, Provider
from runvitals.client.effects.receipt import IN_DOUBT, Receipt, Status
from runvitals.events import EffectIntent, EffectProbe, EffectTransport, Event


class EffectReporter:
    """Outside a run it has no reporter, and says nothing."""

    def __init__(self, reporter: Reporter | None, receipt: Receipt) -> None:
        self._reporter = reporter
        self._operation_id = receipt.operation_id
        # A run that died in doubt would stay so for ever, were its job restarted under another run id.
        self._earlier = None
        if reporter and receipt.state == "indeterminate" and receipt.run_id not in (None, reporter.run_id):
            self._earlier = Reporter(reporter.channel, str(receipt.run_id))

    def restate(self, receipt: Receipt) -> None:
        """The process that wrote it may have died before telling. Another intent would count as a retry."""
        if receipt.state in ("indeterminate", "accepted", "false_success"):
            self.transport("error" if receipt.state == "indeterminate" else "ok", None)
        self._conclude(self._reporter, receipt)

    def intent(self, receipt: Receipt, provider: Provider) -> None:
        self._emit(
            self._reporter,
            EffectIntent,
            request_hash=receipt.request_hash,
            idempotency_key=None if receipt.key_expires_at is None else receipt.key_digest,
            key_expires_at=receipt.key_expires_at,
            repeat_safe=provider.repeat_safe or None,
            attempt=receipt.attempts,
        )

    def transport(self, status: Status, receipt_hash: str | None) -> None:
        self._emit(self._reporter, EffectTransport, status=status, receipt_hash=receipt_hash)

    def probe(self, probe: Probe, as_of: float, proves: bool) -> None:
        authoritative = proves and bool(probe.authoritative)
        fields = {"matches": probe.matches, "authoritative": authoritative, "method": probe.method}
        self._emit(self._reporter, EffectProbe, as_of=as_of, **fields)

    def tell_earlier_run(self, receipt: Receipt) -> None:
        self._conclude(self._earlier, receipt)

    def _conclude(self, reporter: Reporter | None, receipt: Receipt) -> None:
        if receipt.state != "new" and receipt.state not in IN_DOUBT:
            self._emit(
                reporter, EffectProbe, matches=receipt.matches, authoritative=True, method="receipt store"
            )

    def _emit(self, reporter: Reporter | None, kind: type[Event], **fields: Any) -> None:
        if reporter:
            reporter.emit(kind, operation_id=self._operation_id, **fields)

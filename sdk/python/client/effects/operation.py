"""One operation's single steps, each stored before the monitor hears of it."""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from runvitals.client.clock import Clock
from runvitals.client.current import current_run
from runvitals.client.effects.provider import Probe, Provider
from runvitals.client.effects.receipt import Receipt, State, Status, UnsafeRetry
from runvitals.client.effects.reporting import EffectReporter
from runvitals.client.effects.store import ReceiptStore
from runvitals.client.run import Run
from runvitals.client.values import as_id
from runvitals.digests import Digester, canonical_json
from runvitals.digests.canonical import canonical_json_v1
from runvitals.errors import RunvitalsError


class Operation:
    def __init__(
        self,
        store: ReceiptStore,
        operation_id: str,
        request: object,
        provider: Provider,
        run: Run | None = None,
        *,
        key: str | None = None,
        derive_key: bool = True,
    ) -> None:
        if (name := as_id(operation_id)) is None:
            raise RunvitalsError("an effect needs an operation id")
        if key is not None and (not isinstance(key, str) or not key.strip()):
            raise RunvitalsError("an effect's key must be text, and not blank")
        self.operation_id = name
        self.request = request
        self._store, self._provider = store, provider
        self._run = run or current_run()
        reporter = self._run._reporter if self._run else None
        self._clock = reporter.channel.clock if reporter else Clock()
        self._digester = reporter.digester if reporter else Digester()
        self._confirmed: object = None
        self._fingerprint = _fingerprint(request)
        self._receipt = self._open(key or (_derived_key(name, self._fingerprint) if derive_key else None))
        self._reporter = EffectReporter(reporter, self._receipt)
        self._reporter.restate(self._receipt)

    @property
    def key(self) -> str:
        """The idempotency key, the same for every attempt and after every restart."""
        return self._receipt.key

    @property
    def state(self) -> State:
        return self._receipt.state

    @property
    def may_attempt(self) -> bool:
        return self._receipt.objection(self._provider, self._clock.now()) is None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Store the intent, or raise `UnsafeRetry`. The block sends the request; its ending is recorded."""
        with self._changing() as receipt:
            was_in_doubt = receipt.begin(
                self._provider, self._clock.now(), self._run.id if self._run else None
            )
        self._reporter.intent(receipt, self._provider)
        self._confirmed = None
        try:
            yield
        except BaseException as error:
            self._end(self._status_of(error), receipt.attempts, was_in_doubt)
            raise
        self._end("ok", receipt.attempts, was_in_doubt)

    def confirm(self, request: object) -> None:
        """During an attempt: the provider's reply says that it carried out this request."""
        self._confirmed = request

    def _open(self, chosen_key: str | None) -> Receipt:
        """Once tried, an operation keeps its key, since the provider knows it by that."""
        key, digest = chosen_key or str(uuid.uuid4()), self._digester.digest
        fresh = Receipt(
            self.operation_id,
            self._fingerprint,
            key,
            digest(self.request),
            digest(key),
            self._clock.now(),
        )
        with self._store._changing(fresh) as receipt:
            if receipt.state == "new":
                receipt.fingerprint, receipt.request_hash = fresh.fingerprint, fresh.request_hash
                if chosen_key:
                    receipt.key, receipt.key_digest = fresh.key, fresh.key_digest
        self._refuse_other_request(receipt)
        return receipt

    def _refuse_other_request(self, receipt: Receipt) -> None:
        stored = receipt.fingerprint
        if stored != self._fingerprint and stored != _fingerprint(self.request, canonical_json_v1):
            raise UnsafeRetry(
                f"{self.operation_id} stands for another request; give this one an id of its own"
            )

    @contextmanager
    def _changing(self) -> Iterator[Receipt]:
        with self._store._changing(self._receipt) as receipt:
            self._refuse_other_request(receipt)
            self._receipt = receipt
            yield receipt

    def _status_of(self, error: BaseException) -> Status:
        rejections = self._provider.rejections
        if isinstance(error, rejections if isinstance(rejections, type) else tuple(rejections)):
            return "rejected"
        # Few HTTP libraries derive theirs from TimeoutError.
        return "timeout" if any("Timeout" in kind.__name__ for kind in type(error).__mro__) else "error"

    def _end(self, status: Status, attempt: int, was_in_doubt: bool) -> None:
        confirmed = self._confirmed
        matches = None if confirmed is None else _fingerprint(confirmed) == self._fingerprint
        with self._changing() as receipt:
            if status == "rejected" and (was_in_doubt or receipt.attempts != attempt):
                status = "error"  # The provider refused this attempt, which says nothing of another.
            receipt.note_transport(status, matches, self._clock.now())
        other = None if confirmed is None else self._digester.digest(confirmed)
        self._reporter.transport(status, receipt.request_hash if matches else other)
        self._reporter.tell_earlier_run(receipt)

    def _read(self, probe: Probe, as_of: float) -> None:
        with self._changing() as receipt:
            proves = receipt.read(probe, as_of, self._provider)
        if receipt.state != "new":  # Finding nothing before the first attempt is no news.
            self._reporter.probe(probe, as_of, proves)
        self._reporter.tell_earlier_run(receipt)


def _derived_key(operation_id: str, fingerprint: str) -> str:
    """A UUID, which every provider takes. Hosts on different releases must agree, so it is fixed."""
    digest = hashlib.sha256(f"runvitals-key-1\n{operation_id}\n{fingerprint}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))


def _fingerprint(request: object, write: Callable[[object], str] = canonical_json) -> str:
    return hashlib.sha256(write(request).encode(errors="backslashreplace")).hexdigest()

"""Sees an operation through. Each step is stored before the monitor hears of it."""

import hashlib
import math
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from runvitals.client.channel import Reporter
from runvitals.client.clock import Awaiting, Blocking, Clock, complete
from runvitals.client.containment import log_failure
from runvitals.client.effects.receipts import (
    HAPPENED,
    IN_DOUBT,
    Probe,
    Provider,
    Receipt,
    ReceiptStore,
    State,
    Status,
    UnsafeRetry,
)
from runvitals.client.run import Run, current_run
from runvitals.client.values import as_id
from runvitals.digests import Digester, canonical_json
from runvitals.digests.canonical import canonical_json_v1
from runvitals.errors import RunvitalsError
from runvitals.events import EffectIntent, EffectProbe, EffectTransport, Event

T = TypeVar("T")
Prober = Callable[["Effect"], Probe | Awaitable[Probe]]


class Effect:
    """An operation that must happen once. Made again with the same id, it goes on where it stood.

    `operation_id` names the business action, such as `charge:order-17`. It reports to `run`, by default
    the current one. Raises `UnsafeRetry` if the id was tried with another request.

    Unless `key` gives one, its idempotency key is made of the id and the request, and so is the same on
    every host. With `derive_key=False` it is random.
    """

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
        reporter = self._reporter = self._run._reporter if self._run else None
        self._clock = reporter.channel.clock if reporter else Clock()
        self._digester = reporter.digester if reporter else Digester()
        self._confirmed: object = None
        self._fingerprint = _fingerprint(request)
        self._receipt = self._open(key or (_derived_key(name, self._fingerprint) if derive_key else None))
        # A run that died in doubt would stay so for ever, were its job restarted under another run id.
        self._earlier_run: Reporter | None = None
        if reporter and self.state == "indeterminate" and self._receipt.run_id not in (None, reporter.run_id):
            self._earlier_run = Reporter(reporter.channel, str(self._receipt.run_id))
        # The process that wrote it may have died before telling. Another intent would count as a retry.
        if self.state in ("indeterminate", "accepted", "false_success"):
            self._tell(EffectTransport, status="error" if self.state == "indeterminate" else "ok")
        self._tell_if_settled(reporter)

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
        self._tell(
            EffectIntent,
            request_hash=receipt.request_hash,
            idempotency_key=None if receipt.key_expires_at is None else receipt.key_digest,
            key_expires_at=receipt.key_expires_at,
            repeat_safe=self._provider.repeat_safe or None,
            attempt=receipt.attempts,
        )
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

    def reconcile(self, probe: Prober) -> State:
        """Probe now, and after each of the provider's delays, until that settles it or the deadline nears."""
        return complete(self._reconcile(Blocking(self._clock), probe, lambda: self.state not in IN_DOUBT))

    async def reconcile_async(self, probe: Prober) -> State:
        return await self._reconcile(Awaiting(self._clock), probe, lambda: self.state not in IN_DOUBT)

    def perform(self, send: Callable[["Effect"], T], probe: Prober | None = None) -> T | None:
        """Attempt, reconcile and retry as far as is safe. If it returns, the effect has happened.

        Returns what `send` did, or None where the reply was lost or went to an earlier process.
        Raises `UnsafeRetry`, or the last error of `send`.
        """
        reply: T | None = complete(self._perform(Blocking(self._clock), send, probe))
        return reply

    @overload
    async def perform_async(
        self, send: Callable[["Effect"], Awaitable[T]], probe: Prober | None = None
    ) -> T | None: ...
    @overload
    async def perform_async(self, send: Callable[["Effect"], T], probe: Prober | None = None) -> T | None: ...
    async def perform_async(self, send: Callable[["Effect"], Any], probe: Prober | None = None) -> Any:
        return await self._perform(Awaiting(self._clock), send, probe)

    async def _perform(self, mode: Blocking, send: Callable[["Effect"], Any], probe: Prober | None) -> Any:
        if probe and self.state == "new":  # Another host, with a store of its own, may have done it.
            await self._probe(mode, probe)
        await self._clear_doubt(mode, probe)
        delays = iter(self._provider.delays_s)
        attempts_left = self._provider.max_attempts
        while self.state not in HAPPENED:
            attempts_left -= 1
            sent = False
            try:
                with self.attempt():
                    sent = True
                    reply = await mode.call(send, self)
            except Exception as error:
                if not sent and self.state in HAPPENED:  # Another process got there first.
                    break
                if not sent or self.state == "verified_not_applied":
                    raise
                await self._clear_doubt(mode, probe)
                if self.state in HAPPENED:
                    break
                self._receipt.refuse_if_unsafe(self._provider, self._clock.now(), error)
                if not attempts_left or not await self._waited(mode, next(delays, 0)):
                    raise
            else:
                if probe and self.state in IN_DOUBT:
                    await self._probe(mode, probe)
                if self.state not in HAPPENED:
                    raise UnsafeRetry(
                        f"{self.operation_id} was answered, but is {self.state}; a person must look"
                    )
                return reply
        return None

    async def _clear_doubt(self, mode: Blocking, probe: Prober | None) -> None:
        """Where a retry is safe anyway, one probe is enough."""
        if probe and self.state == "indeterminate":
            await self._reconcile(mode, probe, lambda: self.state != "indeterminate" or self.may_attempt)

    async def _reconcile(self, mode: Blocking, probe: Prober, enough: Callable[[], bool]) -> State:
        await self._probe(mode, probe)
        for delay_s in self._provider.delays_s:
            if enough() or not await self._waited(mode, delay_s):
                break
            await self._probe(mode, probe)
        return self.state

    async def _probe(self, mode: Blocking, probe: Prober) -> None:
        as_of = self._clock.now()
        try:
            found = await mode.call(probe, self)
        except Exception as error:  # A probe that could not look has found nothing out.
            log_failure("a probe", error)
            return
        if not isinstance(found, Probe) or not isinstance(found.matches, int) or found.matches < 0:
            raise RunvitalsError("a probe must return runvitals.Probe(matches), with a count from 0")
        self._read(found, as_of)

    async def _waited(self, mode: Blocking, seconds: float) -> bool:
        if seconds >= (self._run.remaining_s if self._run else math.inf):
            return False
        await mode.sleep(seconds)
        return True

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
        receipt_hash = receipt.request_hash if matches else other
        self._tell(EffectTransport, status=status, receipt_hash=receipt_hash, attempt=attempt)
        self._tell_if_settled(self._earlier_run)

    def _read(self, probe: Probe, as_of: float) -> None:
        with self._changing() as receipt:
            proves = receipt.read(probe, as_of, self._provider)
        if receipt.state != "new":  # Finding nothing before the first attempt is no news.
            proof = proves and bool(probe.authoritative)
            self._tell(
                EffectProbe, matches=probe.matches, authoritative=proof, method=probe.method, as_of=as_of
            )
        self._tell_if_settled(self._earlier_run)

    def _tell(self, kind: type[Event], **fields: Any) -> None:
        if self._reporter:
            self._reporter.emit(kind, operation_id=self.operation_id, **fields)

    def _tell_if_settled(self, run: Reporter | None) -> None:
        if run and self.state != "new" and self.state not in IN_DOUBT:
            found = {"matches": self._receipt.matches, "authoritative": True, "method": "receipt store"}
            run.emit(EffectProbe, operation_id=self.operation_id, **found)


def _derived_key(operation_id: str, fingerprint: str) -> str:
    """A UUID, which every provider takes. Hosts on different releases must agree, so it is fixed."""
    digest = hashlib.sha256(f"runvitals-key-1\n{operation_id}\n{fingerprint}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))


def _fingerprint(request: object, write: Callable[[object], str] = canonical_json) -> str:
    return hashlib.sha256(write(request).encode(errors="backslashreplace")).hexdigest()

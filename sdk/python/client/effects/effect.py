"""The loops that see an operation through: reconciliation, and retries."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from runvitals.client.containment import log_failure
from runvitals.client.effects.operation import Operation
from runvitals.client.effects.provider import Probe
from runvitals.client.effects.receipt import HAPPENED, IN_DOUBT, State, UnsafeRetry
from runvitals.client.modes import Awaiting, Blocking, complete
from runvitals.errors import RunvitalsError

T = TypeVar("T")
Prober = Callable[["Effect"], Probe | Awaitable[Probe]]


class Effect(Operation):
    """An operation that must happen once. Made again with the same id, it goes on where it stood.

    `operation_id` names the business action, such as `charge:order-17`. It reports to `run`, by default
    the current one. Raises `UnsafeRetry` if the id was tried with another request.

    Unless `key` gives one, its idempotency key is made of the id and the request, and so is the same on
    every host. With `derive_key=False` it is random.
    """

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

"""Drives the asynchronous Kafka clients from a plain thread."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from math import inf
from typing import Any, TypeVar, TypeVarTuple

from runvitals.client.containment import log
from runvitals.client.delivery.transport import Line
from runvitals.digests.digester import KEY_VARIABLE
from runvitals.digests.sealing import SECRET_VARIABLE, Sealer, new_secret
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import TopicForbidden
from runvitals.kafka.producer import OUTAGE_S, EventProducer, SinceStamp, open_event_producer
from runvitals.kafka.secret import fleet_secret
from runvitals.wire import InvalidEvent, decode_event, encode_event

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class _LoopWithoutThreads(asyncio.SelectorEventLoop):
    """asyncio resolves host names in a thread pool, which takes no work during the flush at exit."""

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], T], *args: *Ts) -> asyncio.Future[T]:
        done = self.create_future()
        try:
            done.set_result(func(*args))
        except Exception as error:
            done.set_exception(error)
        return done


class PrivateLoop:
    """An event loop that turns only while a call waits for it."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=_LoopWithoutThreads)
        self._entered = AsyncExitStack()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def enter(self, context: AbstractAsyncContextManager[T]) -> T:
        return self.run(self._entered.enter_async_context(context))

    def close(self) -> None:
        with self._runner, suppress(Exception):  # A connection that fails to close is as good as closed.
            self.run(self._entered.aclose())


class KafkaTransport:
    """Does what `serve` would have done on the way: it seals the digests, and marks outages."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._loop: PrivateLoop | None = None
        self._producer: EventProducer | None = None
        self._sealer: Sealer | None = None
        self._stamp = SinceStamp(trusts_own_clock=False)

    def send(self, batch: list[Line]) -> int:
        stamp = self._stamp
        began_at = stamp.outage_began_at = min(stamp.outage_began_at, time.monotonic())
        self._loop = loop = self._loop or PrivateLoop()
        self._producer = self._producer or loop.enter(open_event_producer(self._settings))
        self._producer.stamp = stamp
        self._sealer = sealer = self._sealer or Sealer(loop.run(self._secret()))
        records = []
        for run_id, data in batch:
            with suppress(InvalidEvent):
                records.append((run_id, encode_event(sealer.seal(decode_event(data)))))
        loop.run(self._producer.send(records))
        stamp.outage_began_at = inf
        if time.monotonic() - began_at > OUTAGE_S:  # the backlog's next batches may be first elsewhere
            stamp.tell_once(began_at, is_over=True)
        return len(batch) - len(records)

    async def _secret(self) -> str:
        given = os.environ.get(SECRET_VARIABLE)
        try:
            return await fleet_secret(self._settings, given)
        except TopicForbidden as error:
            if own := given or os.environ.get(KEY_VARIABLE):
                return own
            log.warning(
                "runvitals: %s. This process seals its digests with a secret of its own, so they cannot be "
                "compared with those of others: let it read that topic, or set %s",
                *(error, SECRET_VARIABLE),
            )
            return new_secret()

    def close(self) -> None:
        loop, self._loop, self._producer = self._loop, None, None
        if loop:
            loop.close()

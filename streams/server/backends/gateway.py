"""Writes events to the events topic, and tells every partition when it could not."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf

from runvitals.kafka.connection import KafkaUnavailable
from runvitals.kafka.producer import OUTAGE_S, EventProducer, SinceStamp
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.server.backends.backend import Unavailable

SEND_TIMEOUT_S = 8  # under the 10 s after which clients and OTLP exporters give up
TELL_EVERY_S = 1
MAX_TELLINGS = 600
"""Of one outage, or a partition that never comes back would hold the timers of the others for ever."""


async def send(producer: EventProducer, records: Iterable[tuple[str, bytes]]) -> None:
    try:
        await producer.send(records, SEND_TIMEOUT_S)
    except KafkaUnavailable as error:
        raise Unavailable(str(error)) from None


class Gateway:
    """A request is refused whole, so one stuck partition keeps events from the others too."""

    def __init__(self, producer: EventProducer) -> None:
        self._producer = producer
        self._stamp = producer.stamp = SinceStamp()
        self._has_refused = False

    @property
    def is_cut_off(self) -> bool:
        return self._producer.is_cut_off

    async def send(self, records: Iterable[tuple[str, bytes]]) -> None:
        began_at = time.monotonic()
        try:
            await send(self._producer, records)
        except Unavailable:
            self._has_refused = True
            self._stamp.outage_began_at = min(self._stamp.outage_began_at, began_at)
            raise

    async def tell_of_outages(self, is_away: Callable[[], bool]) -> None:
        """`is_away` is for an outage in which no request comes, as behind a load balancer."""
        producer, stamp, tellings = self._producer, self._stamp, 0
        while True:
            await asyncio.sleep(TELL_EVERY_S)
            has_refused, self._has_refused = self._has_refused, False
            if not (has_refused or is_away() or producer.stuck(OUTAGE_S)):
                stamp.outage_began_at, tellings = inf, 0
                continue
            began_at = min(stamp.outage_began_at, time.monotonic() - OUTAGE_S)
            stamp.outage_began_at = began_at if tellings < MAX_TELLINGS else inf
            if tellings < MAX_TELLINGS and (free := set(range(producer.partitions)) - producer.stuck(0)):
                with suppress(KafkaUnavailable):  # a tick that is queued lands when it can
                    await producer.send_placed(dict.fromkeys(free, ((None, TICK_VALUE),)), OUTAGE_S)
                    tellings += 1

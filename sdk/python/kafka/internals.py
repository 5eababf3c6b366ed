"""Every use of aiokafka's private names, for aiokafka 0.14.0.

Each is checked at import, as setting or overriding one that was renamed would do nothing, in silence.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from math import inf
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.cluster import ClusterMetadata
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.producer.message_accumulator import MessageAccumulator
from aiokafka.protocol.metadata import MetadataRequest

from runvitals.kafka.connection import CONNECT_TIMEOUT_S, first_success

SLOW_ANSWER_S = 1.0
"""While a request waits, the leaders are looked up this often."""
_ASK_THE_NEXT_S = 0.5
_ASK_AGAIN_S = 0.1
"""While a partition has no leader aiokafka asks without a pause, at the cost of a core."""


PRIVATE_NAMES = {
    AIOKafkaClient: "_conns _get_conn _get_conn_lock _loop _metadata_update",
    AIOKafkaProducer: "_message_accumulator _sender",
    AIOKafkaConsumer: "_client _coordinator _fetch_max_wait_ms _fetcher _subscription",
    AIOKafkaAdminClient: "_client",
    MessageAccumulator: "_batch_ttl",
    Fetcher: "_fetch_max_wait_ms _fetch_min_bytes",
    PartitionRecords: "_consumer_record _records_iterator",
}


def _check_private_names() -> None:
    for owner, names in PRIVATE_NAMES.items():
        known = {*vars(owner), *vars(owner)["__init__"].__code__.co_names}
        if missing := set(names.split()) - known:
            raise ImportError(f"runvitals needs aiokafka 0.14.0: this {owner.__name__} lacks {min(missing)}")


_check_private_names()


def retry_for_ever(producer: AIOKafkaProducer) -> None:
    """A batch that gave up on a leader would fail all the rest."""
    producer._message_accumulator._batch_ttl = inf


async def stop_sending(producer: AIOKafkaProducer) -> None:
    await producer._sender.close()


def build_records_with(build: Callable[..., object]) -> None:
    """For every consumer in the process. `build` takes the batch, the partition and the raw record."""
    PartitionRecords._consumer_record = build
    PartitionRecords.__iter__ = lambda batch: batch._records_iterator  # spares a call for each record


def coordinator_of(consumer: AIOKafkaConsumer) -> Any:
    return consumer._coordinator


def assignment_of(consumer: AIOKafkaConsumer) -> Any:
    subscription = consumer._subscription.subscription
    return subscription and subscription.assignment


def hold_fetches(consumer: AIOKafkaConsumer, min_bytes: int = 1, wait_ms: int | None = None) -> None:
    """For how much, and how long, the broker waits before it answers. By default, as it was configured."""
    consumer._fetcher._fetch_min_bytes = min_bytes
    consumer._fetcher._fetch_max_wait_ms = consumer._fetch_max_wait_ms if wait_ms is None else wait_ms


def leave_hung_brokers(owner: AIOKafkaProducer | AIOKafkaConsumer | AIOKafkaAdminClient) -> None:
    """Call it before the client starts, and it leaves a hung broker as soon as the cluster has.

    A broker that hangs closes no connection. Left alone, aiokafka waits out a whole request timeout on it,
    and may then ask that same broker who the new leaders are.
    """
    client = owner.client if isinstance(owner, AIOKafkaProducer) else owner._client
    client.__class__ = _Client
    client.connecting = defaultdict(asyncio.Lock)


class _Client(AIOKafkaClient):  # type: ignore[misc]
    connecting: dict[tuple[int, int], asyncio.Lock]
    _last_asked: tuple[float, Collection[str]] = 0, ()
    _get_conn_lock = nullcontext()  # one lock for all would let a hung broker keep us from the others

    async def send(self, node_id: int, request: Any, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        timer: asyncio.TimerHandle

        def look_up_leaders() -> None:
            nonlocal timer
            self.force_metadata_update()
            timer = self._loop.call_later(SLOW_ANSWER_S, look_up_leaders)

        timer = self._loop.call_later(SLOW_ANSWER_S, look_up_leaders)
        try:
            return await super().send(node_id, request, group=group)
        finally:
            timer.cancel()

    async def _get_conn(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT, **options: Any) -> Any:
        if (connection := self._conns.get((node_id, group))) and connection.connected():
            return connection
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S), self.connecting[node_id, group]:
                return await super()._get_conn(node_id, group=group, **options)
        except TimeoutError:
            self.force_metadata_update()
            return None

    async def _metadata_update(self, cluster: ClusterMetadata, topics: Collection[str]) -> bool:
        if topics == self._last_asked[1]:
            await asyncio.sleep(self._last_asked[0] + _ASK_AGAIN_S - self._loop.time())
        self._last_asked = self._loop.time(), set(topics)
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        if len(nodes) < 2:
            return bool(await super()._metadata_update(cluster, topics))
        random.shuffle(nodes)
        metadata = await self._first_answer(nodes, MetadataRequest(list(topics) or None))
        if metadata is None or not metadata.brokers:
            return False
        cluster.update_metadata(metadata)
        # The cluster stops listing a broker when it moves its partitions. What waits on it is sent again.
        for (node_id, _), connection in list(self._conns.items()):
            if node_id in nodes and cluster.broker_metadata(node_id) is None:
                connection.close()
        return True

    async def _first_answer(self, nodes: list[int], request: MetadataRequest) -> Any:
        async def ask(node_id: int, after_s: float) -> Any:
            await asyncio.sleep(after_s)
            if connection := await self._get_conn(node_id):
                return await connection.send(request)
            raise KafkaConnectionError(node_id)

        asking = (ask(node, turn * _ASK_THE_NEXT_S) for turn, node in enumerate(nodes))
        with suppress(KafkaError, TimeoutError):
            return await first_success(asking, KafkaError, TimeoutError)

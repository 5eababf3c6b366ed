"""A lighter record than aiokafka's own, which takes longer to build than its event takes to decode."""

from typing import Any

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from msgspec import Struct


class Fetched(Struct, gc=False):
    """The fields of a `ConsumerRecord` that a worker reads."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


def _fetched(self: PartitionRecords, source: TopicPartition, record: Any) -> Fetched:
    return Fetched(
        source.topic,
        source.partition,
        record.offset,
        record.timestamp,
        record.key,
        record.value,
        record.headers,
    )


def fetch_light_records() -> None:
    """For every consumer of aiokafka 0.14.0 in the process, so only a worker's own process may call it."""
    PartitionRecords._consumer_record = _fetched

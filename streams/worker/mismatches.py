"""Ways in which a topic can stop fitting the saved state. Going on would give wrong verdicts."""

import asyncio
from collections.abc import Mapping
from itertools import islice

from aiokafka import AIOKafkaClient, TopicPartition
from xxhash import xxh3_64_intdigest

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import partition_of
from runvitals.streams.worker.group_partition import GroupPartition
from runvitals.streams.worker.partition import Partition

RUNS_SAMPLED = 50
"""Hashing them all would add a second to a large recovery."""
COUNT_EVERY_S = 2.0


class TopicRewound(RunvitalsError):
    def __init__(self, source: TopicPartition, offset: int) -> None:
        super().__init__(
            f"{source.topic}[{source.partition}] ends before offset {offset}, which workers have read. "
            "It was truncated or made anew, and the saved state no longer fits it: use a new --prefix"
        )


class TopicWidened(RunvitalsError):
    def __init__(self, kafka: KafkaSettings, topic: str) -> None:
        of_groups = topic in (kafka.signals_topic, kafka.groups_topic)
        cure = f"delete {kafka.signals_topic} and {kafka.groups_topic}" if of_groups else "use a new --prefix"
        super().__init__(
            f"partitions were added to {topic}, so records no longer arrive where their state is: {cure} "
            '(see "More partitions" in docs/running.md)'
        )


def check_placement(kafka: KafkaSettings, partition: Partition, partitions: Mapping[str, int]) -> None:
    """For partitions that were added while no worker ran."""
    topic, of_groups = partition.source.topic, isinstance(partition, GroupPartition)
    count = partitions[topic]
    for key in islice(partition.offsets, RUNS_SAMPLED):
        home = xxh3_64_intdigest(key.encode()) % count if of_groups else partition_of(key, count)
        if home != partition.number:
            raise TopicWidened(kafka, topic)


async def watch_partitions(kafka: KafkaSettings, client: AIOKafkaClient, known: Mapping[str, int]) -> None:
    """Raises once a topic that decides where state lives has more partitions than it had."""
    placing = {kafka.events_topic, kafka.changelog_topic, kafka.signals_topic, kafka.groups_topic}
    client.set_topics(list(known))
    while True:
        await asyncio.sleep(COUNT_EVERY_S)
        await client.force_metadata_update()
        for topic in sorted(placing & known.keys()):
            if len(client.cluster.partitions_for_topic(topic) or ()) > known[topic]:
                raise TopicWidened(kafka, topic)

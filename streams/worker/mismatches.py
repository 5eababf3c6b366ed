"""Ways in which the events topic can stop fitting the saved state. Going on would give wrong verdicts."""

from itertools import islice

from aiokafka import TopicPartition

from runvitals.errors import RunvitalsError
from runvitals.kafka.clients import partition_of
from runvitals.streams.worker.partition import Partition

RUNS_SAMPLED = 50
"""Hashing them all would add a second to a large recovery."""


class TopicRewound(RunvitalsError):
    def __init__(self, source: TopicPartition, offset: int) -> None:
        super().__init__(
            f"{source.topic}[{source.partition}] ends before offset {offset}, which workers have read. "
            "It was truncated or made anew, and the saved state no longer fits it: use a new --prefix"
        )


def check_placement(partition: Partition, partitions: int) -> None:
    sample = islice(partition.offsets, RUNS_SAMPLED)
    if any(partition_of(run_id, partitions) != partition.number for run_id in sample):
        raise RunvitalsError(
            f"partitions were added to {partition.source.topic}, so runs' events no longer arrive where "
            "their state is: use a new --prefix"
        )

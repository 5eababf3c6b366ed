"""What ends a worker, and ending it at once: anything more that it wrote could be wrong."""

import asyncio
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn

from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.errors import KafkaError

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings

log = logging.getLogger(__name__)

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


def end(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)  # `sys.exit` would let other tasks run, and wait for the consumer's thread


def fail(error: BaseException) -> NoReturn:
    if isinstance(error, RunvitalsError | KafkaError):
        log.critical("stopping: %s", error)
    else:
        log.critical("stopping after an unexpected error", exc_info=error)
    end(1)


@contextmanager
def failure_is_fatal() -> Iterator[None]:
    """For code that Faust or aiokafka calls. Both would log the error and carry on."""
    try:
        yield
    except Exception as error:
        fail(error)

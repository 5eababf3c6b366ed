"""Orders go to every partition of the events topic. The policies topic keeps, for ever, what came of them."""

import asyncio
from contextlib import suppress

from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import open_producer
from runvitals.kafka.connection import answered, partition_count
from runvitals.kafka.reader import open_reader
from runvitals.streams.records.events_topic import TICK_VALUE
from runvitals.streams.records.policies import POLICY_HEADER, LoggedPolicy, decode_policy, encode_policy


async def send_order(kafka: KafkaSettings, order: LoggedPolicy) -> None:
    """If it raises, some partitions may have the order. Sending it again does no harm."""
    await partition_count(kafka, kafka.policies_topic)  # without it, workers could not keep the policy
    partitions, headers = (
        await partition_count(kafka, kafka.events_topic),
        [(POLICY_HEADER, encode_policy(order))],
    )
    async with open_producer(kafka) as producer, answered(kafka):
        sent = [
            await producer.send(kafka.events_topic, TICK_VALUE, partition=number, headers=headers)
            for number in range(partitions)
        ]
        await asyncio.gather(*sent)


async def read_policies(kafka: KafkaSettings, topic: str) -> list[LoggedPolicy]:
    history = []
    async with open_reader(kafka, topic) as reader:
        while not reader.caught_up:
            records = await reader.poll()
            if not records:
                await reader.lag()  # fails if the broker has gone
            for record in records:
                with suppress(ValueError):
                    history.append(decode_policy(record.value or b""))
    return history

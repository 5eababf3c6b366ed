"""Orders go to every partition of the events topic. The policies topic keeps, for ever, what came of them."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import open_producer
from runvitals.kafka.connection import TopicForbidden, answered, partition_counts
from runvitals.kafka.follower import read_all
from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.log.policies import POLICY_HEADER, LoggedPolicy, decode_policy, encode_policy
from runvitals.tables.policy import Policy

MAX_ORDER_BYTES = 120_000
"""It has to fit the narrowest topic that workers accept."""


class PolicyTooLarge(RunvitalsError):
    pass


async def send_order(kafka: KafkaSettings, order: LoggedPolicy) -> None:
    """If it raises, some partitions may have the order. Sending it again does no harm."""
    if len(header := encode_policy(order)) > MAX_ORDER_BYTES:
        raise PolicyTooLarge(
            f"the policy takes {len(header):,} bytes in the log, and the limit is {MAX_ORDER_BYTES:,}"
        )
    events = kafka.events_topic
    partitions = (await partition_counts(kafka, [events, kafka.policies_topic]))[events]
    async with open_producer(kafka, max_batch_size=MAX_ORDER_BYTES) as producer:
        async with answered(kafka):
            sent = [
                await producer.send(events, TICK_VALUE, partition=number, headers=[(POLICY_HEADER, header)])
                for number in range(partitions)
            ]
            at = max(receipt.timestamp for receipt in await asyncio.gather(*sent)) / 1000
        if order.started_with is None:
            # It is sure to be followed, so `policy_in_force` may say so before any worker has come to it.
            noted = encode_policy(replace(order, partition=None, observed_at=at))
            with suppress(TopicForbidden):
                async with answered(kafka):
                    await producer.send_and_wait(kafka.policies_topic, noted, partition=0)


async def read_policies(kafka: KafkaSettings, topic: str | None = None) -> list[LoggedPolicy]:
    return await read_all(kafka, topic or kafka.policies_topic, lambda it: decode_policy(it.value or b""))


async def policy_in_force(kafka: KafkaSettings) -> Policy | None:
    """For new runs. None if the log has never named one."""
    history = await read_policies(kafka)
    return max(history, key=lambda logged: logged.observed_at or 0).policy if history else None

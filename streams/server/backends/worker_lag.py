"""How the workers are doing, as their consumer group shows it. A dead worker cannot report on itself."""

import time

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import answered
from runvitals.kafka.follower import Follower
from runvitals.streams.log.events_topic import observed_at
from runvitals.streams.server.backends.backend import Problem, Workers
from runvitals.times import format_duration

# Workers commit every few seconds, so some lag is always there.
LAG_LIMIT_S = 30
_PATIENCE_S = 10


async def measure_workers(
    kafka: KafkaSettings, admin: AIOKafkaAdminClient, events: Follower[ConsumerRecord]
) -> tuple[Workers, bool]:
    """And whether there are workers, all of which go without incidents."""
    async with answered(kafka, _PATIENCE_S):
        (description,) = await admin.describe_consumer_groups([kafka.group])
        (group,) = description.to_object()["groups"]
        committed = await admin.list_consumer_group_offsets(kafka.group)
        await events.begin(0, {at: commit.offset for at, commit in committed.items()})
        unread, oldest = await _unread(events)
    lag_s = 0.0 if oldest is None else max(0.0, round(time.time() - oldest, 1))
    subscriptions = [member["member_metadata"] for member in group["members"]]  # empty in a rebalance
    skip_groups = any(subscriptions) and all(
        kafka.signals_topic.encode() not in each for each in subscriptions
    )
    return Workers(len(group["members"]), unread, lag_s), skip_groups


async def _unread(events: Follower[ConsumerRecord]) -> tuple[int, float | None]:
    """A transaction's marker takes an offset that no worker commits, so look for real records."""
    firsts: dict[TopicPartition, tuple[int, float]] = {}
    while behind := [
        at for at, end in events.ends.items() if events.positions[at] < end and at not in firsts
    ]:
        for record in await events.poll(0.2, only=behind):
            at = TopicPartition(record.topic, record.partition)
            firsts.setdefault(at, (events.ends[at] - record.offset, observed_at(record)))
    return sum(count for count, _ in firsts.values()), min((at for _, at in firsts.values()), default=None)


def worker_problems(workers: Workers) -> list[Problem]:
    waiting = f"the oldest event has waited {format_duration(workers.lag_s)} ({workers.lag_events:,} in all)"
    if not workers.count:
        backlog = f"; {waiting}" if workers.lag_events else ""
        return [Problem("no_workers", f"no worker is running, so no run is being judged{backlog}")]
    if workers.lag_s > LAG_LIMIT_S:
        return [Problem("workers_behind", f"the workers are behind: {waiting}")]
    return []

"""Creates the topics that are missing, and refuses ones on which verdicts would go wrong."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import client_options
from runvitals.kafka.connection import MissingTopic, answered, partition_count
from runvitals.kafka.failover import leave_hung_brokers

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 24  # it can never change, and splits evenly over 1, 2, 3, 4, 6, 8 or 12 workers
DEFAULT_REPLICAS = 3
MINUTE_MS = 60_000
DAY_MS = 86_400_000
_RETRY_S = 0.05
_SIZE_HINTS = ("offsets.topic.replication.factor", "default.replication.factor")


class TopicMismatch(RunvitalsError):
    """A topic exists, with settings that runvitals cannot work on."""


class Topic(NamedTuple):
    """`required` settings must hold, numbers as a minimum. An operator may change the `initial` ones."""

    name: str
    partitions: int
    required: Mapping[str, str | int]
    initial: Mapping[str, str | int]


def _events(settings: KafkaSettings) -> Topic:
    # Twice as long as a run is kept, so that replay can see the start of any live run.
    return Topic(
        settings.events_topic,
        settings.partitions or DEFAULT_PARTITIONS,
        required={"message.timestamp.type": "LogAppendTime", "cleanup.policy": "delete"},
        initial={"retention.ms": 14 * DAY_MS},
    )


def _changelog(name: str, partitions: int) -> Topic:
    # The lag lets a run's owner see, and mend, a stale write before compaction keeps only that one.
    # Busy runs are saved every few seconds, and only closed segments are compacted, so they close soon.
    return Topic(
        name,
        partitions,
        required={"cleanup.policy": "compact", "min.compaction.lag.ms": MINUTE_MS},
        initial={
            "min.compaction.lag.ms": 10 * MINUTE_MS,
            "segment.ms": 10 * MINUTE_MS,
            "min.cleanable.dirty.ratio": "0.2",
            "delete.retention.ms": DAY_MS,
            "max.message.bytes": 8 * 2**20,  # a run at every limit of the fold takes about 3 MB
        },
    )


def _outputs(settings: KafkaSettings, partitions: int) -> list[Topic]:
    keep_all = {"cleanup.policy": "delete"}
    keep_latest = {"cleanup.policy": "compact,delete"}
    return [
        Topic(settings.alerts_topic, min(partitions, 6), keep_all, {"retention.ms": 30 * DAY_MS}),
        Topic(
            settings.rejects_topic, 1, {}, keep_all | {"retention.ms": 7 * DAY_MS, "retention.bytes": 2**30}
        ),
        Topic(settings.mutes_topic, 1, {}, keep_latest | {"retention.ms": 90 * DAY_MS}),
    ]


async def ensure_events_topic(settings: KafkaSettings) -> int:
    """Returns its number of partitions. This is all that a publisher needs, or needs rights to."""
    async with open_admin(settings) as admin:
        (partitions,) = await _ensure(admin, settings, [_events(settings)])
    if settings.partitions not in (None, partitions):
        raise TopicMismatch(
            f"{settings.events_topic} has {partitions} partitions, not {settings.partitions}. The number "
            "decides where each run lives and can never change: leave out --partitions, or use a new --prefix"
        )
    return partitions


async def ensure_topics(settings: KafkaSettings) -> int:
    """Returns the number of partitions of the events topic. Many processes may call it at once."""
    partitions = await ensure_events_topic(settings)
    topics = [_changelog(settings.changelog_topic, partitions), *_outputs(settings, partitions)]
    async with open_admin(settings) as admin:
        changelog_partitions, *_ = await _ensure(admin, settings, topics)
    if changelog_partitions != partitions:
        raise TopicMismatch(
            f"{settings.changelog_topic} has {changelog_partitions} partitions and {settings.events_topic} "
            f"has {partitions}. They must be equal, or runs lose their state: use a new --prefix"
        )
    return partitions


async def ensure_incident_topics(settings: KafkaSettings) -> list[str]:
    """The second stage's, which only a worker needs. Returns their names."""
    partitions, keep_all = (
        min(await partition_count(settings, settings.events_topic), 6),
        {"cleanup.policy": "delete"},
    )
    topics = [
        Topic(settings.signals_topic, partitions, keep_all, {"retention.ms": 7 * DAY_MS}),
        _changelog(settings.groups_topic, partitions),
        Topic(settings.incidents_topic, 1, keep_all, {"retention.ms": 30 * DAY_MS}),
    ]
    async with open_admin(settings) as admin:
        signals, groups, _ = await _ensure(admin, settings, topics)
    if signals != groups:
        raise TopicMismatch(
            f"{settings.signals_topic} has {signals} partitions and {settings.groups_topic} has {groups}, "
            "and they must be equal"
        )
    return [topic.name for topic in topics]


async def ensure_policies_topic(settings: KafkaSettings) -> list[str]:
    for_ever: dict[str, str | int] = {"cleanup.policy": "delete", "retention.ms": "-1"}
    async with open_admin(settings) as admin:
        await _ensure(admin, settings, [Topic(settings.policies_topic, 1, for_ever, {})])
    return [settings.policies_topic]


async def record_limit(settings: KafkaSettings, topic: str) -> int:
    """The most bytes that an existing topic takes in one batch of records."""
    return (await record_limits(settings, [topic]))[topic]


async def record_limits(settings: KafkaSettings, topics: Sequence[str]) -> dict[str, int]:
    async with open_admin(settings) as admin, answered(settings):
        return {topic: int((await _configs(admin, topic))["max.message.bytes"]) for topic in topics}


@asynccontextmanager
async def open_admin(settings: KafkaSettings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**await client_options(settings))
    leave_hung_brokers(admin._client)
    try:
        async with answered(settings):
            await admin.start()
        yield admin
    finally:
        await admin.close()


async def _ensure(admin: AIOKafkaAdminClient, settings: KafkaSettings, topics: Sequence[Topic]) -> list[int]:
    counts = {topic.name: await _partitions_if_any(settings, topic) for topic in topics}
    missing = [topic for topic in topics if not counts[topic.name]]
    async with answered(settings):
        if missing:
            await _create(admin, missing, settings.replication or await _replicas(admin, settings, missing))
        for topic in topics:
            # A new topic takes a moment to be known to every broker.
            while not counts[topic.name]:
                await asyncio.sleep(_RETRY_S)
                counts[topic.name] = await _partitions_if_any(settings, topic)
            _check(topic, await _configs(admin, topic.name), settings)
    return list(counts.values())


async def _partitions_if_any(settings: KafkaSettings, topic: Topic) -> int:
    try:
        return await partition_count(settings, topic.name)
    except MissingTopic:
        return 0


async def _replicas(admin: AIOKafkaAdminClient, settings: KafkaSettings, topics: Sequence[Topic]) -> int:
    """Kafka lists only the brokers that are up, so the others are inferred."""
    up = (await admin.describe_cluster())["brokers"]
    if len(up) >= DEFAULT_REPLICAS:
        return DEFAULT_REPLICAS
    broker = ConfigResource(ConfigResourceType.BROKER, str(up[0]["node_id"]), dict.fromkeys(_SIZE_HINTS))
    (response,) = await admin.describe_configs([broker])
    # There are no entries for a user who may not read them.
    hints = [int(value) for *_, entries in response.resources for _, value, *_ in entries]
    if (expected := max([len(settings.addresses), *hints])) > len(up):
        log.warning(
            "only %d of what seem to be %d brokers are up, so that is all the replicas that %s will have, "
            "and a lost disk can lose verdicts. Add replicas with kafka-reassign-partitions.sh, or start "
            "again with a new --prefix and --replication %d",
            *(len(up), expected, ", ".join(topic.name for topic in topics), min(expected, DEFAULT_REPLICAS)),
        )
    return len(up)


async def _create(admin: AIOKafkaAdminClient, topics: Sequence[Topic], replicas: int) -> None:
    durability = {"min.insync.replicas": 2 if replicas > 2 else 1}
    requests = []
    for topic in topics:
        configs = {
            name: str(value) for name, value in {**durability, **topic.required, **topic.initial}.items()
        }
        requests.append(NewTopic(topic.name, topic.partitions, replicas, topic_configs=configs))
    for name, code, message in (await admin.create_topics(requests)).topic_errors:
        if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise RunvitalsError(
                f"cannot create the topic {name}: {message or errors.for_code(code).message}"
            )


async def _configs(admin: AIOKafkaAdminClient, topic: str) -> dict[str, str]:
    """Waits until the broker that is asked knows the topic."""
    while True:
        (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        ((code, message, _, _, entries),) = response.resources
        if errors.for_code(code) is errors.NoError:
            return {name: value for name, value, *_ in entries}
        if errors.for_code(code) is not errors.UnknownTopicOrPartitionError:
            raise RunvitalsError(f"cannot read the settings of the topic {topic}: {message}")
        await asyncio.sleep(_RETRY_S)


def _check(topic: Topic, configs: Mapping[str, str], settings: KafkaSettings) -> None:
    wrong = {
        name: needed
        for name, needed in topic.required.items()
        if name in configs
        and (int(configs[name]) < needed if isinstance(needed, int) else configs[name] != needed)
    }
    if wrong:
        found = " and ".join(f"{name}={configs[name]}" for name in wrong)
        mended = ",".join(f"{name}={needed}" for name, needed in wrong.items())
        raise TopicMismatch(
            f"the topic {topic.name} has {found}, and needs {mended}. Use another --prefix, or run: "
            f"kafka-configs.sh --bootstrap-server {settings.broker} --alter --topic {topic.name} "
            f"--add-config {mended}"
        )

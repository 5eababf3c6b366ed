"""Creates the topics that are missing, and refuses ones on which verdicts would go wrong."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.clients import client_options
from runvitals.kafka.connection import answered, existing_topics
from runvitals.kafka.internals import leave_hung_brokers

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


class Shape(NamedTuple):
    """Of a topic that exists."""

    partitions: int
    record_limit: int


_KEEP_ALL: dict[str, str | int] = {"cleanup.policy": "delete"}
_FOR_EVER = _KEEP_ALL | {"retention.ms": "-1"}


def _publishers_topics(settings: KafkaSettings) -> list[Topic]:
    return [
        Topic(settings.secret_topic, 1, _FOR_EVER, {}),
        Topic(
            settings.events_topic,
            settings.partitions or DEFAULT_PARTITIONS,
            required={"message.timestamp.type": "LogAppendTime"} | _KEEP_ALL,
            # Twice as long as a run is kept, so that replay can see the start of any live run.
            initial={"retention.ms": 14 * DAY_MS},
        ),
    ]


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


def _other_topics(settings: KafkaSettings, partitions: int) -> list[Topic]:
    few, week, month = min(partitions, 6), {"retention.ms": 7 * DAY_MS}, {"retention.ms": 30 * DAY_MS}
    return [
        _changelog(settings.changelog_topic, partitions),
        Topic(settings.alerts_topic, few, _KEEP_ALL, month),
        Topic(settings.rejects_topic, 1, {}, _KEEP_ALL | week | {"retention.bytes": 2**30}),
        Topic(settings.mutes_topic, 1, {}, {"cleanup.policy": "compact,delete", "retention.ms": 90 * DAY_MS}),
        Topic(settings.signals_topic, few, _KEEP_ALL, week),
        _changelog(settings.groups_topic, few),
        Topic(settings.incidents_topic, 1, _KEEP_ALL, month),
        Topic(settings.members_topic, 1, _KEEP_ALL, month),
        Topic(settings.actions_topic, 1, _KEEP_ALL, {"retention.ms": 90 * DAY_MS}),
        Topic(settings.policies_topic, 1, _FOR_EVER, {}),
    ]


async def ensure_events_topic(settings: KafkaSettings) -> dict[str, Shape]:
    """With the secret's topic. This is all that a publisher needs, or needs rights to."""
    shapes = await _ensure(settings, _publishers_topics(settings))
    if settings.partitions not in (None, partitions := shapes[settings.events_topic].partitions):
        raise TopicMismatch(
            f"{settings.events_topic} has {partitions} partitions, not {settings.partitions}. The number "
            "decides where each run lives and can never change: leave out --partitions, or use a new --prefix"
        )
    return shapes


async def ensure_topics(settings: KafkaSettings) -> dict[str, Shape]:
    """Many processes may call it at once."""
    shapes = await ensure_events_topic(settings)
    shapes |= await _ensure(settings, _other_topics(settings, shapes[settings.events_topic].partitions))
    for source, changelog in (
        (settings.events_topic, settings.changelog_topic),
        (settings.signals_topic, settings.groups_topic),
    ):
        if shapes[changelog].partitions != shapes[source].partitions:
            raise TopicMismatch(
                f"{changelog} has {shapes[changelog].partitions} partitions and {source} has "
                f"{shapes[source].partitions}. They must be equal, or state is lost: use a new --prefix"
            )
    return shapes


@asynccontextmanager
async def open_admin(settings: KafkaSettings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**await client_options(settings))
    leave_hung_brokers(admin)
    try:
        async with answered(settings):
            await admin.start()
        yield admin
    finally:
        await admin.close()


async def _ensure(settings: KafkaSettings, topics: Sequence[Topic]) -> dict[str, Shape]:
    names, shapes = [topic.name for topic in topics], {}
    counts = await existing_topics(settings, names)
    async with open_admin(settings) as admin, answered(settings):
        if missing := [topic for topic in topics if topic.name not in counts]:
            await _create(admin, missing, settings.replication or await _replicas(admin, settings))
        while not all(map(counts.get, names)):  # a new topic takes a moment to be known to every broker
            await asyncio.sleep(_RETRY_S)
            counts = await existing_topics(settings, names)
        for topic in topics:
            _check(topic, configs := await _configs(admin, topic.name), settings)
            shapes[topic.name] = Shape(counts[topic.name], int(configs["max.message.bytes"]))
    return shapes


async def _replicas(admin: AIOKafkaAdminClient, settings: KafkaSettings) -> int:
    """Kafka lists only the brokers that are up, so the others are inferred."""
    up = (await admin.describe_cluster())["brokers"]
    if len(up) >= DEFAULT_REPLICAS:
        return DEFAULT_REPLICAS
    broker = ConfigResource(ConfigResourceType.BROKER, str(up[0]["node_id"]), dict.fromkeys(_SIZE_HINTS))
    (response,) = await admin.describe_configs([broker])
    # There are no entries for a user who may not read them.
    hints = [int(value) for *_, entries in response.resources for _, value, *_ in entries]
    if (expected := max([len(settings.addresses), *hints])) > len(up):
        raise RunvitalsError(
            f"only {len(up)} of what seem to be {expected} brokers are up, so new topics would lack "
            f"replicas for good. Start the others, or give --replication {len(up)}"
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

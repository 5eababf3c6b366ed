"""Records as a consumer hands them over, for tests with no broker."""

from aiokafka import ConsumerRecord, TopicPartition

from runvitals.kafka import KafkaSettings
from runvitals.streams.log.topics import Shape
from runvitals.streams.worker.output import WorkerOutput
from runvitals.streams.worker.reader import Batch

NOW = 1_800_000_000
KAFKA = KafkaSettings()


def new_output(events_partitions=1, signaller=None, limit=2**20):
    names = ["alerts", "signals", "incidents", "members", "policies"]
    shapes = {f"{KAFKA.prefix}.{name}": Shape(1, limit) for name in names}
    return WorkerOutput(KAFKA, shapes | {KAFKA.events_topic: Shape(events_partitions, limit)}, signaller)


def record(offset, outgoing, at=NOW, topic="topic", partition=0):
    key, value, headers = outgoing
    return ConsumerRecord(
        topic, partition, offset, round(at * 1000), 1, key, value, None, 0, 0, tuple(headers)
    )


def batch(records):
    return Batch(TopicPartition("topic", 0), records[0].offset, records[-1].offset + 1, records)

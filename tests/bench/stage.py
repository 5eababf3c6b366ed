"""One benchmark's topics, fed and read with librdkafka so that the harness itself takes little CPU."""

import asyncio
import time
import uuid
from contextlib import closing, contextmanager

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from runvitals.kafka import KafkaSettings
from runvitals.streams.log.topics import ensure_events_topic
from tests.bench.workload import POLICY_TEXT
from tests.support.broker_records import Records
from tests.support.processes import eventually
from tests.support.workers import Worker

ALERT_PARTITIONS = 6
SESSION_S = 10  # the default of `runvitals worker`; the tests use a shorter one
STALLED_AFTER_S = 120


class Stage:
    def __init__(self, broker, folder):
        self.kafka = KafkaSettings(broker=broker, prefix=f"bench-{uuid.uuid4().hex[:8]}")
        self.folder = folder / self.kafka.prefix
        self._admin = AdminClient({"bootstrap.servers": broker, "log_level": 0})
        self._events = Records(self.kafka, **{"enable.idempotence": True})

    def __enter__(self):
        self.folder.mkdir()
        (self.folder / "policy.toml").write_text(POLICY_TEXT)
        asyncio.run(ensure_events_topic(self.kafka))
        self.create_alerts(self.kafka.alerts_topic)
        return self

    def __exit__(self, error_type, *_):
        if error_type is not KeyboardInterrupt:  # which ends a broker that was started here too
            self._delete([topic for topic in self._admin.list_topics().topics if self.kafka.prefix in topic])

    def forget_workers(self):
        """Leaves only the log, for the next worker to judge from the start."""
        self._admin.delete_consumer_groups([self.kafka.group])[self.kafka.group].result()
        ours = [
            topic for topic in self._admin.list_topics().topics if topic.startswith(f"{self.kafka.prefix}.")
        ]
        self._delete([topic for topic in ours if topic != self.kafka.events_topic])
        self.create_alerts(self.kafka.alerts_topic)

    def create_alerts(self, topic):
        """With the broker's clock, which tells when the last verdict was stored."""
        Records(self.kafka, topic).create(ALERT_PARTITIONS, message_timestamp_type="LogAppendTime")

    def worker(self, *arguments, **options):
        policy = self.folder / "policy.toml"
        return Worker(self.kafka, self.folder, *arguments, policy=policy, session_s=SESSION_S, **options)

    def wait_until_judged(self, incidents=True):
        """By both stages. Returns how many events that is."""
        events = self.wait_until_committed(self.kafka.group)
        if incidents:
            self.wait_until_committed(self.kafka.group, Records(self.kafka, self.kafka.signals_topic))
        return events

    def send(self, records, flush=True):
        producer, topic = self._events.producer, self._events.topic
        for key, value in records:
            try:
                producer.produce(topic, value, key)
            except BufferError:
                producer.flush()
                producer.produce(topic, value, key)
        if flush:
            producer.flush()
        else:
            producer.poll(0)

    def wait_until_committed(self, group, records=None):
        """Until the group has made all of the log durable. Returns how many events that is."""
        records = records or self._events
        end = records.count()
        reached, moved_at = 0, time.monotonic()
        while (committed := self._committed(group, records.topic)) < end:
            if committed > reached:
                reached, moved_at = committed, time.monotonic()
            elif time.monotonic() - moved_at > STALLED_AFTER_S:
                raise TimeoutError(f"{group} stopped at {committed:,} of {end:,} events")
            time.sleep(0.2)
        return end

    @contextmanager
    def reading(self, topic, offset=OFFSET_BEGINNING):
        settings = {"bootstrap.servers": self.kafka.broker, "group.id": "unused", "enable.auto.commit": False}
        with closing(
            Consumer(settings | {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 5})
        ) as consumer:
            partitions = range(Records(self.kafka, topic).partitions())
            consumer.assign([TopicPartition(topic, number, offset) for number in partitions])
            yield consumer

    def stored(self, topic):
        """Every record of a topic."""
        records, count = [], Records(self.kafka, topic).count()
        with self.reading(topic) as consumer:
            while len(records) < count:
                records += consumer.consume(10_000, 0.2)
        return records

    def _delete(self, topics):
        for deletion in self._admin.delete_topics(topics).values():
            deletion.result()
        eventually(lambda: self._admin.list_topics().topics.keys().isdisjoint(topics))

    def _committed(self, group, topic):
        (answer,) = self._admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]).values()
        if (error := answer.exception()) and error.args[0].code() == KafkaError.COORDINATOR_LOAD_IN_PROGRESS:
            return 0  # a new broker is still loading its groups
        offsets = answer.result().topic_partitions
        return sum(max(0, each.offset) for each in offsets if each.topic == topic)

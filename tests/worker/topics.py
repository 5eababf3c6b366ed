"""A group's topics, as a test sees them from outside."""

import asyncio
import time
from functools import cached_property

from confluent_kafka.admin import AdminClient

from runvitals.streams.log.topics import open_admin
from tests.support.broker_records import Records, event_value
from tests.support.topic_tail import Tail


class Topics:
    def __init__(self, kafka):
        self.kafka = kafka
        self.events = Records(kafka)
        self.admin = AdminClient({"bootstrap.servers": kafka.broker})

    @cached_property
    def alerts(self):
        return Tail(self.kafka, self.kafka.alerts_topic)

    @cached_property
    def rejects(self):
        return Tail(self.kafka, self.kafka.rejects_topic)

    @cached_property
    def changelog(self):
        return Tail(self.kafka, self.kafka.changelog_topic)

    @cached_property
    def incidents(self):
        return Tail(self.kafka, self.kafka.incidents_topic)

    def send(self, run_id, **fields):
        """An event of the present moment. Returns the stored record."""
        return self.events.send(event_value(run_id, **{"ts": time.time()} | fields), key=run_id)

    def repeat_step(self, run_id, times):
        """Four in all make a loop."""
        for _ in range(times):
            self.send(run_id, type="action", tool="search", signature="s", result="r")

    def history(self, run_id, check):
        return [v["to"] for v in self.alerts.parsed() if (v["run_id"], v["check"]) == (run_id, check)]

    def commits(self):
        """Read with aiokafka, as confluent-kafka runs past the end of a commit's metadata."""

        async def read():
            async with open_admin(self.kafka) as admin:
                return await admin.list_consumer_group_offsets(self.kafka.group)

        return {
            source.partition: commit
            for source, commit in asyncio.run(read()).items()
            if source.topic == self.kafka.events_topic
        }

    def is_all_committed(self):
        return sum(commit.offset for commit in self.commits().values()) == self.events.count()

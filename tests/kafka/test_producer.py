"""The producer of `serve`, `publish` and the client, when Kafka refuses a batch."""

from contextlib import suppress

import pytest

from runvitals.kafka.connection import KafkaUnavailable
from runvitals.kafka.producer import open_event_producer
from tests.support.broker_records import event_value
from tests.support.topic_limits import set_record_limit


def heartbeats(count):
    return [("run", event_value("run", id=f"{number:0100}")) for number in range(count)]


async def test_batches_fit_the_least_limit_that_workers_accept(kafka, events):
    set_record_limit(kafka, kafka.events_topic, 131_072)

    async with open_event_producer(kafka) as producer:
        await producer.send(heartbeats(3000))

    assert events.count() == 3000


async def test_sends_go_on_after_a_refusal(kafka, events):
    async with open_event_producer(kafka) as producer:
        for stored in (1, 2):
            await producer.send(heartbeats(1))
            assert events.count() == stored
            limit = set_record_limit(kafka, kafka.events_topic, 64)
            with pytest.raises(KafkaUnavailable, match="MessageSizeTooLarge"):
                await producer.send(heartbeats(1))
            set_record_limit(kafka, kafka.events_topic, limit)


async def test_batches_shrink_to_a_lower_limit(kafka, events):
    set_record_limit(kafka, kafka.events_topic, 40_000)

    async with open_event_producer(kafka) as producer:
        for _ in range(2):
            with suppress(KafkaUnavailable):
                await producer.send(heartbeats(400))
        await producer.send(heartbeats(400))

    assert events.count() >= 400

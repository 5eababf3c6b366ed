"""What `serve` does for events, a producer that writes straight to Kafka does for itself."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from runvitals import Client
from runvitals.client.delivery.kafka import KafkaTransport
from runvitals.client.delivery.transport import Line
from runvitals.digests.sealing import SECRET_VARIABLE, Sealer, key_of
from runvitals.errors import RunvitalsError
from runvitals.kafka.connection import KafkaUnavailable
from runvitals.kafka.follower import read_all, undecoded
from runvitals.kafka.producer import OUTAGE_S, EventProducer
from runvitals.kafka.secret import fleet_secret
from runvitals.streams.log.events_topic import PartitionClock
from runvitals.streams.log.topics import ensure_events_topic
from tests.support.broker_records import Records, event_value, run_on
from tests.support.processes import run_command

pytestmark = pytest.mark.slow


def stored(kafka):
    return asyncio.run(read_all(kafka, kafka.events_topic, undecoded))


async def test_those_who_start_at_once_agree_on_a_secret_and_refuse_another(kafka):
    other = replace(kafka, prefix=f"{kafka.prefix}-other")
    await asyncio.gather(ensure_events_topic(kafka), ensure_events_topic(other))

    (secret,) = set(await asyncio.gather(*(fleet_secret(kafka) for _ in range(4))))

    assert await fleet_secret(kafka, secret) == secret != await fleet_secret(other)
    with pytest.raises(RunvitalsError, match=f"{SECRET_VARIABLE} is not the secret in {kafka.secret_topic}"):
        await fleet_secret(kafka, "mine")


@pytest.mark.parametrize("version", [1, 2])
async def test_a_stored_secret_is_read_only_in_a_known_version(kafka, version):
    await ensure_events_topic(kafka)
    Records(kafka, kafka.secret_topic).send(b'{"v":%d,"secret":"s3"}' % version)

    (answer,) = await asyncio.gather(fleet_secret(kafka), return_exceptions=True)

    assert answer == "s3" if version == 1 else "no secret that this version" in str(answer)


def test_the_client_and_publish_seal_with_the_fleets_secret(kafka, events):
    with Client(broker=kafka) as client, client.run() as run:
        run.progress("123456")
    run_command("publish", "-", kafka=kafka, stdin=event_value("r", type="progress", progress="ab").decode())

    digests = [json.loads(record.value).get("progress") for record in stored(kafka)]

    assert list(map(key_of, filter(None, digests))) == [Sealer(asyncio.run(fleet_secret(kafka))).key_id] * 2


def test_an_export_holds_no_digest_under_the_public_key(kafka, events):
    for _ in range(2):
        events.send_event("raw", type="progress", progress="9c1d07e4b2a85f36")

    first, second = (run_command("export", kafka=kafka).stdout for _ in range(2))

    (digest,) = {json.loads(line)["progress"] for line in first.splitlines()}
    assert key_of(digest) and first == second


def held_partitions(kafka):
    return {record.partition for record in stored(kafka) if PartitionClock().read([record])}


def send_to(transport, partition):
    transport.send([Line(run_on(partition), event_value(run_on(partition)))])


def test_a_client_tells_each_partition_of_an_outage(kafka, events, monkeypatch):
    async def away(*_):
        raise KafkaUnavailable("away")

    transport = KafkaTransport(kafka)
    with monkeypatch.context() as outage, pytest.raises(KafkaUnavailable):
        outage.setattr(EventProducer, "send", away)
        send_to(transport, 0)
    transport.close()
    time.sleep(OUTAGE_S + 0.5)
    send_to(transport, 0)
    send_to(transport, 1)
    transport.close()

    assert held_partitions(kafka) == {0, 1}


def test_a_client_with_a_slow_clock_tells_of_none(kafka, events, monkeypatch):
    real_time, transport = time.time, KafkaTransport(kafka)
    monkeypatch.setattr("runvitals.kafka.producer.OUTAGE_S", 60)  # or a busy machine would be an outage
    monkeypatch.setattr(time, "time", lambda: real_time() - 600)
    send_to(transport, 0)
    transport.close()

    assert held_partitions(kafka) == set()

import socket
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec.structs import replace as replace_fields

from runvitals.kafka import KafkaSettings, connection, internals
from runvitals.kafka.clients import open_producer, partition_of
from runvitals.kafka.connection import KafkaUnavailable, find_broker
from runvitals.kafka.follower import NewVerdicts, follow, undecoded
from runvitals.kafka.producer import open_event_producer
from runvitals.verdicts import encode_verdict
from runvitals.wire import decode_event
from tests.support.broker import free_ports
from tests.support.broker_records import event_value, run_on
from tests.support.timeline import Timeline


async def read_to_the_end(kafka, **start):
    async with follow(kafka, [kafka.events_topic], undecoded, **start) as reader:
        records = [record async for batch in reader.backlog() for record in batch]
        return reader, [(record.key, decode_event(record.value).id) for record in records]


def test_runs_are_placed_as_other_clients_murmur2_places_them(events):
    for run_id in ("a", "run-17", "tau/airline-5", "naïve 実行", "x" * 256):
        assert events.send(b"{}", key=run_id).partition() == partition_of(run_id, 4)


async def test_a_runs_events_are_keyed_and_stay_in_order(kafka, events):
    async with open_event_producer(kafka) as producer:
        await producer.send(("run", event_value("run", id=str(number))) for number in range(6_000))

    _, stored = await read_to_the_end(kafka)

    assert stored == [(b"run", str(number)) for number in range(6_000)]


async def test_a_reader_resumes_from_its_positions(kafka, events):
    events.send_event(run_on(0), id="old")
    first, _ = await read_to_the_end(kafka)
    events.send_event(run_on(0), id="new")

    second, stored = await read_to_the_end(kafka, resume=first.positions)

    assert stored == [(run_on(0).encode(), "new")]
    assert not second.is_cut


@pytest.mark.parametrize(("saved", "is_cut"), [(0, True), (99, False)])
async def test_a_saved_position_outside_the_topic_resumes_at_its_oldest_record(kafka, events, saved, is_cut):
    for name in ("gone", "held"):
        events.send_event(run_on(0), id=name)
    events.delete_before(partition=0, offset=1)

    reader, stored = await read_to_the_end(kafka, resume={(kafka.events_topic, 0): saved})

    assert (stored, reader.is_cut) == ([(run_on(0).encode(), "held")], is_cut)


async def test_one_dead_address_among_several_is_passed_over(kafka):
    several = replace(kafka, broker=f"127.0.0.1:{free_ports(1)[0]},{kafka.broker}")

    assert await find_broker(several) == kafka.broker


async def test_a_port_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(KafkaUnavailable, match="no answer"):
        await find_broker(KafkaSettings(broker=f"127.0.0.1:{silent.getsockname()[1]}"))


def test_the_memory_of_ids_is_bounded():
    new, first = NewVerdicts(limit=2), Timeline()
    first.action(tool="t")
    values = [encode_verdict(replace_fields(first.records("loop")[0], id=name)) for name in "abacab"]

    assert [bool(new(SimpleNamespace(value=value))) for value in values] == [
        True,
        True,
        False,
        True,
        True,
        True,
    ]


def test_a_private_name_that_aiokafka_no_longer_has_is_refused(monkeypatch):
    monkeypatch.setitem(internals.PRIVATE_NAMES, internals.Fetcher, "_renamed")

    with pytest.raises(ImportError, match="Fetcher lacks _renamed"):
        internals._check_private_names()


async def test_a_client_that_keeps_asking_for_leaders_is_slowed_down(kafka, events):
    async with open_producer(kafka) as producer:
        await producer.partitions_for(kafka.events_topic)
        began_at = time.monotonic()
        for _ in range(6):
            await producer.client.force_metadata_update()

        assert time.monotonic() - began_at > 0.4

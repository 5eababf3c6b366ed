"""The events topic as a source."""

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.log import Arrival, ClockReading, Rejection, Truncation
from runvitals.streams.log.events_topic import ORIGIN_HEADER, TICK_VALUE
from runvitals.streams.log.history import read_topic
from tests.support.broker_records import Records, event_value, run_on


def read(kafka, **bounds):
    return read_topic(f"kafka://{kafka.broker}/{kafka.events_topic}", **bounds)


def ids(items):
    return [item.event.id if isinstance(item, Arrival) else item for item in items]


def test_partitions_are_merged_in_the_order_of_observation(kafka, events):
    observed = [events.send_event(run_on(number * 3 % 4), id=str(number)) for number in range(12)]

    assert [(item.event.id, item.observed_at) for item in read(kafka)] == [
        (str(number), at) for number, at in enumerate(observed)
    ]


def test_a_partition_of_many_fetches_does_not_fall_behind_the_others(kafka, events):
    for _ in range(5):
        for _ in range(20):
            events.producer.produce(events.topic, event_value(run_on(0), padding="x" * 30_000), run_on(0))
        events.send_event(run_on(0))
        events.send_event(run_on(1))
    progress = []

    times = [item.observed_at for item in read(kafka, report_progress=lambda *done: progress.append(done))]

    assert len(times) == 110
    assert times == sorted(times)
    assert len(progress) > 1
    assert progress[-1] == (110, 110)


def test_both_time_bounds_are_included(kafka, events):
    observed = [events.send_event(run_on(number % 4), id=str(number)) for number in range(6)]

    assert ids(read(kafka, since=observed[1], until=observed[3])) == ["1", "2", "3"]
    assert ids(read(kafka, since=observed[1] + 0.0005, until=observed[3] - 0.0005)) == ["2"]
    assert ids(read(kafka, since=observed[5] + 1)) == []
    assert ids(read(kafka, until=observed[0] - 1)) == []


def test_reading_ends_where_the_topic_ended_when_it_began(kafka, events):
    events.send_event("run", id="before")
    items = read(kafka)
    first = next(items)
    events.send_event("run", id="after")

    assert ids([first, *items]) == ["before"]


def test_only_committed_records_count(kafka, events):
    transactional = Records(kafka, **{"transactional.id": kafka.prefix})
    producer = transactional.producer
    producer.init_transactions()
    endings = {"kept": producer.commit_transaction, "aborted": producer.abort_transaction, "open": None}
    for name, end in endings.items():
        producer.begin_transaction()
        transactional.send_event("run", id=name)
        if end:
            end()

    assert ids(read(kafka)) == ["kept"]
    producer.abort_transaction()


def test_a_tick_moves_the_clock_and_a_bad_record_costs_no_other(kafka, events):
    tick = events.send(TICK_VALUE, partition=0)
    events.send(b'{"type": "action", "run_id": "r", "ts": 1, "prompt": "a secret"}', partition=0)
    events.send(None, partition=0)
    events.send_event(run_on(0), id="sound")

    assert ids(read(kafka)) == [
        ClockReading(tick.timestamp()[1] / 1000),
        Rejection(f"{events.topic}[0]@1", "tool: missing"),
        Rejection(f"{events.topic}[0]@2", "the record has no value"),
        "sound",
    ]


def test_a_misplaced_event_counts_once_from_when_it_was_forwarded(kafka, events):
    value = event_value(run_on(2), id="moved")
    events.send(value, partition=0)
    (waiting,) = read(kafka)
    first, _repeat = (events.send(value, partition=2, headers={ORIGIN_HEADER: "1:0:0"}) for _ in range(2))

    (arrival,) = read(kafka)

    assert waiting.place == f"{events.topic}[0]@0"
    assert "no worker has moved it yet" in waiting.problem
    assert (arrival.event.id, arrival.observed_at) == ("moved", first.timestamp()[1] / 1000)


def test_retention_is_reported_before_any_event_unless_the_reading_starts_later(kafka, events):
    observed = [events.send_event(run_on(0), id=str(number)) for number in range(3)]
    events.delete_before(partition=0, offset=1)

    assert ids(read(kafka)) == [Truncation(events.topic), "1", "2"]
    assert ids(read(kafka, since=observed[2])) == ["2"]


def test_retention_that_overtakes_the_reading_is_reported(kafka, events):
    for _ in range(200):
        events.producer.produce(events.topic, event_value(run_on(0), padding="x" * 30_000), run_on(0))
    events.send_event(run_on(0), id="last")
    items = read(kafka)
    next(items)
    events.delete_before(partition=0, offset=200)

    assert ids(items)[-2:] == [Truncation(events.topic), "last"]


def test_a_missing_topic_is_an_error_and_is_not_created(kafka):
    with pytest.raises(RunvitalsError, match=f"has no topic {kafka.events_topic}"):
        list(read(kafka))
    assert Records(kafka).partitions() == 0


def test_an_address_with_no_topic_is_refused():
    with pytest.raises(RunvitalsError, match="kafka://HOST:PORT/TOPIC"):
        read_topic("kafka://127.0.0.1:9092")

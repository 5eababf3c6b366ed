"""Version 1 of each stored format, spelled out: later releases must go on reading these."""

import orjson
from aiokafka import ConsumerRecord

from runvitals.streams.log.events_topic import (
    Bad,
    Forwarded,
    Misplaced,
    Tick,
    classify,
    encode_reject,
    origin_headers,
)
from runvitals.wire import decode_event
from tests.support.broker_records import event_value, run_on

HOME = 1
VALUE = event_value(run_on(HOME))


def record(value, partition=HOME, headers=()):
    return ConsumerRecord("t.events", partition, 7, 1_500, 1, None, value, None, 0, len(value), headers)


def test_a_version_1_tick():
    assert isinstance(classify(record(b'{"type":"tick","v":1}'), 4), Tick)


def test_a_version_1_forward():
    misplaced = record(VALUE, partition=3)
    headers = [("runvitals.origin", b"1:3:7")]

    assert classify(misplaced, 4) == Misplaced(run_on(HOME), HOME)
    assert origin_headers(misplaced) == headers
    assert classify(record(VALUE, headers=headers), 4) == Forwarded(decode_event(VALUE), (3, 7))


def test_a_later_version_is_rejected_and_never_guessed_at():
    for newer in (record(b'{"type":"tick","v":2}'), record(VALUE, headers=[("runvitals.origin", b"2:x")])):
        verdict = classify(newer, 4)
        assert isinstance(verdict, Bad)
        assert "not written by this version" in verdict.problem


def test_a_version_1_reject_points_at_the_record_and_holds_none_of_it():
    bad = record(b'{"type": "a secret"}')

    key, value = encode_reject(bad, *classify(bad, 4))

    reject = orjson.loads(value)
    assert b"secret" not in value
    assert key == b"t.events[1]@7"
    assert reject.pop("problem").startswith("unknown")
    assert reject == {
        "v": 1,
        "topic": "t.events",
        "partition": 1,
        "offset": 7,
        "observed_at": "1970-01-01T00:00:01.5Z",
        "bytes": 20,
        "run_id": None,
        "field": "type",
    }

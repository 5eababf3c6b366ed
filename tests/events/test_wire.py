import json

import pytest

from runvitals.events import Action
from runvitals.times import format_duration, format_time, parse_time
from runvitals.verdicts import decode_verdict, encode_verdict
from runvitals.wire import InvalidEvent, decode_event, encode_event, event_from_fields
from tests.support.random_history import random_history
from tests.support.timeline import Timeline

ACTION = {"type": "action", "run_id": "r", "ts": 1_800_000_000, "tool": "search"}


def decoded(**fields):
    return decode_event(json.dumps(ACTION | fields).encode())


def test_every_event_survives_the_wire():
    for event, _ in random_history(0, 500):
        assert decode_event(encode_event(event)) == event


def test_a_record_and_its_parsed_fields_give_the_same_event():
    for event, _ in random_history(1, 500):
        data = encode_event(event)
        assert decode_event(data) == event_from_fields(json.loads(data))


@pytest.mark.parametrize(
    "field", [b'"id":"\xff"', b'"id":"\\ud800"', b'"deep":' + b"[" * 30_000 + b"]" * 30_000], ids=len
)
def test_broken_text_and_endless_nesting_are_refused_inside_a_sound_event(field):
    with pytest.raises(InvalidEvent, match="not JSON"):
        decode_event(b'{"type":"heartbeat","run_id":"r","ts":1,%s}' % field)


def test_a_verdict_change_survives_the_wire_with_the_contracts_names():
    run = Timeline()
    run.heartbeat()
    data = encode_verdict(run.changes[0])
    assert decode_verdict(data) == run.changes[0]
    assert json.loads(data).items() >= {"v": 1, "from": None, "to": "working", "subject": None}.items()


def test_null_means_absent_and_unknown_fields_go_nowhere():
    assert decoded(signature=None, prompt="secret") == Action(run_id="r", ts=1_800_000_000, tool="search")


@pytest.mark.parametrize(
    "ts",
    [
        "2027-01-15T08:00:00Z",
        "2027-01-15t08:00:00z",
        "2027-01-15 09:00:00+01:00",
        "2027-01-15T08:00:00.000000000Z",
        "1800000000",
    ],
)
def test_a_time_may_be_spelled_in_several_ways(ts):
    assert decoded(ts=ts).ts == 1_800_000_000


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": None}, "type: missing"),
        ({"type": "secret"}, "type: unknown; expected one of run_started"),
        ({"type": ["secret"]}, "type: unknown"),
        ({"type": "lease", "lease_id": "l"}, "kind: missing"),
        ({"type": "lease", "lease_id": "l", "kind": "secret"}, "kind: expected one of approval, dependency"),
        ({"type": "run_started", "labels": {"team": ["secret"]}}, "labels[...]: expected `str`"),
        ({"run_id": ""}, "run_id: expected `str` of length >= 1"),
        ({"tool": "secret" * 50}, "tool: expected `str` of length <= 256"),
        ({"attempt": 0}, "attempt: expected `int` >= 1"),
        ({"v": 2}, "v: expected 1"),
        ({"ts": True}, "ts: expected `float`"),
        ({"ts": 1_800_000_000_000}, "ts: too far ahead; epoch times are in seconds"),
        ({"ts": "2027-01-15T08:00:00"}, "ts: the time has no zone"),
        ({"retry_at": "secret"}, "retry_at: expected an RFC 3339 time"),
        ({"padding": "secret" * 12_000}, "over the limit of 65536"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_the_field_and_quotes_no_value(fields, message):
    with pytest.raises(InvalidEvent) as refusal:
        decoded(**fields)
    assert message in str(refusal.value) and "secret" not in str(refusal.value)


@pytest.mark.parametrize("data", [b"", b"[]", b"7", b'"text"', b"{", b"\xff", b"[" * 60_000, b'{"ts": NaN}'])
def test_what_is_no_json_object_is_refused(data):
    with pytest.raises(InvalidEvent):
        decode_event(data)


@pytest.mark.parametrize(
    "text", ["1970-01-01T00:00:00Z", "2027-01-15T08:00:00.25Z", "2027-12-31T23:59:59.999999Z"]
)
def test_a_time_is_written_as_it_was_read(text):
    assert format_time(parse_time(text)) == text


def test_durations_read_as_people_say_them():
    said = [format_duration(seconds) for seconds in (0, 2.54, 59.6, 125, 3601, 7 * 86400)]
    assert said == ["0 s", "2.5 s", "1 min", "2 min 5 s", "1 h", "7 d"]


def test_a_whole_number_may_be_spelt_with_a_point():
    assert decoded(attempt=3.0, tokens=1e3, batch=2.0, v=1.0) == decoded(attempt=3, tokens=1000, batch=2, v=1)
    with pytest.raises(InvalidEvent, match="attempt: expected `int"):
        decoded(attempt=3.5, tokens=1.0)

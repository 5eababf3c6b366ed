import gzip
import json
import random

import pytest

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.events import RunStarted
from runvitals.wire import decode_event, encode_event
from tests.support.transcripts import (
    LOOP,
    RECORDED,
    anthropic,
    atif,
    claude_code,
    json_lines,
    openai,
    otlp,
    responses,
)

WRITERS = {
    "openai": lambda steps: [{"id": "s1", "messages": openai(steps)}],
    "openai, a message a line": openai,
    "openai, responses": lambda steps: [responses(steps)],
    "anthropic": lambda steps: [{"model": "claude", "messages": anthropic(steps)}],
    "claude-code": lambda steps: claude_code(anthropic(steps)),
    "atif": lambda steps: [atif(steps)],
    "otlp": lambda steps: [otlp(steps[2:], first=2), otlp(steps[:2])],
}
SAVED = {
    "with a BOM and CRLF": lambda values: json_lines(values).replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda values: json_lines(values).replace("\n", "\r\n").encode("utf-16"),
    "with blank lines": lambda values: "\n \n" + json_lines(values).replace("\n", "\n\n\t"),
    "with no last newline": lambda values: json_lines(values).rstrip(),
    "by jq": lambda values: "\n".join(json.dumps(value, indent=2) for value in values),
    "as an array": json.dumps,
    "as an indented array": lambda values: json.dumps(values, indent="\t"),
    "by gzip": lambda values: gzip.compress(json_lines(values).encode()),
    "by joining files with BOMs": lambda values: "".join("\ufeff" + json_lines([one]) for one in values),
}
SECRETS = [
    ("fetch", {"token": "hunter2"}, "Error: hunter2 was refused"),
    ("read", {"a": 1}, "pin is hunter2"),
]

JUNK = [None, True, -1, 1e300, 10**30, "", "\ud83d", "x" * 300, [], [[]], {}, [{}]]

each_format = pytest.mark.parametrize("name", WRITERS)


@each_format
def test_a_loop_is_found_with_the_digests_that_a_client_would_send(read, name):
    imported = read(WRITERS[name](LOOP))
    expected = Digester().step(*LOOP[0])
    assert imported.problems == []
    assert [(action.signature, action.result) for action in imported.actions] == [expected[:2]] * 5
    assert imported.alarms() == ["stuck_loop"]
    assert [start.expects_outcome for start in imported.of_type(RunStarted)] == [False]


@each_format
def test_naming_the_format_changes_nothing(read, name):
    values = WRITERS[name](LOOP)
    assert read(values, format=name.partition(",")[0]).items == read(values).items


@each_format
def test_a_wrong_format_is_reported(read, name):
    imported = read(WRITERS[name](LOOP), format="events")
    assert imported.problems
    assert imported.events == []


def test_an_unknown_format_lists_the_known_ones(read):
    with pytest.raises(RunvitalsError, match="expected one of events, otlp, atif"):
        read([], format="csv")


@each_format
@pytest.mark.parametrize("way", SAVED)
def test_the_way_of_saving_changes_nothing(read, name, way):
    values = WRITERS[name](LOOP)
    assert read(SAVED[way](values)).items == read(values).items


@each_format
def test_content_goes_no_further(read, name):
    imported = read(WRITERS[name](SECRETS))
    assert len(imported.actions) == 2
    assert "hunter2" not in repr(imported.items)


@each_format
@pytest.mark.slow
def test_any_damage_gives_valid_events_or_rejections_without_content(read, name):
    chance = random.Random(name)
    for _ in range(120):
        values = WRITERS[name](SECRETS * 2)
        owner, key = chance.choice(list(places_in(values)))
        owner[key] = chance.choice(JUNK)
        imported = read(values)
        assert all(decode_event(encode_event(event)) == event for event in imported.events)
        assert "hunter2" not in repr(imported.items)


@pytest.mark.parametrize("path", sorted(RECORDED.rglob("*.jsonl")), ids=lambda path: path.stem[:24])
def test_damage_to_a_recorded_file_gives_valid_events_or_rejections(read, path):
    chance, lines = random.Random(path.name), path.read_text().splitlines()
    for _ in range(12):
        values = list(map(json.loads, lines))
        for owner, key in chance.choices(list(places_in(values)), k=12):
            owner[key] = chance.choice(JUNK)
        assert all(decode_event(encode_event(event)) == event for event in read(values).events)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def test_one_file_may_mix_formats(read):
    heartbeat = {"type": "heartbeat", "run_id": "e", "ts": 1}
    assert read([heartbeat, {"id": "c", "messages": openai(LOOP)}, atif(LOOP)]).run_ids == ["e", "c", "s1"]


def test_other_json_is_said_to_be_in_no_known_format(read):
    assert read([{"name": "a package"}]).problems[0].startswith("in.json:1: not in a known format;")


def test_a_bad_span_costs_no_other(read):
    export = otlp(LOOP)
    export["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["traceId"] = "zz"
    imported = read([export, {"resourceSpans": 5}])
    assert len(imported.actions) == 4
    assert [problem.split(": ")[:2] for problem in imported.problems] == [
        ["in.json:1", "span 2"],
        ["in.json:2", "resourceSpans"],
    ]

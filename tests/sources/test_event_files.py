import gzip
import json

import pytest

from runvitals.streams.importing import json_values
from tests.support.transcripts import json_lines


def beat(run_id, **fields):
    return {"type": "heartbeat", "run_id": run_id, "ts": 100} | fields


def between_good_lines(line):
    return json_lines([beat("a")]).encode() + line + b"\n" + json_lines([beat("b"), beat("c")]).encode()


def test_an_event_is_observed_at_its_own_time_unless_the_file_says_otherwise(read):
    imported = read([beat("a"), beat("b", observed_at=160), beat("c", observed_at="1970-01-01T00:05:00Z")])
    assert [item.observed_at for item in imported.items] == [100, 160, 300]


def test_a_range_includes_both_its_ends_and_runs_with_no_clock(read):
    events = [beat(str(ts), ts=ts) for ts in (0, 9, 10, 20, 21)]
    assert read(events, since=10, until=20).run_ids == ["0", "10", "20"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"type": "heartbeat", "ts": 1}', "run_id: missing"),
        (b'{"type": "nap", "run_id": "x", "ts": 1}', "type: unknown"),
        (b'{"type": "heartbeat", "run_id": "x", "ts": NaN}', "ts: "),
        (json.dumps(beat("x", observed_at=True)).encode(), "observed_at: expected"),
        (json.dumps(beat("x", observed_at="noon")).encode(), "observed_at: expected"),
        (json.dumps(beat("x", padding="p" * 70_000)).encode(), "over the limit of 65536 bytes"),
        (b'{"type": "heartbeat", "run_id": "caf\xe9", "ts": 1}', "not UTF-8"),
        (b'{"type": "heartbeat", "run_id": "cut', "not JSON: it ends before it is complete"),
        (b'{"type": "heartbeat", "labels":', "not JSON: it ends before it is complete"),
        (b"{'type': 1}", "not JSON: expecting property name enclosed in double quotes at column 2"),
        (b"2026-01-01 exported by Ada", "not JSON: other text"),
        (b"[INFO] starting", "not JSON"),
        (b"[1, 2, 3]", "an event is a JSON object"),
        (b'{"a":' * 50_000, "nested too deeply"),
        (b"[" * 50_000, "nested too deeply"),
        (b'{"a": ' + b"1" * 5000 + b"}", "holds a number with thousands of digits"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_line_is_reported_once_and_costs_no_other(read, line, problem):
    imported = read(between_good_lines(line))
    assert [text[: len("in.json:2: " + problem)] for text in imported.problems] == ["in.json:2: " + problem]
    assert imported.run_ids == ["a", "b", "c"]


def test_a_value_over_the_size_limit_is_skipped(read, monkeypatch):
    monkeypatch.setattr(json_values, "_CHUNK", 64)
    monkeypatch.setattr(json_values, "MAX_VALUE_CHARACTERS", 1000)
    imported = read(between_good_lines(json.dumps({"messages": "m" * 5000}).encode()))
    assert imported.problems == ["in.json:2: over the limit of 1,000 characters"]
    assert imported.run_ids == ["a", "b", "c"]


@pytest.mark.parametrize("chunk", range(1, 40, 3))
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_is_read_whole_wherever_the_reads_cut_it(read, monkeypatch, chunk, indent):
    monkeypatch.setattr(json_values, "_CHUNK", chunk)
    events = [beat(f"\U0001f600{n}", ts=1.5e3, id=None, extra=[False, float("-inf")]) for n in range(9)]
    imported = read(json.dumps(events, indent=indent))
    assert imported.problems == []
    assert imported.run_ids == [event["run_id"] for event in events]


@pytest.mark.parametrize("as_array", [True, False])
def test_broken_indented_json_is_placed_at_its_fault_and_the_next_value_is_read(read, as_array):
    events = [beat("a"), beat("broken", labels={"x": ["y"]}), beat("c")]
    text = json.dumps(events, indent=2) if as_array else "\n".join(json.dumps(e, indent=2) for e in events)
    text = text.replace('"broken"', "broken")
    line = text[: text.index("broken")].count("\n") + 1
    imported = read(text)
    assert [problem.rpartition(" at ")[0] for problem in imported.problems] == [
        f"in.json:{line}: not JSON: expecting value"
    ]
    assert imported.run_ids == ["a", "c"]


def test_an_array_that_was_never_closed_keeps_its_elements(read):
    imported = read("[\n" + json.dumps(beat("a")) + ",")
    assert imported.run_ids == ["a"]
    assert imported.problems == ["in.json:2: not JSON: the file ends inside an array"]


def test_a_cut_gzip_file_gives_what_it_holds_and_says_where_it_ends(read):
    imported = read(gzip.compress(json_lines(beat(str(n)) for n in range(5000)).encode())[:-2000])
    assert len(imported.events) > 3000
    [problem] = imported.problems
    assert problem.startswith(f"in.json:{len(imported.events) + 1}: the file cannot be read from here on")


def test_an_empty_file_holds_nothing(read):
    assert read("").items == []

import gzip
import io
from pathlib import Path

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.importing.reading import read_sources
from tests.support.transcripts import LOOP, Imported, json_lines, openai


def save(name, *values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    data = json_lines(values).encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def beat(run_id):
    return {"type": "heartbeat", "run_id": run_id, "ts": 1}


def test_a_folder_is_read_in_the_order_that_a_person_would_sort_it():
    names = ["logs/part-2.ndjson.gz", "logs/part-10.JSONL", "logs/z/deeper.json"]
    for name in [*names, "logs/notes.txt", "logs/._part-2.json", "logs/.git/x.json"]:
        save(name, beat(name))
    assert Imported("logs").run_ids == names


def test_a_run_with_no_id_is_named_for_its_file():
    save("jobs/a/chat.json", openai(LOOP))
    save("jobs/b/chat.jsonl.gz", openai(LOOP), {"messages": openai(LOOP)})
    assert Imported("jobs").run_ids == ["a/chat", "b/chat", "b/chat#2"]
    assert Imported("jobs/a/chat.json").run_ids == ["chat"]


def test_standard_input_may_be_gzip(monkeypatch):
    data = gzip.compress(json_lines([beat("a"), {}]).encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    imported = Imported("-")
    assert (imported.run_ids, imported.problems) == (["a"], ["stdin:2: type: missing"])


def test_a_missing_source_is_an_error_before_any_is_read():
    save("here.json", beat("a"))
    with pytest.raises(RunvitalsError, match=r"cannot read gone\.json: No such file"):
        read_sources(["here.json", "gone.json"])


def test_a_folder_with_nothing_to_read_is_an_error():
    with pytest.raises(RunvitalsError, match=r"holds no \.json"):
        read_sources(["."])


@pytest.mark.parametrize("as_array", [False, True])
def test_reading_streams_and_reports_its_progress_in_bytes(as_array):
    events = [beat("r" * 250)] * 15_000
    save("big.json", *([events] if as_array else events))
    size, reports = Path("big.json").stat().st_size, []
    items = read_sources(["big.json"], report_progress=lambda *report: reports.append(report))
    next(items)
    assert reports[-1][0] < size / 3
    assert len(list(items)) == len(events) - 1
    assert reports[-1] == (size, size)

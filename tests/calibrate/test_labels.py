"""The label file, as people and spreadsheets save it."""

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.calibrate import labels as label_file

CLEAN = "run_id,label,onset_step\nr-1,stuck,7\nré-2,fine,\nr-3,unclear,\n"
EXPECTED = [("r-1", "stuck", 7), ("ré-2", "fine", None), ("r-3", "unclear", None)]

SAVED = {
    "clean": CLEAN.encode(),
    "excel utf-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons, decimal comma": ("sep=;\n" + CLEAN.replace(",", ";").replace("7", "7,00")).encode(),
    "title and empty rows": ("Review of May,,\n,,\n" + CLEAN.replace("\n", "\n,,\n\n")).encode(),
    "typed": "Run ID, Label, Onset step\n r-1 , STUCK, 7 \nré-2, OK\nr-3, Unsure, n/a\nr-4, ,".encode(),
    "pandas": ",run_id,onset_step,label\n0,r-1,7.0,stuck\n1,ré-2,NaN,fine\n2,r-3,,unclear\n".encode(),
    "notes": CLEAN.replace("step\n", "step,note\n").replace(",7", ',7,"see\n""this"", too"').encode(),
    "semicolons, and commas in notes": CLEAN.replace(",", ";").replace("\n", ";a, b\n").encode(),
    "scientific": CLEAN.replace("7", "7.00E+00").encode(),
    "pasted twice": (CLEAN * 2).encode(),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(data):
        path = tmp_path / "l.csv"
        path.write_bytes(data)
        labels, rejections = label_file.read_labels(path.relative_to(tmp_path))
        return [label[:3] for label in labels], [str(rejection) for rejection in rejections]

    return read


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_labels(read, data):
    assert read(data) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("r-4,stcuk,", "label: expected stuck, fine or unclear, not 'stcuk'"),
        ("r-4,stuck,1.000", "onset_step: expected a whole number in plain digits, not '1.000'"),
        ("r-4,stuck,2.5", "onset_step: expected a whole number in plain digits, not '2.5'"),
        ("r-4,stuck,-2", "onset_step: expected a whole number in plain digits, not '-2'"),
        (",stuck,3", "run_id: missing"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_and_costs_no_other(read, row, problem):
    assert read(f"{CLEAN}{row}\n".encode()) == (EXPECTED, [f"l.csv:5: {problem}"])


def test_two_labels_that_disagree_are_both_set_aside(read):
    assert read(f"{CLEAN}r-1,fine,\n".encode()) == (
        EXPECTED[1:],
        ["l.csv:5: contradicts l.csv:2; neither is used"],
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no header row"),
        (b"r-1,stuck\n", "no header row"),
        (b"PK\x03\x04\x14\x00\x06\x00", "save as CSV"),
        (CLEAN.encode("cp1252"), "not UTF-8 text"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
        (b'run_id,label,note\nr-1,stuck,"oops\nr-2,fine,"again\n', "l.csv:2: a quotation mark opens here"),
        (b"run_id,label,label\n", "l.csv:1: two columns"),
        (b'run_id,label,note\nr-1,stuck,"oops\nr-2,fine,\n', "l.csv:2: a quotation mark opens here"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(read, data, message):
    with pytest.raises(RunvitalsError, match=message):
        read(data)


def test_a_file_past_the_size_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(label_file, "MAX_LABEL_FILE_BYTES", 20)
    with pytest.raises(RunvitalsError, match="over the limit"):
        read(CLEAN.encode())

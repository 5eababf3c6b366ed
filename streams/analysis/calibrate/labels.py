"""The label file: a CSV that says which runs were stuck."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from runvitals.errors import RunvitalsError
from runvitals.streams.log import Rejection

MAX_LABEL_FILE_BYTES = 64 * 2**20
MAX_ROWS_ABOVE_HEADER = 50

Truth = Literal["stuck", "fine", "unclear"]

_MAX_HEADER_LENGTH = 65_536
_SEPARATORS = ",;\t|"
_TRUTH_OF_WORD: dict[str, Truth] = {
    **dict.fromkeys(("stuck", "stuckloop", "loop", "looping", "stalled"), "stuck"),
    **dict.fromkeys(("fine", "ok", "healthy", "notstuck"), "fine"),
    **dict.fromkeys(("unclear", "unsure", "unknown"), "unclear"),
}
_BLANKS = {"", "na", "nan", "null", "none"}
# A spreadsheet may show 7 as 7.0, 7,00 or 7.00E+00. Three bare decimals could be a thousands separator.
_NUMBER = re.compile(r"\+?\d{1,9}(?:[.,]\d{1,2}|(?:[.,]\d{1,20})?[eE]\+?0*\d)?")


class Label(NamedTuple):
    run_id: str
    truth: Truth
    onset_step: int | None
    place: str


def read_labels(path: Path) -> tuple[list[Label], list[Rejection]]:
    """A row that cannot be used is a rejection, and costs no other row."""
    with path.open("rb") as file:
        data = file.read(MAX_LABEL_FILE_BYTES + 1)
    if len(data) > MAX_LABEL_FILE_BYTES:
        raise RunvitalsError(f"{path}: over the limit of {MAX_LABEL_FILE_BYTES // 2**20} MiB for labels")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RunvitalsError(f"{path}: not UTF-8 text. From a spreadsheet, save as CSV UTF-8") from None
    labels: dict[str, Label] = {}
    rejections, disputed = [], set()
    for place, cells in _records(text, path):
        try:
            label = _label(cells, place)
        except ValueError as error:
            rejections.append(Rejection(place, str(error)))
            continue
        earlier = labels.setdefault(label.run_id, label)
        if (earlier.truth, earlier.onset_step) != (label.truth, label.onset_step):
            disputed.add(label.run_id)
            rejections.append(Rejection(place, f"contradicts {earlier.place}; neither is used"))
    return [label for label in labels.values() if label.run_id not in disputed], rejections


def folded(text: str) -> str:
    """The same however it is capitalised, and however its accents were typed."""
    return unicodedata.normalize("NFKC", text).casefold()


def _records(text: str, path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows under the header that hold a label, as cells by column."""
    lines = io.StringIO(text, newline=None)
    header_line, separator, columns = _find_header(lines, path)
    # Strict, or a quotation mark that never closes would silently turn the rows below into one cell.
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), header_line + 1
    try:
        for row in reader:
            place, line = f"{path}:{line}", header_line + reader.line_num + 1
            cells = dict(zip(columns, map(str.strip, row), strict=False))
            if _word(cells.get("label", "")) not in (*_BLANKS, "label"):
                yield place, cells
    except csv.Error:
        raise RunvitalsError(
            f"{path}:{line}: a quotation mark opens here and does not close its cell"
        ) from None


def _find_header(lines: Iterator[str], path: Path) -> tuple[int, str, list[str]]:
    """Its line, separator and columns. `csv.Sniffer` would be misled by a comma in a note."""
    for number, line in enumerate(islice(lines, MAX_ROWS_ABOVE_HEADER + 1), start=1):
        for separator in _SEPARATORS:
            row = next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True))
            columns = [_word(cell) for cell in row]
            if "runid" in columns and "label" in columns and "\0" not in line:
                if columns.count("runid") > 1 or columns.count("label") > 1:
                    raise RunvitalsError(f"{path}:{number}: two columns are named run_id or label")
                return number, separator, columns
    raise RunvitalsError(
        f"{path}: found no header row with the columns run_id and label. From a spreadsheet, save as CSV"
    )


def _label(cells: dict[str, str], place: str) -> Label:
    if not cells.get("runid"):
        raise ValueError("run_id: missing")
    truth = _TRUTH_OF_WORD.get(_word(cells["label"]))
    if truth is None:
        raise ValueError(f"label: expected stuck, fine or unclear, not {cells['label'][:40]!r}")
    onset = cells.get("onsetstep", "")
    if truth != "stuck" or _word(onset) in _BLANKS:
        return Label(cells["runid"], truth, None, place)
    if not _NUMBER.fullmatch(onset) or not (step := float(onset.replace(",", "."))).is_integer():
        raise ValueError(f"onset_step: expected a whole number in plain digits, not {onset[:40]!r}")
    return Label(cells["runid"], truth, int(step), place)


def _word(text: str) -> str:
    """`Run ID`, `run-id` and `run_id` are one word."""
    return re.sub(r"[\W_]+", "", folded(text))

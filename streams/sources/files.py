"""Finds the files behind a source, and opens them as text."""

import gzip
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from runvitals.errors import RunvitalsError
from runvitals.streams.sources.side_files import sessions_in

_SUFFIX = re.compile(r"\.(?:json|jsonl|ndjson)(?:\.gz)?$", re.IGNORECASE)
_GZIP_MAGIC = b"\x1f\x8b"


class InputFile(NamedTuple):
    name: str
    path: Path | None
    """None for standard input."""
    size: int | None
    """None for a pipe."""


def find_files(spec: str) -> list[InputFile]:
    if spec == "-":
        return [InputFile("stdin", None, None)]
    path = Path(spec)
    try:
        if not path.is_dir():
            size = path.stat().st_size
            return [InputFile(spec, path, size if path.is_file() else None)]
        found = [InputFile(str(file), file, file.stat().st_size) for file in _walk(sessions_in(path))]
    except OSError as error:
        raise RunvitalsError(f"cannot read {error.filename}: {error.strerror}") from None
    if not found:
        raise RunvitalsError(f"{spec} holds no .json, .jsonl or .ndjson file, plain or .gz")
    return found


def name_runs(files: list[InputFile]) -> dict[InputFile, str]:
    """What to call a run that has no id: its file's name, with as many folders as tell the files apart."""
    paths = {file: Path(os.path.abspath(file.path)) for file in files if file.path}
    levels = zip(*(path.parent.parts for path in paths.values()), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names = {file: _SUFFIX.sub("", "/".join(path.parts[shared:])) for file, path in paths.items()}
    return {file: names.get(file, file.name) for file in files}


@contextmanager
def open_text(file: InputFile, count_bytes: Callable[[int], None]) -> Iterator[io.TextIOWrapper]:
    """Bytes that are not text become lone surrogates, so that they cost one value and not the file."""
    with ExitStack() as stack:
        stored = stack.enter_context(file.path.open("rb")) if file.path else sys.stdin.buffer
        data: Any = io.BufferedReader(_Counted(stored, count_bytes), 1 << 18)
        if data.peek(2).startswith(_GZIP_MAGIC):
            data = gzip.GzipFile(fileobj=data)
        yield io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), "surrogateescape")


def _walk(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=_natural_order):
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _walk(entry)
        elif entry.is_file() and _SUFFIX.search(entry.name):
            yield entry


def _natural_order(path: Path) -> list[str | int]:
    """`part-2` comes before `part-10`: a run's events may span both."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", path.name))]


class _Counted(io.RawIOBase):
    def __init__(self, stored: Any, count_bytes: Callable[[int], None]) -> None:
        self._stored = stored
        self._count_bytes = count_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stored.readinto1(buffer)
        self._count_bytes(count)
        return count

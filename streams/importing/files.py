"""Finds the files behind a source, and opens them as text."""

import gzip
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from runvitals.errors import RunvitalsError

_SUFFIX = re.compile(r"\.(?:json|jsonl|ndjson)(?:\.gz)?$", re.IGNORECASE)
_GZIP_MAGIC = b"\x1f\x8b"
_SESSIONS_FOLDER = {".claude": "projects", ".codex": "sessions", ".gemini": "tmp"}
_CLAUDE_FOLDERS = ("subagents", "tool-results", "workflows")
_CLAUDE_NAMES = re.compile(r"agent-.*\.meta\.json|sessions-index\.json")
_SUB_AGENT = re.compile(r"agent-.*\.jsonl(?:\.gz)?")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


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
        found = [InputFile(str(file), file, file.stat().st_size) for file in _walk(_sessions_in(path))]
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


def is_side_file(path: Path | None) -> bool:
    """Coding agents keep settings, indexes and saved tool output beside their sessions: no history."""
    if path is None or _SUB_AGENT.fullmatch(path.name):
        return False
    path = Path(os.path.abspath(path))
    if _CLAUDE_NAMES.fullmatch(path.name) or (path.name == "journal.jsonl" and "subagents" in path.parts):
        return True
    if path.name == "logs.json" and (path.parent / "chats").is_dir():
        return True
    for inner, folder in zip([path, *path.parents], path.parents, strict=False):
        is_claudes = inner.name in _CLAUDE_FOLDERS or _UUID.fullmatch(folder.name)
        if is_claudes and os.path.isfile(f"{folder}.jsonl"):
            return True
        if folder.parts[-3:-1] == (".gemini", "tmp"):
            return inner.name != "chats" and not path.name.startswith("checkpoint-")
    return False


@contextmanager
def open_text(file: InputFile, count_bytes: Callable[[int], None]) -> Iterator[io.TextIOWrapper]:
    with file.path.open("rb") if file.path else nullcontext(sys.stdin.buffer) as stored:
        data: Any = io.BufferedReader(_Counted(stored, count_bytes), 1 << 18)
        yield as_text(gzip.GzipFile(fileobj=data) if data.peek(2).startswith(_GZIP_MAGIC) else data)


def as_text(data: Any) -> io.TextIOWrapper:
    """JSON shows its own encoding. A value with bytes that do not fit it is refused, and costs no other."""
    return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), "surrogateescape")


def _sessions_in(folder: Path) -> Path:
    """Of a program's own folder, which also holds its credentials, only the sessions are opened."""
    inner = folder / _SESSIONS_FOLDER.get(folder.name, "")
    return inner if inner.is_dir() else folder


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

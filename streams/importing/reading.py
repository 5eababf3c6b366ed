"""From the sources that a user names to one stream of items: each in turn, or all as they grow."""

import io
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from math import inf
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import Any

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.streams.importing.files import (
    InputFile,
    as_text,
    find_files,
    is_side_file,
    name_runs,
    open_text,
)
from runvitals.streams.importing.formats import FORMATS, numbered, read_items
from runvitals.streams.importing.importer import Origin
from runvitals.streams.importing.json_values import JsonValues
from runvitals.streams.log import Arrival, ClockReading, Item, Rejection

ReportProgress = Callable[[int, int | None], None]

MAX_FILES = 1000
RECENT_S = 600
"""A file in a folder that has not changed for this long is history, and is left until it changes."""
_LOOK_EVERY_S = 1.0
# Of Claude Code, Codex and Gemini CLI. Any other name is held back until a call of it has returned.
_BUILT_IN_TOOLS = """Agent AskUserQuestion Bash Edit ExitPlanMode Glob Grep Read Skill Task TaskOutput
    WebFetch WebSearch Write apply_patch exec exec_command shell write_stdin replace run_shell_command"""


def read_sources(
    specs: Iterable[str | Path],
    *,
    format: str | None = None,
    since: float | None = None,
    until: float | None = None,
    report_progress: ReportProgress | None = None,
    numbers_events: bool = False,
) -> Iterator[Item]:
    """Streams each source in turn. A missing one raises at once; bad input becomes a `Rejection`.

    Progress is in bytes of all the files, or in records while a topic is read.
    """
    if format is not None and format not in FORMATS:
        raise RunvitalsError(f"unknown format {format!r}; expected one of {', '.join(FORMATS)}")
    sources: list[InputFile | str] = []
    for spec in map(str, specs):
        sources += [spec] if spec.lower().startswith("kafka://") else find_files(spec)
    sources = [one for one in sources if isinstance(one, str) or not is_side_file(one.path)] or sources
    files = [source for source in dict.fromkeys(sources) if isinstance(source, InputFile)]
    shared = Origin("", "", Digester(), numbers_events=numbers_events)

    def read_all() -> Iterator[Item]:
        run_names, count_bytes = name_runs(files), _byte_counter(files, report_progress)
        has_items, fruitless = False, None
        for source in dict.fromkeys(sources):
            if isinstance(source, str):
                from runvitals.streams.log.history import read_topic  # needs the kafka extra

                items = numbered(read_topic(source, since, until, report_progress), shared)
            else:
                origin = replace(shared, name=source.name, run_name=run_names[source])
                items = read_items(JsonValues(open_text(source, count_bytes)), origin, format)
            if (first := next(items, None)) is not None:
                has_items = True
                yield from chain([first], items)
            elif isinstance(source, InputFile) and origin.line:
                fruitless = fruitless or origin
        yield from (problems := list(shared.unread.drain()))
        # Among others, a session in which no model answered is no fault.
        if fruitless and not (has_items or problems):
            problem = f"no run was read: this {fruitless.format} file shows no agent at work"
            yield Rejection(fruitless.name, problem)

    return _between(read_all(), since, until)


def follow_sources(
    specs: Iterable[str], *, format: str | None = None, since: float | None = None, until: float | None = None
) -> Iterator[Item]:
    """Ends only if every source does: a pipe or a gzip file. A missing source raises at once."""
    folders, files = [], []
    for spec in specs:
        if spec.lower().startswith("kafka://"):
            raise RunvitalsError("a topic cannot be followed; name a file, a folder or -")
        if os.path.isdir(spec):
            folders.append(spec)
        else:
            files += find_files(spec)
    return _between(_Following(format).items(files, folders), since, until)


def _byte_counter(files: list[InputFile], report_progress: ReportProgress | None) -> Callable[[int], None]:
    sizes = [file.size for file in files if file.size is not None]
    total = sum(sizes) if len(sizes) == len(files) else None
    done = 0

    def count_bytes(count: int) -> None:
        nonlocal done
        done += count
        if report_progress:
            report_progress(done, total)

    return count_bytes


def _between(items: Iterator[Item], since: float | None, until: float | None) -> Iterator[Item]:
    """A run with no clock lies outside no range, and a policy from before the range is in force in it."""
    first, last = since or 0, inf if until is None else until

    def is_kept(item: Item) -> bool:
        if isinstance(item, ClockReading):
            return item.observed_at <= last
        return not isinstance(item, Arrival) or not item.observed_at or first <= item.observed_at <= last

    return items if since is None and until is None else filter(is_kept, items)


class _Following:
    """Importers pull their lines, so each file has a thread to wait in."""

    def __init__(self, format: str | None) -> None:
        self._format = format
        self._digester = Digester()
        self._items: Queue[Item | Exception | None] = Queue(1000)
        self._names: set[str] = set()
        self._readers = 0

    def items(self, files: list[InputFile], folders: list[str]) -> Iterator[Item]:
        for file, run_name in name_runs(files).items():
            self._start(file, run_name)
        look_at = 0.0
        while folders or self._readers:
            if time.monotonic() >= look_at:
                for folder in folders:
                    self._look_in(folder)
                look_at = time.monotonic() + _LOOK_EVERY_S
            try:
                item = self._items.get(timeout=_LOOK_EVERY_S)
            except Empty:
                continue
            if isinstance(item, Exception):
                raise item
            if item is None:
                self._readers -= 1
            else:
                yield item

    def _look_in(self, folder: str) -> None:
        found: list[InputFile] = []
        with suppress(RunvitalsError):  # It is still empty, or a file went while it was listed.
            found = [file for file in find_files(folder) if not is_side_file(file.path)]
        for file in found:
            if os.path.abspath(file.name) not in self._names and _changed_lately(file.name):
                inside = os.path.relpath(file.name, folder).removesuffix(".gz")
                self._start(file, os.path.splitext(inside)[0])

    def _start(self, file: InputFile, run_name: str) -> None:
        if self._readers >= MAX_FILES:
            raise RunvitalsError(f"{file.name}: over the limit of {MAX_FILES:,} files followed at once")
        self._names.add(os.path.abspath(file.name))
        self._readers += 1
        Thread(target=self._read, args=(file, run_name), daemon=True).start()

    def _read(self, file: InputFile, run_name: str) -> None:
        is_packed = file.name.lower().endswith(".gz")
        try:
            while True:
                origin = Origin(file.name, run_name, self._digester, live=True, numbers_events=True)
                origin.real_tools.update(_BUILT_IN_TOOLS.split())
                text = open_text(file, lambda count: None) if is_packed else _open_live(file)
                for item in chain(read_items(JsonValues(text), origin, self._format), origin.unread.drain()):
                    self._items.put(item)
                if is_packed or file.size is None or not os.access(file.name, os.R_OK):
                    break
                time.sleep(_LOOK_EVERY_S)
            self._items.put(None)
        except Exception as error:
            self._items.put(error)


def _changed_lately(path: str) -> bool:
    try:
        return os.path.getmtime(path) > time.time() - RECENT_S
    except OSError:
        return False


@contextmanager
def _open_live(file: InputFile) -> Iterator[io.TextIOWrapper]:
    # Not `sys.stdin`: Python cannot exit while a thread holds its buffer.
    is_pipe = file.path is None or file.size is None
    raw: Any = io.FileIO(file.path or os.dup(0)) if is_pipe else _GrowingFile(Path(file.name))
    with io.BufferedReader(raw) as data:
        yield as_text(data)


class _GrowingFile(io.RawIOBase):
    """Waits at the end for more. It ends when the file is cut or replaced, and holds it open only to read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode = path.stat().st_ino
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pause_s = 0.05
        while True:
            with suppress(FileNotFoundError):  # A rotated file comes back.
                status = self._path.stat()
                if status.st_ino != self._inode or status.st_size < self._offset:
                    return 0
                if status.st_size > self._offset:
                    with self._path.open("rb", buffering=0) as file:
                        file.seek(self._offset)
                        count = file.readinto(buffer) or 0
                    self._offset += count
                    return count
            time.sleep(pause_s)
            pause_s = min(1.2 * pause_s, _LOOK_EVERY_S)

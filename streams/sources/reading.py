"""From the sources that a user names to one stream of items."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from math import inf
from pathlib import Path

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.streams.records import Arrival, Item, Rejection
from runvitals.streams.sources.files import InputFile, find_files, name_runs, open_text
from runvitals.streams.sources.formats import FORMATS, read_items
from runvitals.streams.sources.importer import Origin
from runvitals.streams.sources.json_values import JsonValues
from runvitals.streams.sources.side_files import is_side_file
from runvitals.streams.sources.unread import UnreadKinds

ReportProgress = Callable[[int, int | None], None]


def read_sources(
    specs: Iterable[str | Path],
    *,
    format: str | None = None,
    since: float | None = None,
    until: float | None = None,
    report_progress: ReportProgress | None = None,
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
    return _read(sources, format, since, until, report_progress)


def _read(
    sources: list[InputFile | str],
    format: str | None,
    since: float | None,
    until: float | None,
    report_progress: ReportProgress | None,
) -> Iterator[Item]:
    files = [source for source in sources if isinstance(source, InputFile)]
    run_names = name_runs(files)
    count_bytes = _byte_counter(files, report_progress)
    digester, unread = Digester(), UnreadKinds()
    has_items, fruitless = False, None
    for source in sources:
        if isinstance(source, str):
            from runvitals.streams.topics.history import read_topic  # needs the kafka extra

            has_items = True
            yield from read_topic(source, since, until, report_progress)
            continue
        origin = Origin(source.name, run_names[source], digester, unread=unread)
        items = read_items(JsonValues(open_text(source, count_bytes)), origin, format)
        if (first := next(items, None)) is not None:
            has_items, items = True, chain([first], items)
            yield from items if since is None and until is None else _between(items, since, until)
        elif origin.line:
            fruitless = fruitless or origin
    problems = list(unread.drain())
    yield from problems
    # Among others, a session in which no model answered is no fault.
    if fruitless and not (has_items or problems):
        yield Rejection(
            fruitless.name, f"no run was read: this {fruitless.format} file shows no agent at work"
        )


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
    """A run with no clock lies outside no range, so it stays."""
    first, last = since or 0, inf if until is None else until
    for item in items:
        if not isinstance(item, Arrival) or not item.observed_at or first <= item.observed_at <= last:
            yield item

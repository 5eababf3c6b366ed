"""From the sources that a user names to one stream of items."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from math import inf
from pathlib import Path

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.streams.records import Arrival, ClockReading, Item, Rejection
from runvitals.streams.sources.files import InputFile, find_files, is_side_file, name_runs, open_text
from runvitals.streams.sources.formats import FORMATS, read_items
from runvitals.streams.sources.importer import Origin
from runvitals.streams.sources.json_values import JsonValues
from runvitals.streams.sources.recorder import EventIds
from runvitals.wire import encode_event

ReportProgress = Callable[[int, int | None], None]

_MOST_NUMBERED_RUNS = 20_000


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
    shared = Origin("", "", Digester(), numbers_events=numbers_events)
    return between(_read(sources, shared, format, since, until, report_progress), since, until)


def _read(
    sources: list[InputFile | str],
    shared: Origin,
    format: str | None,
    since: float | None,
    until: float | None,
    report_progress: ReportProgress | None,
) -> Iterator[Item]:
    sources = list(dict.fromkeys(sources))
    files = [source for source in sources if isinstance(source, InputFile)]
    run_names = name_runs(files)
    count_bytes = _byte_counter(files, report_progress)
    has_items, fruitless = False, None
    for source in sources:
        if isinstance(source, str):
            from runvitals.streams.topics.history import read_topic  # needs the kafka extra

            has_items = True
            yield from numbered(read_topic(source, since, until, report_progress), shared)
            continue
        origin = replace(shared, name=source.name, run_name=run_names[source])
        items = read_items(JsonValues(open_text(source, count_bytes)), origin, format)
        if (first := next(items, None)) is not None:
            has_items = True
            yield from numbered(chain([first], items), origin)
        elif origin.line:
            fruitless = fruitless or origin
    problems = list(shared.unread.drain())
    yield from problems
    # Among others, a session in which no model answered is no fault.
    if fruitless and not (has_items or problems):
        problem = f"no run was read: this {fruitless.format} file shows no agent at work"
        yield Rejection(fruitless.name, problem)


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


def numbered(items: Iterator[Item], origin: Origin) -> Iterator[Item]:
    """If `origin` asks for it, the events of one source that have no id get one."""
    runs: dict[str, EventIds] = {}

    def with_id(item: Item) -> Item:
        if isinstance(item, Arrival) and not (event := item.event).id:
            ids = runs[event.run_id] = runs.pop(event.run_id, EventIds())
            ids.mark(origin.digester, ids.marks or origin.when(event.run_id, event.ts), encode_event(event))
            ids.give(event)
            if len(runs) > _MOST_NUMBERED_RUNS:
                del runs[next(iter(runs))]
        return item

    return map(with_id, items) if origin.numbers_events else items


def between(items: Iterator[Item], since: float | None, until: float | None) -> Iterator[Item]:
    """A run with no clock lies outside no range, and a policy from before the range is in force in it."""
    first, last = since or 0, inf if until is None else until

    def is_kept(item: Item) -> bool:
        if isinstance(item, ClockReading):
            return item.observed_at <= last
        return not isinstance(item, Arrival) or not item.observed_at or first <= item.observed_at <= last

    return items if since is None and until is None else filter(is_kept, items)

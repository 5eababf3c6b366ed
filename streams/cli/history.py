"""Opens the history that a command reads, and reports what it has to reject."""

import asyncio
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from runvitals.amounts import counted
from runvitals.streams.importing.formats import FORMATS
from runvitals.streams.importing.reading import read_sources
from runvitals.streams.log import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.streams.log.policies import order_of
from runvitals.streams.storage.history import read_log
from runvitals.streams.terminal import progress_bar, warn
from runvitals.times import LATEST_TIME

format_option = click.option(
    "--format",
    "source_format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="The format of the files. Without it, their content decides.",
)
sources_argument = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)


class Reading:
    """A source's items, without its rejections."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = items
        self._rejections = 0

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            if isinstance(item, Rejection):
                self.reject(item)
            else:
                yield item

    def arrivals(self) -> Iterator[Arrival]:
        """For the commands that copy events and judge none."""
        for item in self:
            if isinstance(item, Arrival):
                yield item
            elif isinstance(item, Truncation):
                warn(f"{item.place} no longer holds its oldest events, so some runs may lack their start.")

    def reject(self, rejection: Rejection) -> None:
        self._rejections += 1
        warn(str(rejection))

    def exit_if_any_were_rejected(self) -> None:
        if self._rejections:
            warn(f"{counted(self._rejections, 'record')} rejected, as listed above.")
            sys.exit(1)


@contextmanager
def open_history(
    title: str,
    sources: Sequence[str],
    source_format: str | None = None,
    since: float | None = None,
    until: float | None = None,
    data: Path | None = None,
) -> Iterator[Reading]:
    """The store in `data`, or else the sources, under a progress bar with this title."""
    with progress_bar(title) as report:
        yield Reading(
            read_log(data, since, until)
            if data
            else read_sources(sources, format=source_format, since=since, until=until, report_progress=report)
        )


def policies_by_now(sources: Sequence[str], data: Path | None) -> Iterator[Item]:
    """Reading a store or a topic stops at `--until`, and a policy may have been applied since."""
    if data:
        yield from read_log(data, since=LATEST_TIME)
    for url in filter(lambda source: source.lower().startswith("kafka://"), sources):
        from runvitals.kafka.connection import MissingTopic, TopicForbidden  # needs the kafka extra
        from runvitals.streams.log.history import settings_of
        from runvitals.streams.log.policy_topic import policy_in_force

        with suppress(MissingTopic, TopicForbidden):  # a reader may have rights to the events alone
            if policy := asyncio.run(policy_in_force(settings_of(url))):
                yield ClockReading(LATEST_TIME, order_of(policy))

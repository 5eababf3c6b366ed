"""`runvitals watch`."""

import asyncio
import signal
import sys
from collections import Counter
from contextlib import suppress

import click
from rich.text import Text

from runvitals.amounts import counted
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.kafka_options import kafka_options
from runvitals.streams.cli.options import json_option
from runvitals.streams.log.alarms import OpenAlarms
from runvitals.streams.terminal import SEVERITY_STYLE, print_change, stderr, stdout, warn
from runvitals.verdicts import SEVERITY_RANK, Incident, Severity, VerdictChange, encode_verdict

_TOPIC_POLL_S = 0.25


@click.command()
@click.option("--from-start", is_flag=True, help="Begin with all that the topic still holds.")
@click.option("--no-follow", is_flag=True, help="Print what the topic holds, and exit.")
@click.option(
    "--severity",
    type=click.Choice(list(SEVERITY_RANK), case_sensitive=False),
    default="ok",
    help="Show only verdicts this severe or worse, and the changes that end them.",
)
@click.option("--incidents", is_flag=True, help="Show only incidents.")
@json_option
@kafka_options
def command(
    from_start: bool,
    no_follow: bool,
    severity: Severity,
    incidents: bool,
    as_json: bool,
    kafka: KafkaSettings,
) -> None:
    """Follow the alerts and incidents topics until Ctrl-C, with repeats dropped.

    It joins no consumer group and stores nothing, so any number can run.
    """
    screen = _Screen(severity, as_json, incidents)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(_watch(kafka, screen, from_start or no_follow, not no_follow))
    screen.close()


class _Screen:
    def __init__(self, lowest: Severity, as_json: bool, only_incidents: bool) -> None:
        self._only_incidents = only_incidents
        self._as_json = as_json
        self.repeats = 0
        self._lowest_rank = SEVERITY_RANK[lowest]
        self._seen: Counter[Severity] = Counter()
        self._alarms = OpenAlarms(lowest)

    def show(self, changes: list[VerdictChange]) -> None:
        changes = [one for one in changes if isinstance(one, Incident) or not self._only_incidents]
        self._seen.update(change.severity for change in changes)
        for change in filter(self._alarms.follow, changes) if self._lowest_rank else changes:
            if self._as_json:
                sys.stdout.buffer.write(encode_verdict(change) + b"\n")
            else:
                print_change(change)
        sys.stdout.flush()

    def close(self) -> None:
        if self._as_json:
            return
        counts = [
            Text(f"{self._seen[severity]:,} {severity}", SEVERITY_STYLE[severity])
            for severity in reversed(SEVERITY_RANK)
            if self._seen[severity]
        ]
        total = counted(self._seen.total(), "verdict change")
        repeats = f" {counted(self.repeats, 'repeat')} dropped." if self.repeats else ""
        stdout.print(
            Text.assemble("\n", total, ": " if counts else "", Text(", ").join(counts), ".", repeats)
        )


async def _watch(kafka: KafkaSettings, screen: _Screen, from_start: bool, for_ever: bool) -> None:
    from runvitals.kafka.follower import NewVerdicts, follow  # needs the `kafka` extra

    # All that a topic holds is news, if it had to be waited for.
    since = 0 if (for_ever and await _waited_for_topics(kafka)) or from_start else None
    async with follow(kafka, kafka.verdict_topics, new := NewVerdicts(), since=since) as verdicts:
        if for_ever:
            stderr.print(f"Watching {kafka.alerts_topic} at {kafka.broker}. Ctrl-C ends it.", style="dim")
        try:
            async for changes in verdicts.news(warn) if for_ever else verdicts.backlog():
                screen.show(changes)
        finally:
            screen.repeats = new.repeats


async def _waited_for_topics(kafka: KafkaSettings) -> bool:
    """For a `watch` that is started before the first worker."""
    from runvitals.kafka.connection import MissingTopic, partition_counts

    waited = False
    while True:
        try:
            await partition_counts(kafka, kafka.verdict_topics)
            return waited
        except MissingTopic as missing:
            if not waited:
                warn(f"{missing}. Waiting for it.")
            waited = True
        await asyncio.sleep(_TOPIC_POLL_S)

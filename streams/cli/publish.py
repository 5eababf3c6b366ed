"""`runvitals publish`."""

import asyncio
import os
from collections.abc import Iterator
from math import inf

import click
from click.core import ParameterSource

from runvitals.amounts import counted
from runvitals.client.delivery.http import Endpoint, HttpTransport
from runvitals.client.delivery.transport import ServerAway
from runvitals.events import Event, RunStarted
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.history import Reading, format_option, sources_argument
from runvitals.streams.cli.kafka_options import kafka_options, topic_options
from runvitals.streams.cli.options import since_option, until_option
from runvitals.streams.cli.publisher import Publisher
from runvitals.streams.importing.hooks.programs import PROGRAMS
from runvitals.streams.importing.hooks.storage import SessionFolder
from runvitals.streams.importing.reading import follow_sources, read_sources
from runvitals.streams.terminal import progress_bar, stdout, warn

PATIENCE_S = 30


@click.command()
@sources_argument
@click.option(
    "--url", metavar="URL", help="Send to `runvitals serve`, with RUNVITALS_TOKEN, and not to Kafka."
)
@click.option("--follow", is_flag=True, help="Go on with what files, folders and pipes gain, until Ctrl-C.")
@since_option
@until_option
@format_option
@topic_options
@kafka_options
def command(
    sources: tuple[str, ...],
    url: str | None,
    follow: bool,
    since: float | None,
    until: float | None,
    source_format: str | None,
    kafka: KafkaSettings,
) -> None:
    """Send events, transcripts or traces to a server, or to the events topic, created if it is missing.

    A SOURCE is a file (plain or gzip), a folder, - or kafka://HOST:PORT/TOPIC. Only events are sent:
    content is digested here, and unknown fields are dropped. What was sent before counts once. A bad
    line is reported, the rest is sent, and the exit status is 1. Events over ten minutes old raise no
    incident: for those, use `runvitals replay`.
    """
    publisher, destination = _choose_publisher(url, follow, kafka)
    try:
        if follow:
            reading = Reading(follow_sources(sources, format=source_format, since=since, until=until))
            publisher.publish(_unless_hooked(reading, url))
        else:
            with progress_bar("Publishing") as report:
                items = read_sources(
                    sources,
                    format=source_format,
                    since=since,
                    until=until,
                    report_progress=report,
                    numbers_events=True,
                )
                publisher.publish(_unless_hooked(reading := Reading(items), url))
    except KeyboardInterrupt:
        _print_summary(publisher.sent, destination)
        if follow:
            return
        raise
    _print_summary(publisher.sent, destination)
    reading.exit_if_any_were_rejected()


def _unless_hooked(reading: Reading, url: str | None) -> Iterator[Event]:
    """A hook's events have other ids than the transcript's, so with both each step would count twice."""
    programs = {program.agent: name for name, program in PROGRAMS.items()}
    hooked = set()
    for event, _ in reading.arrivals():
        if url and isinstance(event, RunStarted) and event.agent in programs and event.run_id not in hooked:
            mark = SessionFolder(programs[event.agent], event.chain_id or "").mark_of(url)
            if os.path.exists(mark):
                hooked.add(event.run_id)
                warn(f"Left out {event.run_id}, which the hook reports there. To send it, delete {mark}.")
        if event.run_id not in hooked:
            yield event


def _choose_publisher(url: str | None, follow: bool, kafka: KafkaSettings) -> tuple[Publisher, str]:
    if url is None:
        from runvitals.client.delivery.kafka import KafkaTransport  # needs the kafka extra
        from runvitals.kafka.connection import KafkaUnavailable
        from runvitals.streams.log.topics import ensure_events_topic

        asyncio.run(ensure_events_topic(kafka))
        # Kafka's client has been patient already, by the time that it fails.
        publisher = Publisher(KafkaTransport(kafka), KafkaUnavailable, inf if follow else 0)
        return publisher, f"{kafka.events_topic} at {kafka.broker}"
    if click.get_current_context().get_parameter_source("broker") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--url and --broker name two places to send to; give one")
    endpoint = Endpoint.parse(url, os.environ.get("RUNVITALS_TOKEN"))
    return Publisher(HttpTransport(endpoint), ServerAway, inf if follow else PATIENCE_S), str(endpoint)


def _print_summary(sent: int, destination: str) -> None:
    stdout.print(f"Sent {counted(sent, 'event')} to {destination}.")

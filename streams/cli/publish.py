"""`runvitals publish`."""

import asyncio
import os
from math import inf

import click
from click.core import ParameterSource

from runvitals.client.delivery.http import HttpTransport
from runvitals.client.delivery.transport import ServerAway
from runvitals.client.destination import Endpoint
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.arrivals import Arrivals
from runvitals.streams.cli.kafka_options import kafka_options, topic_options
from runvitals.streams.cli.options import since_option, until_option
from runvitals.streams.cli.publisher import Publisher
from runvitals.streams.cli.source_options import format_option, sources_argument
from runvitals.streams.sources.following import follow_sources
from runvitals.streams.sources.reading import read_sources
from runvitals.streams.terminal import counted, progress_bar, stdout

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
    content is digested here, and unknown fields are dropped. A bad line is reported, the rest is sent,
    and the exit status is 1. Events over ten minutes old raise no incident: for those, use
    `runvitals replay --incidents`.
    """
    publisher, destination = _choose_publisher(url, follow, kafka)
    try:
        if follow:
            arrivals = Arrivals(follow_sources(sources, format=source_format, since=since, until=until))
            publisher.publish(arrival.event for arrival in arrivals)
        else:
            with progress_bar("Publishing") as report:
                items = read_sources(
                    sources, format=source_format, since=since, until=until, report_progress=report
                )
                arrivals = Arrivals(items)
                publisher.publish(arrival.event for arrival in arrivals)
    except KeyboardInterrupt:
        _print_summary(publisher.sent, destination)
        if follow:
            return
        raise
    _print_summary(publisher.sent, destination)
    arrivals.exit_if_any_were_rejected()


def _choose_publisher(url: str | None, follow: bool, kafka: KafkaSettings) -> tuple[Publisher, str]:
    if url is None:
        from runvitals.client.delivery.kafka import KafkaTransport  # needs the kafka extra
        from runvitals.kafka.connection import KafkaUnavailable
        from runvitals.streams.topics.creation import ensure_events_topic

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

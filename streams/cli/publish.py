"""`runvitals publish`."""

import click

from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.arrivals import Arrivals
from runvitals.streams.cli.kafka_options import kafka_options, topic_options
from runvitals.streams.cli.options import since_option, until_option
from runvitals.streams.cli.source_options import format_option, sources_argument
from runvitals.streams.sources import read_sources
from runvitals.streams.terminal import counted, progress_bar, stdout


@click.command()
@sources_argument
@since_option
@until_option
@format_option
@topic_options
@kafka_options
def command(
    sources: tuple[str, ...],
    since: float | None,
    until: float | None,
    source_format: str | None,
    kafka: KafkaSettings,
) -> None:
    """Send events, transcripts or traces to the events topic, which is created if it is missing.

    A SOURCE is a file (plain or gzip), a folder, - or kafka://HOST:PORT/TOPIC. Only events are sent:
    content is digested here, and unknown fields are dropped. A bad line is reported, the rest is sent,
    and the exit status is 1.
    """
    from runvitals.streams.topics.publishing import Publisher

    publisher = Publisher(kafka)
    try:
        with progress_bar("Publishing") as report:
            arrivals = Arrivals(
                read_sources(sources, format=source_format, since=since, until=until, report_progress=report)
            )
            publisher.publish(arrival.event for arrival in arrivals)
    except KeyboardInterrupt:
        _print_summary(publisher.sent, kafka)
        raise
    _print_summary(publisher.sent, kafka)
    arrivals.exit_if_any_were_rejected()


def _print_summary(sent: int, kafka: KafkaSettings) -> None:
    stdout.print(f"Sent {counted(sent, 'event')} to {kafka.events_topic} at {kafka.broker}.")

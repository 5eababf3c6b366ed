"""`runvitals export`."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import click
from click.core import ParameterSource
from msgspec.structs import replace

from runvitals.amounts import counted
from runvitals.digests.sealing import Sealer, new_secret
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.history import Reading
from runvitals.streams.cli.kafka_options import kafka_options
from runvitals.streams.cli.options import since_option, until_option
from runvitals.streams.log import ClockReading, Item
from runvitals.streams.log.policies import encode_policy
from runvitals.streams.server.settings import SECRET_FILE
from runvitals.streams.storage.history import read_log
from runvitals.streams.terminal import printable, progress_bar, stderr
from runvitals.wire import encode_event


@click.command()
@since_option
@until_option
@click.option(
    "--data",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read the store of `runvitals serve` in this folder, and not Kafka. The server may be running.",
)
@click.option(
    "--policies/--no-policies", default=True, help="Write the policies in force too, for replay to follow."
)
@kafka_options
def command(
    since: float | None, until: float | None, data: Path | None, policies: bool, kafka: KafkaSettings
) -> None:
    """Write the events topic to standard output as NDJSON, each event with its `observed_at`.

    The output is a source for replay, explain, calibrate and publish. Both times are included. A record
    that is no event is reported, the rest is written, and the exit status is 1.
    """
    if data and click.get_current_context().get_parameter_source("broker") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--data and --broker name two places to read; give one")
    if since is not None and until is not None and since > until:
        raise click.UsageError("--since is after --until")
    sealer = _sealer(data, kafka)
    with progress_bar("Exporting") as report:
        items = read_log(data, since, until) if data else _read_kafka(kafka, since, until, report)
        reading, count = Reading(_writing_policies(items) if policies else items), 0
        for event, observed_at in reading.arrivals():
            sys.stdout.buffer.write(encode_event(sealer.seal(event), observed_at) + b"\n")
            count += 1
        sys.stdout.buffer.flush()
    source = printable(str(data or kafka.events_topic))
    stderr.print(f"Exported {counted(count, 'event')} from {source}.")
    reading.exit_if_any_were_rejected()


def _sealer(data: Path | None, kafka: KafkaSettings) -> Sealer:
    """For what an earlier release stored, or a raw producer sent, under the public key.

    Its key is not the fleet's own, so that a replay keeps apart the digests that the live fold kept apart.
    """
    if data:
        with suppress(OSError):  # an earlier release's folder has none
            return Sealer(f"export:{(data / SECRET_FILE).read_text()}")
    else:
        from runvitals.kafka.connection import MissingTopic, TopicForbidden  # needs the kafka extra
        from runvitals.kafka.secret import fleet_secret

        with suppress(MissingTopic, TopicForbidden):  # a reader may have rights to the events alone
            return Sealer(f"export:{asyncio.run(fleet_secret(kafka))}")
    return Sealer(new_secret())


def _writing_policies(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, ClockReading) and item.policy is not None:
            sys.stdout.buffer.write(encode_policy(replace(item.policy, observed_at=item.observed_at)) + b"\n")
        yield item


def _read_kafka(
    kafka: KafkaSettings, since: float | None, until: float | None, report: Callable[[int, int | None], None]
) -> Iterable[Item]:
    from runvitals.streams.log.history import blocking, read_events

    return blocking(read_events(kafka, since=since, until=until, report_progress=report))

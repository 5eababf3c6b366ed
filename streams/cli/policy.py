"""`runvitals policy apply`."""

import asyncio
from contextlib import closing
from pathlib import Path

import click

from runvitals.client.delivery.http import HttpTransport
from runvitals.client.destination import Endpoint
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.kafka_options import kafka_options
from runvitals.streams.cli.options import EXISTING_FILE, read_policy
from runvitals.streams.records.policies import encode_policy, order_of
from runvitals.streams.terminal import printable, stdout


@click.group()
def command() -> None:
    """Change the policy of running workers, or of a running server."""


@command.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--live", is_flag=True, help="Also move live runs to it, each at its next event.")
@click.option("--url", metavar="URL", help="Send it to this server, and not to Kafka.")
@click.option("--token", envvar="RUNVITALS_TOKEN", show_envvar=True, help="That server's token.")
@kafka_options
def apply(file: Path, live: bool, url: str | None, token: str | None, kafka: KafkaSettings) -> None:
    """Write a policy into the log. From there on it judges new runs, and those that begin afresh.

    A file with a mistake changes nothing. The policy stands until the next one is applied, or until a
    worker or server starts with another --policy than the last.
    """
    policy = read_policy(file)
    order = order_of(policy, live=live)
    if url:
        with closing(HttpTransport(Endpoint.parse(url, token))) as server:
            server.send_policy(encode_policy(order))
    else:
        from runvitals.streams.topics.policies import send_order

        asyncio.run(send_order(kafka, order))
    runs = "new runs, and to live runs at their next event" if live else "new runs"
    stdout.print(f"{policy.id} applies to {runs}, at {printable(url or kafka.broker)}.")

"""`runvitals policy apply` and `runvitals policy show`."""

import asyncio
import getpass
from contextlib import closing, suppress
from pathlib import Path

import click

from runvitals.client.delivery.http import Endpoint, HttpTransport
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.analysis.outputs import as_toml
from runvitals.streams.cli.kafka_options import kafka_options
from runvitals.streams.cli.options import EXISTING_FILE
from runvitals.streams.log.policies import decode_policy, encode_policy, order_of
from runvitals.streams.terminal import printable, stdout
from runvitals.tables.policy import DEFAULT_POLICY, read_policy

_url_option = click.option("--url", metavar="URL", help="Use this server, and not Kafka.")
_token_option = click.option(
    "--token", envvar="RUNVITALS_TOKEN", show_envvar=True, help="That server's token."
)


@click.group()
def command() -> None:
    """Show or change the policy of running workers, or of a running server."""


@command.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--live", is_flag=True, help="Also move live runs to it, each at its next event.")
@_url_option
@_token_option
@kafka_options
def apply(file: Path, live: bool, url: str | None, token: str | None, kafka: KafkaSettings) -> None:
    """Write a policy into the log. From there on it judges new runs, and those that begin afresh.

    A file with a mistake changes nothing. The policy stands until the next one is applied, or until a
    worker or server starts with another --policy than the last.
    """
    policy = read_policy(file)
    order = order_of(policy, live=live)
    with suppress(KeyError, OSError):  # a container's user may have no name
        order = order_of(policy, live=live, by=getpass.getuser())
    if url:
        with closing(HttpTransport(Endpoint.parse(url, token))) as server:
            server.send_policy(encode_policy(order))
    else:
        from runvitals.streams.log.policy_topic import send_order

        asyncio.run(send_order(kafka, order))
    runs = "new runs, and to live runs at their next event" if live else "new runs"
    stdout.print(f"{policy.id} applies to {runs}, at {printable(url or kafka.broker)}.")


@command.command()
@_url_option
@_token_option
@kafka_options
def show(url: str | None, token: str | None, kafka: KafkaSettings) -> None:
    """Print the policy in force, as a file that `apply` and --policy take."""
    if url:
        with closing(HttpTransport(Endpoint.parse(url, token))) as server:
            try:
                policy = decode_policy(server.policy_in_force()).policy
            except ValueError as error:
                raise RunvitalsError(f"{url} sent no policy that this version can read: {error}") from None
    else:
        from runvitals.streams.log.policy_topic import policy_in_force

        policy = asyncio.run(policy_in_force(kafka)) or DEFAULT_POLICY
    click.echo(as_toml(policy, "the policy in force").encode(), nl=False)

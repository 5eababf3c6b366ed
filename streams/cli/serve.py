"""`runvitals serve`"""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.alarm_printer import AlarmPrinter
from runvitals.streams.cli.kafka_options import Command, broker_was_named, kafka_options, topic_options
from runvitals.streams.cli.notify import links_option, routes_option
from runvitals.streams.cli.options import policy_option
from runvitals.streams.cli.service import run_until_stopped
from runvitals.streams.server.settings import ROLES, ServerSettings
from runvitals.streams.terminal import printable
from runvitals.tables.policy import DEFAULT_POLICY


def _setting(name: str, variable: str, help: str, **details: Any) -> Callable[[Command], Command]:
    flag, default = f"--{name.replace('_', '-')}", getattr(ServerSettings, name)
    return click.option(
        flag, default=default, envvar=variable, help=help, show_default=True, show_envvar=True, **details
    )


def _repeated(flag: str, name: str, variable: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, envvar=variable, show_envvar=True, help=help)


@click.command()
@_setting("host", "RUNVITALS_SERVE_HOST", "Any but loopback needs a token.", metavar="ADDRESS")
@_setting("port", "RUNVITALS_SERVE_PORT", "0 picks a free one.", type=click.IntRange(0, 65535), metavar="N")
@_setting("data", "RUNVITALS_DATA", "Where to keep data.", type=click.Path(file_okay=False, path_type=Path))
@policy_option
@routes_option
@links_option
@_repeated("--token", "tokens", "RUNVITALS_TOKEN", "A bearer token with all rights. May be repeated.")
@_repeated(
    "--ingest-token", "ingest_tokens", "RUNVITALS_INGEST_TOKEN", "One that may only send, and read metrics."
)
@_repeated("--named-token", "named_tokens", "RUNVITALS_NAMED_TOKENS", f"NAME:ROLE:SECRET. Roles: {ROLES}.")
@_setting("user_header", "RUNVITALS_USER_HEADER", "In which a proxy names the person.", metavar="NAME")
@_repeated(
    "--trusted-proxy",
    "trusted_proxies",
    "RUNVITALS_TRUSTED_PROXIES",
    "Its address or network, if not loopback.",
)
@_repeated(
    "--allowed-host", "allowed_hosts", "RUNVITALS_ALLOWED_HOSTS", "Answer to no other name, but for loopback."
)
@_setting("retention_days", "RUNVITALS_RETENTION_DAYS", "How long to keep history.", type=float, metavar="N")
@_setting(
    "view_events",
    "RUNVITALS_VIEW_EVENTS",
    "With --broker, how many of the latest events to copy for the runs' timelines.",
    type=click.IntRange(0, 10**12),
    metavar="N",
)
@click.option("--quiet", is_flag=True, envvar="RUNVITALS_QUIET", help="Print no verdicts.")
@topic_options
@kafka_options
def command(quiet: bool, kafka: KafkaSettings, **options: Any) -> None:
    """Run HTTP ingest, the API and the page.

    Without --broker this one process also judges the runs, and keeps them in SQLite. With --broker it
    writes to the events topic, and shows what the workers decide.
    """
    settings = ServerSettings(kafka=kafka if broker_was_named() else None, **options)
    run_until_stopped(_serve(settings, quiet))


async def _serve(settings: ServerSettings, quiet: bool) -> None:
    from runvitals.streams.server.app import open_server  # needs the `serve` extra, which --help does not

    async with open_server(settings) as server:
        changes = server.changes()
        if kafka := settings.kafka:
            judging = f"Events go to {kafka.events_topic} on {kafka.broker}, for the workers to judge."
        else:
            policy = await server.policy_in_force() or DEFAULT_POLICY
            judging = f"Judging by the policy {policy.id}, with data in {settings.data.resolve()}."
        click.echo(f"runvitals is at {server.url}\n{printable(judging)}")
        await asyncio.gather(server.run_forever(), *([] if quiet else [AlarmPrinter().follow(changes)]))

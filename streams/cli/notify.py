"""`runvitals notify`"""

import asyncio
import logging
from pathlib import Path

import click

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.kafka_options import kafka_options, topic_options
from runvitals.streams.cli.notify_options import routes_option
from runvitals.streams.cli.service import run_until_stopped
from runvitals.streams.notify.routes import Routes
from runvitals.streams.terminal import printable
from runvitals.tables.policy.toml_settings import hint

_EVERY_RECEIVER = "*"


@click.command(context_settings={"show_default": True})
@routes_option
@click.option(
    "--test",
    "tested",
    is_flag=False,
    flag_value=_EVERY_RECEIVER,
    metavar="[RECEIVER]",
    help="Send a test to every receiver, or to this one, and exit. It needs no Kafka.",
)
@click.option(
    "--data",
    default="runvitals-data",
    envvar="RUNVITALS_DATA",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep what is still to be sent.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="RUNVITALS_NOTIFY_HOST",
    show_envvar=True,
    metavar="ADDRESS",
    help="Where to serve health and metrics.",
)
@click.option(
    "--port",
    default=8789,
    envvar="RUNVITALS_NOTIFY_PORT",
    show_envvar=True,
    type=click.IntRange(0, 65535),
    metavar="N",
    help="0 picks a free one.",
)
@topic_options
@kafka_options
def command(
    routes: Routes | None, tested: str | None, data: Path, host: str, port: int, kafka: KafkaSettings
) -> None:
    """Deliver verdicts and incidents to Alertmanager, PagerDuty, Slack, webhooks and Apprise.

    Run one of it for each routes file. Without Kafka, give --routes to `runvitals serve`.
    """
    if routes is None:
        raise click.UsageError("Missing option '--routes'.")
    if tested is not None:
        _test(routes, tested)
        return
    from runvitals.streams.notify.service import notify  # needs extras, which --help does not

    logging.getLogger("runvitals").setLevel(logging.INFO)
    run_until_stopped(notify(routes, kafka, data, host, port))


def _test(routes: Routes, tested: str) -> None:
    from runvitals.streams.notify.notifier import send_test

    if tested not in (*routes.receiver, _EVERY_RECEIVER):
        raise click.BadParameter(f"no such receiver; {hint(tested, routes.receiver)}", param_hint="--test")
    names = list(routes.receiver) if tested == _EVERY_RECEIVER else [tested]

    async def send_all() -> list[str | None]:
        return await asyncio.gather(*(send_test(routes, name) for name in names))

    problems = asyncio.run(send_all())
    for name, problem in zip(names, problems, strict=True):
        click.echo(printable(f"{name}: {problem or 'delivered'}"))
    if failed := sum(problem is not None for problem in problems):
        raise RunvitalsError(f"{failed} of {len(names)} tests were not delivered")

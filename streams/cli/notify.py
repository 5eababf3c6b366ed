"""`runvitals notify`"""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.decorators import FC

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.kafka_options import kafka_options, topic_options
from runvitals.streams.cli.options import EXISTING_FILE
from runvitals.streams.cli.service import run_until_stopped
from runvitals.streams.links import Templates, parse_links
from runvitals.streams.notify.routes import Routes
from runvitals.streams.terminal import printable
from runvitals.tables.policy.toml_settings import hint

_EVERY_RECEIVER = "*"
_FOLDER = click.Path(file_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)


def _setting(flag: str, variable: str, default: object, help: str, **details: Any) -> Callable[[FC], FC]:
    return click.option(flag, default=default, envvar=variable, show_envvar=True, help=help, **details)


def _to_routes(ctx: click.Context, param: click.Parameter, path: Path | None) -> Routes | None:
    if path is None:
        return None
    from runvitals.streams.notify.routes_file import read_routes  # needs extras, which --help does not

    return read_routes(path)


routes_option = click.option(
    "--routes",
    type=EXISTING_FILE,
    envvar="RUNVITALS_ROUTES",
    callback=_to_routes,
    help="A routes file: which verdicts and incidents go to which pager, chat or webhook.",
)
links_option = click.option(
    "--link",
    "links",
    metavar="NAME=URL",
    multiple=True,
    envvar="RUNVITALS_LINKS",
    show_envvar=True,
    callback=lambda ctx, param, given: parse_links(given),
    help="A link out from each run and alarm, such as trace=https://HOST/traces/{trace_id}. May be repeated.",
)


@click.command(context_settings={"show_default": True})
@routes_option
@links_option
@click.option(
    "--test",
    "tested",
    is_flag=False,
    flag_value=_EVERY_RECEIVER,
    metavar="[RECEIVER]",
    help="Send a test to every receiver, or to this one, and exit. It needs no Kafka.",
)
@_setting("--data", "RUNVITALS_DATA", "runvitals-data", "Where to keep the queue.", type=_FOLDER)
@_setting("--host", "RUNVITALS_NOTIFY_HOST", "127.0.0.1", "For health and metrics.", metavar="ADDRESS")
@_setting("--port", "RUNVITALS_NOTIFY_PORT", 8789, "0 picks a free one.", type=_PORT, metavar="N")
@topic_options
@kafka_options
def command(
    routes: Routes | None,
    links: Templates,
    tested: str | None,
    data: Path,
    host: str,
    port: int,
    kafka: KafkaSettings,
) -> None:
    """Deliver verdicts and incidents to Alertmanager, PagerDuty, Slack, webhooks and Apprise.

    Run one of it for each routes file. Without Kafka, give --routes to `runvitals serve`.
    """
    if routes is None:
        raise click.UsageError("Missing option '--routes'.")
    routes.links = links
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

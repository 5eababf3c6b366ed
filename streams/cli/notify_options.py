"""The option that `notify` and `serve` share."""

from pathlib import Path

import click

from runvitals.streams.cli.options import EXISTING_FILE
from runvitals.streams.notify.routes import Routes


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

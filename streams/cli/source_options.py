"""The argument and options of every command that reads history."""

import click

from runvitals.streams.sources.formats import FORMATS

sources_argument = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
format_option = click.option(
    "--format",
    "source_format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="The format of the files. Without it, their content decides.",
)

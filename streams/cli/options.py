"""Options that several commands share."""

from pathlib import Path

import click

from runvitals.tables.policy import Policy, read_policy
from runvitals.times import LATEST_TIME, parse_time


def to_policy(ctx: click.Context, param: click.Parameter, path: Path | None) -> Policy | None:
    """None leaves the policy in force."""
    return read_policy(path) if path else None


def _to_time(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        seconds = parse_time(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not 0 <= seconds <= LATEST_TIME:
        raise click.BadParameter("out of range; epoch times are in seconds, not milliseconds")
    return seconds


EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

policy_option = click.option(
    "--policy",
    type=EXISTING_FILE,
    envvar="RUNVITALS_POLICY",
    callback=to_policy,
    help="A policy file. Without one, the policy in force applies, or else the defaults.",
)
since_option = click.option(
    "--since", metavar="TIME", callback=_to_time, help="Skip what was observed before this time."
)
until_option = click.option(
    "--until", metavar="TIME", callback=_to_time, help="Skip what was observed after this time."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")

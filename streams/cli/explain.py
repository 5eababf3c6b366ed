"""`runvitals explain`."""

from typing import Any

import click

from runvitals.streams.analysis.replay.explanation import Explanation
from runvitals.streams.cli.history import format_option, open_history, sources_argument
from runvitals.streams.cli.options import json_option, policy_option, since_option, until_option
from runvitals.tables.policy import Policy


@click.command()
@click.argument("run_id")
@sources_argument
@policy_option
@since_option
@until_option
@format_option
@json_option
def command(run_id: str, policy: Policy | None, as_json: bool, **history: Any) -> None:
    """Show one run's events and verdicts as a timeline, then its loops, spend, guard and incidents.

    Digests are numbered as they first appear, so that repeats stand out. SOURCE is as for replay.
    """
    with open_history("Reading", **history) as reading:
        explanation = Explanation(run_id, reading, policy, history["until"])
    if as_json:
        click.echo(b"\n".join(explanation.json_lines()))
    else:
        explanation.print()
    reading.exit_if_any_were_rejected()

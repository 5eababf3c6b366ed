"""`runvitals replay`."""

import sys
from typing import Any

import click
import msgspec

from runvitals.amounts import counted
from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.document import print_blocks
from runvitals.streams.analysis.replay import summary
from runvitals.streams.analysis.replay.comparison import AFTER, diff, side_by_side
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.analysis.replay.guard_trial import GuardTrial
from runvitals.streams.cli.history import format_option, open_history, sources_argument
from runvitals.streams.cli.options import (
    EXISTING_FILE,
    json_option,
    policy_option,
    since_option,
    to_policy,
    until_option,
)
from runvitals.streams.terminal import warn
from runvitals.tables.policy import Policy
from runvitals.verdicts import SEVERITY_RANK, Incident, Severity

SEVERITY_REACHED = 3


@click.command()
@sources_argument
@policy_option
@click.option(
    "--against",
    metavar="OTHER_POLICY",
    type=EXISTING_FILE,
    callback=to_policy,
    help="List the verdicts that changing to this policy would add, drop or move.",
)
@since_option
@until_option
@format_option
@click.option("--all", "show_all", is_flag=True, help="Show ok and info verdicts too, as --json does.")
@click.option("--guard", is_flag=True, help="Say what a guard would have done, and what it would have saved.")
@click.option(
    "--stop-after",
    type=click.IntRange(min=0),
    default=3,
    show_default=True,
    metavar="N",
    help="With --guard: the further steps without recovery after which it stops a run.",
)
@click.option("--incidents", is_flag=True, help="Give only incidents: the verdicts about groups of runs.")
@click.option(
    "--fail-on",
    type=click.Choice(list(SEVERITY_RANK), case_sensitive=False),
    help=f"Exit {SEVERITY_REACHED} if a verdict, or with --against a difference, reaches this severity.",
)
@json_option
def command(
    policy: Policy | None,
    against: Policy | None,
    show_all: bool,
    guard: bool,
    stop_after: int,
    incidents: bool,
    fail_on: Severity | None,
    as_json: bool,
    **history: Any,
) -> None:
    """Judge recorded history, and write to no topic.

    A SOURCE is a file (plain or gzip), a folder, - or kafka://HOST:PORT/TOPIC. The clock stops at the
    last record, or runs on to --until. Exits 1 if any input was rejected, or if --fail-on finds no
    run, or one that it cannot judge.
    """
    if guard and (against or incidents or fail_on):
        raise click.UsageError("--guard cannot be combined with --against, --incidents or --fail-on")
    seen, blind = set[Severity](), summary.NotJudged()
    until, is_cut = history["until"], history["since"] is not None
    with open_history("Replaying", **history) as reading:
        replay = Replay(policy, until, reading.reject, is_cut, incidents=not guard)
        if guard:
            trial = GuardTrial(replay, stop_after).run(reading)
            if as_json:
                click.echo(msgspec.json.encode(trial.as_json()))
            else:
                print_blocks(trial.in_words())
        elif against:
            both = side_by_side(reading, replay, Replay(against, until, incidents=True))
            records = ((side, one if side == AFTER else blind.note(one)) for side, one in both)
            found = diff(pair for pair in records if isinstance(pair[1], Incident) or not incidents)
            seen = (
                summary.write_differences(found)
                if as_json
                else summary.print_differences(found, replay, against, show_all)
            )
        else:
            changes = (
                one
                for one in map(blind.note, replay.run(reading))
                if isinstance(one, Incident) or not incidents
            )
            seen = (
                summary.write_changes(changes)
                if as_json
                else summary.print_changes(changes, replay, blind, show_all)
            )
    for line in blind.in_words():
        warn(line)
    summary.warn_of_lost_starts(replay)
    reading.exit_if_any_were_rejected()
    if fail_on and not replay.runs:
        raise RunvitalsError("nothing was judged, as no run was read")
    if fail_on and any(SEVERITY_RANK[severity] >= SEVERITY_RANK[fail_on] for severity in seen):
        sys.exit(SEVERITY_REACHED)
    if fail_on and blind.runs:
        raise RunvitalsError(f"{counted(len(blind.runs), 'run')} could not be judged")

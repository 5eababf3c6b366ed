"""`runvitals replay`."""

import sys
from collections.abc import Iterable

import click
import msgspec
import orjson

from runvitals.errors import RunvitalsError
from runvitals.streams.cli import replay_report
from runvitals.streams.cli.guard_report import print_trial
from runvitals.streams.cli.options import (
    EXISTING_FILE,
    json_option,
    policy_option,
    since_option,
    to_policy,
    unless_defaulted,
    until_option,
)
from runvitals.streams.cli.source_options import format_option, sources_argument
from runvitals.streams.records import Arrival, ClockReading
from runvitals.streams.replay.comparison import Difference, compare
from runvitals.streams.replay.engine import Replay
from runvitals.streams.replay.guard_trial import GuardTrial
from runvitals.streams.replay.tally import Tally
from runvitals.streams.sources import read_sources
from runvitals.streams.terminal import print_change, progress_bar, warn
from runvitals.tables.guarding import Permission
from runvitals.tables.policy import Policy
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.verdicts import SEVERITY_RANK, Incident, Severity, VerdictChange, encode_verdict

INPUT_REJECTED = 1
SEVERITY_REACHED = 3


@click.command()
@sources_argument
@policy_option
@click.option(
    "--against",
    metavar="OTHER_POLICY",
    type=EXISTING_FILE,
    callback=lambda ctx, param, path: path and to_policy(ctx, param, path),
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
    sources: tuple[str, ...],
    policy: Policy,
    against: Policy | None,
    since: float | None,
    until: float | None,
    source_format: str | None,
    show_all: bool,
    guard: bool,
    stop_after: int,
    incidents: bool,
    fail_on: Severity | None,
    as_json: bool,
) -> None:
    """Judge recorded history, and write to no topic.

    A SOURCE is a file (plain or gzip), a folder, - or kafka://HOST:PORT/TOPIC. The clock stops at the
    last record, or runs on to --until. Exits 1 if any input was rejected, or if --fail-on finds no run.
    """
    if guard and (against or incidents or fail_on):
        raise click.UsageError("--guard cannot be combined with --against, --incidents or --fail-on")
    given = unless_defaulted(policy)
    replay = Replay(given, until, lambda rejection: warn(str(rejection)), since is not None, incidents=True)
    tally = Tally()
    with progress_bar("Replaying") as report:
        items = read_sources(sources, format=source_format, since=since, until=until, report_progress=report)
        if guard:
            trial = GuardTrial(given, Permission(stop_after=stop_after, stop_over_budget=True))
            for item in items:
                if not isinstance(item, Arrival | ClockReading):
                    replay.feed(item)
                elif until is None or item.observed_at <= until:
                    trial.feed(item)
            print_trial(trial, stop_after, as_json)
        elif against is not None:
            differences = compare(items, replay, Replay(against, until, incidents=True))
            differences = [
                one for one in differences if isinstance(one.changes[0], Incident) or not incidents
            ]
            seen = _show_differences(differences, as_json, show_all)
        else:
            changes = (one for one in replay.run(items) if isinstance(one, Incident) or not incidents)
            seen = _write_changes(changes) if as_json else _show_changes(changes, tally, show_all)
    if not (as_json or guard):
        if against is None:
            replay_report.print_summary(replay, tally)
        else:
            replay_report.print_comparison_summary(replay, against, differences)
    replay_report.print_caveats(replay)
    if replay.rejections:
        sys.exit(INPUT_REJECTED)
    if fail_on and not replay.runs:
        raise RunvitalsError("nothing was judged, as no run was read")
    if fail_on and any(SEVERITY_RANK[severity] >= SEVERITY_RANK[fail_on] for severity in seen):
        sys.exit(SEVERITY_REACHED)


def _write_changes(changes: Iterable[VerdictChange]) -> set[Severity]:
    seen: set[Severity] = set()
    for change in changes:
        seen.add(change.severity)
        sys.stdout.buffer.write(encode_verdict(change) + b"\n")
    sys.stdout.buffer.flush()
    return seen


def _show_changes(changes: Iterable[VerdictChange], tally: Tally, show_all: bool) -> set[Severity]:
    seen: set[Severity] = set()
    for change in changes:
        seen.add(change.severity)
        if tally.add(change) or show_all:
            print_change(change)
    return seen


def _show_differences(differences: list[Difference], as_json: bool, show_all: bool) -> set[Severity]:
    for difference in differences:
        if as_json:
            click.echo(orjson.dumps(msgspec.to_builtins({"v": 1} | difference._asdict())))
        elif show_all or needs_a_person(difference.severity):
            replay_report.print_difference(difference)
    return {difference.severity for difference in differences}

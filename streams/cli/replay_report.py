"""What `replay` tells a person, beside the verdicts."""

from collections import Counter

from rich.table import Table
from rich.text import Text

from runvitals.streams.replay.comparison import Difference
from runvitals.streams.replay.engine import Replay
from runvitals.streams.replay.tally import Tally
from runvitals.streams.terminal import SEVERITY_STYLE, check_name, counted, printable, stdout, warn
from runvitals.tables.policy import Policy
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.times import parse_time
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange

_KIND_STYLE = {"added": "red", "dropped": "green", "moved": "yellow"}


def print_summary(replay: Replay, tally: Tally) -> None:
    if not replay.runs:
        stdout.print("\nNothing was judged: no run was read.")
        return
    incidents = f" and {counted(len(tally.incidents), 'incident')}" if tally.incidents else ""
    stdout.print(f"\n{_extent(replay)}. {counted(len(tally.runs), 'run')}{incidents} needed a person.")
    if not tally.raised:
        return
    table = Table("verdict", "check", "severity", box=None, padding=(0, 1))
    table.add_column("raised", justify="right")
    table.add_column("still open", justify="right")
    still_open = tally.still_open()
    for alarm, count in sorted(tally.raised.most_common(), key=lambda row: -SEVERITY_RANK[row[0][0]]):
        severity, check, verdict = alarm
        name = Text(verdict, SEVERITY_STYLE[severity])
        table.add_row(name, check, severity, f"{count:,}", f"{still_open[alarm]:,}")
    stdout.print(table)
    stdout.print("For one run's timeline: runvitals explain RUN_ID SOURCE", style="dim")


def print_difference(difference: Difference) -> None:
    change = difference.changes[-1]
    places = " -> ".join(map(_place, difference.changes))
    stdout.print(
        Text.assemble(
            (f"{difference.kind:8}", _KIND_STYLE[difference.kind]),
            (f"{'incident' if isinstance(change, Incident) else printable(change.run_id)} ", "bold"),
            f"{check_name(change)} {change.to} ({places}): {printable(change.reason)}",
        )
    )


def print_comparison_summary(replay: Replay, against: Policy, differences: list[Difference]) -> None:
    alarms = [difference for difference in differences if needs_a_person(difference.severity)]
    kinds = Counter(difference.kind for difference in alarms)
    runs = counted(len({difference.changes[0].run_id for difference in alarms}), "run")
    stdout.print(
        f"\n{_extent(replay)}.\nAt warning or above, {against.id} would add {kinds['added']:,}, "
        f"drop {kinds['dropped']:,} and move {kinds['moved']:,}, in {runs}."
    )
    if quiet := len(differences) - len(alarms):
        stdout.print(f"Below warning: {counted(quiet, 'difference')}, which --all lists.", style="dim")


def print_caveats(replay: Replay) -> None:
    if replay.runs_without_start:
        runs = counted(replay.runs_without_start, "run")
        warn(f"{runs} may have begun before this history does, and so may be judged otherwise than live.")
    if replay.rejections and replay.events:
        warn(f"{counted(replay.rejections, 'record')} rejected, as listed above. The rest was judged.")


def _extent(replay: Replay) -> str:
    read = f"{counted(replay.events, 'event')} of {counted(replay.runs, 'run')}"
    return f"{read} with {counted(replay.actions, 'tool call')}, judged by {replay.policy.id}"


def _place(change: VerdictChange) -> str:
    parts: list[str] = [change.severity]
    if parse_time(change.at):
        parts.append(change.at)
    if "step" in change.evidence:
        parts.append(f"step {change.evidence['step']}")
    return ", ".join(parts)

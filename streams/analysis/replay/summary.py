"""What `replay` prints. Each function that prints verdicts returns their severities."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from rich.text import Text

from runvitals.amounts import counted, listed
from runvitals.streams.analysis.document import Cell, Table, print_blocks
from runvitals.streams.analysis.replay.comparison import Difference, raises_an_alarm
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.importing.otlp.blindness import advice_for
from runvitals.streams.log.alarms import AlarmKey, OpenAlarms, alarm_key
from runvitals.streams.terminal import check_name, print_change, printable, stdout, warn, whose
from runvitals.tables.policy import Policy
from runvitals.times import parse_time
from runvitals.verdicts import (
    SEVERITY_RANK,
    Incident,
    Severity,
    VerdictChange,
    encode_verdict,
    needs_a_person,
)

_MOST_AGENTS = 20
_KIND_STYLE = {"added": "red", "dropped": "green", "moved": "yellow"}


class NotJudged:
    """The runs of which over half the calls showed too little, as their `loop` records tell."""

    def __init__(self) -> None:
        self.runs: dict[str, tuple[str | None, str]] = {}

    def note(self, change: VerdictChange) -> VerdictChange:
        if change.evidence.get("not_judged"):
            self.runs[change.run_id] = change.agent, advice_for(change.labels)
        elif change.check == "loop" and change.to in ("working", "stuck_loop", "ended"):
            self.runs.pop(change.run_id, None)
        return change

    def in_words(self) -> Iterator[str]:
        by_cause = defaultdict(list)
        for run_id, cause in self.runs.items():
            by_cause[cause].append(run_id)
        for (agent, advice), own in list(by_cause.items())[:_MOST_AGENTS]:
            runs = counted(len(own), "run") + (f" of {agent}" if agent else "")
            yield printable(f"Not judged: {runs} ({listed(own)}), as most calls showed too little. {advice}")


def write_changes(changes: Iterable[VerdictChange]) -> set[Severity]:
    seen: set[Severity] = set()
    for change in changes:
        seen.add(change.severity)
        sys.stdout.buffer.write(encode_verdict(change) + b"\n")
    sys.stdout.buffer.flush()
    return seen


def print_changes(
    changes: Iterable[VerdictChange], replay: Replay, blind: NotJudged, show_all: bool
) -> set[Severity]:
    """Each that raises an alarm or ends one, and then a count of those that needed a person."""
    seen, alarms = set[Severity](), OpenAlarms()
    raised, runs, incidents = Counter[tuple[Severity, str, str]](), set[str](), set[AlarmKey]()
    for change in changes:
        seen.add(change.severity)
        if raises_an_alarm(change):
            raised[change.severity, change.check, change.to] += 1
            if isinstance(change, Incident):
                incidents.add(alarm_key(change))
            else:
                runs.add(change.run_id)
        if alarms.follow(change) or show_all:
            print_change(change)
    if not replay.runs:
        stdout.print("\nNothing was judged: no run was read.")
        return seen
    also = f" and {counted(len(incidents), 'incident')}" if incidents else ""
    but = f", and {len(blind.runs):,} could not be judged" if blind.runs else ""
    stdout.print(f"\n{_extent(replay)}. {counted(len(runs), 'run')}{also} needed a person{but}.")
    still_open = Counter((one.severity, one.check, one.to) for one in alarms.standing.values())
    rows: list[list[Cell | str]] = [
        [
            Cell(verdict, tone=severity),
            check,
            severity,
            f"{count:,}",
            f"{still_open[severity, check, verdict]:,}",
        ]
        for (severity, check, verdict), count in sorted(
            raised.most_common(), key=lambda row: -SEVERITY_RANK[row[0][0]]
        )
    ]
    if rows:
        hint = "For one run's timeline: runvitals explain RUN_ID SOURCE"
        print_blocks([Table("", hint, ("verdict", "check", "severity", "raised", "still open"), rows)])
    return seen


def write_differences(differences: list[Difference]) -> set[Severity]:
    for difference in differences:
        sys.stdout.buffer.write(msgspec.json.encode({"v": 1} | difference._asdict()) + b"\n")
    return {difference.severity for difference in differences}


def print_differences(
    differences: list[Difference], replay: Replay, against: Policy, show_all: bool
) -> set[Severity]:
    alarms = [difference for difference in differences if needs_a_person(difference.severity)]
    for difference in differences if show_all else alarms:
        change, places = difference.changes[-1], " -> ".join(map(_place, difference.changes))
        what = f"{check_name(change)} {change.to} ({places}): {printable(change.reason)}"
        stdout.print(
            Text.assemble((f"{difference.kind:8}", _KIND_STYLE[difference.kind]), whose(change), what)
        )
    kinds = Counter(difference.kind for difference in alarms)
    runs = counted(len({difference.changes[0].run_id for difference in alarms}), "run")
    stdout.print(
        f"\n{_extent(replay)}.\nAt warning or above, {against.id} would add {kinds['added']:,}, "
        f"drop {kinds['dropped']:,} and move {kinds['moved']:,}, in {runs}."
    )
    if quiet := len(differences) - len(alarms):
        stdout.print(f"Below warning: {counted(quiet, 'difference')}, which --all lists.", style="dim")
    return {difference.severity for difference in differences}


def warn_of_lost_starts(replay: Replay) -> None:
    if replay.runs_without_start:
        runs = counted(replay.runs_without_start, "run")
        warn(f"{runs} may have begun before this history does, and so may be judged otherwise than live.")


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

"""What `calibrate` tells a person."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rich.table import Column, Table
from rich.text import Text

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.caveats import caveats
from runvitals.streams.calibrate.feedback.advice import sentences, title
from runvitals.streams.calibrate.grids import Grid, summary
from runvitals.streams.calibrate.recommendation import recommend
from runvitals.streams.calibrate.wording import extent
from runvitals.streams.terminal import printable, stdout

_WIDTH_IN_A_FILE = 240


class Files(NamedTuple):
    """`data` is the store that was read, if no source was named."""

    data: Path | None
    start: Path | None
    out: Path
    remedied: Path | None
    report: Path


def print_results(calibration: Calibration, sources: Sequence[str], files: Files) -> None:
    advised, advice, reason = recommend(calibration)
    stdout.print(printable(f"{extent(calibration.history, sources)}, starting from {calibration.start.id}."))
    stdout.print(Text.assemble("\n", (advice, "bold"), f" {reason}"))
    for grid in summary(calibration):
        print_grid(grid)
    remedies = calibration.remedies
    for remedy in remedies.found:
        stdout.print(f"\nMarked as a false alarm: {printable(title(remedy))}", style="bold")
        for sentence in sentences(remedy, remedies):
            stdout.print(f" {printable(sentence)}")
    for caveat in caveats(calibration):
        stdout.print(f"\n{printable(caveat)}", style="yellow")
    unchanged = " (the starting policy, unchanged)" if calibration.chosen is calibration.start else ""
    stdout.print(f"\nReport: {printable(str(files.report))}")
    stdout.print(f"Policy: {printable(str(files.out))}{unchanged}")
    if remedies.policy != remedies.start:
        stdout.print(f"Remedied policy: {printable(str(files.remedied))}")
    if advised != "starting":
        _print_next_steps((advised == "remedied" and files.remedied) or files.out, sources, files)


def _print_next_steps(policy: Path, sources: Sequence[str], files: Files) -> None:
    start = ["--policy", str(files.start)] if files.start else []
    export = f"runvitals export --data {shlex.quote(str(files.data))} | " if files.data else ""
    replay = ["runvitals", "replay", *(["-"] if files.data else sources), *start, "--against", str(policy)]
    stdout.print(printable(f"To see the verdicts that it changes: {export}{shlex.join(replay)}"), style="dim")
    apply = shlex.join(
        ["runvitals", "policy", "apply", str(policy), *(["--url", "URL"] if files.data else [])]
    )
    stdout.print(printable(f"To adopt it: {apply}"), style="dim")


def print_grid(grid: Grid) -> None:
    if not stdout.is_terminal:
        stdout.width = _WIDTH_IN_A_FILE
    columns = (Column(heading, overflow="fold") for heading in grid.header)
    table = Table(*columns, box=None, padding=(0, 1), header_style="dim")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    stdout.print(f"\n{grid.title}", style="bold")
    stdout.print(table)
    stdout.print(grid.note, style="dim")

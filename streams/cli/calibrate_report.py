"""What `calibrate` tells a person."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.table import Column, Table
from rich.text import Text

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.caveats import caveats
from runvitals.streams.calibrate.grids import Grid, summary
from runvitals.streams.calibrate.wording import extent
from runvitals.streams.terminal import printable, stdout

_WIDTH_IN_A_FILE = 240


def print_results(
    calibration: Calibration, sources: Sequence[str], start_path: Path | None, out: Path, report: Path
) -> None:
    stdout.print(printable(f"{extent(calibration.history, sources)}."))
    for grid in summary(calibration):
        print_grid(grid)
    for caveat in caveats(calibration):
        stdout.print(f"\n{printable(caveat)}", style="yellow")
    unchanged = calibration.chosen is calibration.start
    stdout.print(f"\nReport: {printable(str(report))}")
    stdout.print(f"Policy: {printable(str(out))}{' (the starting policy, unchanged)' if unchanged else ''}")
    if not unchanged:
        start = ["--policy", str(start_path)] if start_path else []
        preview = shlex.join(["runvitals", "replay", *sources, *start, "--against", str(out)])
        stdout.print(printable(f"To see the verdicts that it changes: {preview}"), style="dim")


def print_grid(grid: Grid) -> None:
    if not stdout.is_terminal:
        stdout.width = _WIDTH_IN_A_FILE
    columns = (Column(title, overflow="fold") for title in grid.header)
    table = Table(*columns, box=None, padding=(0, 1), header_style="dim")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    stdout.print(f"\n{grid.title}", style="bold")
    stdout.print(table)
    stdout.print(grid.note, style="dim")

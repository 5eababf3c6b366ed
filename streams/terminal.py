"""Output for a person: colour on a terminal, and users' text kept as text."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from runvitals.times import format_time
from runvitals.verdicts import Incident, Severity, VerdictChange, needs_a_person

SEVERITY_STYLE: dict[Severity, str] = {
    "ok": "green",
    "info": "cyan",
    "warning": "yellow",
    "critical": "bold red",
}

_NO_CLOCK = format_time(0)

stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(message: str) -> None:
    stderr.print(Text(printable(message), style="yellow"))


def when(at: str) -> Text:
    """The time column, to the second. A run with no clock has none."""
    return Text("" if at == _NO_CLOCK else printable(f"{at[:19]}Z "), "dim")


def check_name(change: VerdictChange) -> str:
    subject = change.group if isinstance(change, Incident) else change.subject
    return printable(f"{change.check}/{subject}" if subject else change.check)


def whose(change: VerdictChange) -> Text:
    return Text(f"{'incident' if isinstance(change, Incident) else printable(change.run_id)} ", "bold")


def print_change(change: VerdictChange, *, named: bool = True) -> None:
    """The verdict and its reason and, at warning or above, the next action on a second line."""
    style, at = SEVERITY_STYLE[change.severity], when(change.at)
    text = Text.assemble(at, (f"{change.severity:9} ", style), whose(change) if named else "")
    text += Text.assemble(
        f"{check_name(change)} ", (printable(change.to), style), ": ", printable(change.reason)
    )
    if needs_a_person(change.severity):
        text.append(f"\n{'':{len(at) + 10}}-> {printable(change.next_action)}", style="dim")
    stdout.print(text)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yields `report(done, total)`. The bar shows only on a terminal, and goes when the work ends."""
    if not stderr.is_terminal:
        yield lambda done, total: None
        return
    with Progress(console=stderr, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)

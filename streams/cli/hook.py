"""`runvitals hook`. The script sends a hook straight to `run_hook`; here are its help and `install`."""

import shlex
import shutil
import sys
from pathlib import Path

import click
from rich.text import Text

from runvitals.client.delivery.http import Endpoint
from runvitals.streams.cli.options import EXISTING_FILE
from runvitals.streams.importing.hooks.installing import SettingsChange, usual_settings
from runvitals.streams.importing.hooks.programs import PROGRAMS
from runvitals.streams.importing.hooks.running import run_hook
from runvitals.streams.terminal import printable, stdout
from runvitals.tables.policy import read_policy


@click.group()
def command() -> None:
    """Report on Claude Code, Codex or Gemini CLI from its hooks and, if asked, guard it.

    Start with `runvitals hook install NAME`.
    """


def _add_hook(name: str) -> None:
    @command.command(
        name,
        help="The hook that `install` sets up. It takes the options of `install` from --nudge to --url.",
        context_settings={"ignore_unknown_options": True},
    )
    @click.argument("options", nargs=-1, type=click.UNPROCESSED)
    def hook(options: tuple[str, ...]) -> None:
        run_hook([name, *options])


for _name in PROGRAMS:
    _add_hook(_name)


@command.command()
@click.argument("name", type=click.Choice(list(PROGRAMS), case_sensitive=False))
@click.option("--nudge", is_flag=True, help="Tell the model when it loops, at most twice a prompt.")
@click.option(
    "--stop-after", type=click.IntRange(min=0), metavar="N", help="End a turn that loops for N more steps."
)
@click.option("--stop-over-budget", is_flag=True, help="End a turn that passes the policy's budget.")
@click.option("--hold", is_flag=True, help="Refuse a call that may repeat an effect, such as a refund.")
@click.option("--remote", is_flag=True, help="Obey a stop or a note that a person sends from the server.")
@click.option("--shadow", is_flag=True, help="Only report what those options would have done.")
@click.option("--policy", type=EXISTING_FILE, help="A policy file. Default: RUNVITALS_POLICY, when it runs.")
@click.option("--url", metavar="URL", help="A server to report to. Default: RUNVITALS_URL, when it runs.")
@click.option(
    "--settings",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to change, such as a project's. Default: the program's own, in your home.",
)
@click.option("--dry-run", is_flag=True, help="Show the change, and do not make it.")
@click.option("--undo", is_flag=True, help="Take the hook out.")
def install(
    name: str, settings: Path | None, dry_run: bool, undo: bool, **options: Path | str | int | None
) -> None:
    """Add the hook to a program's settings, or change its options. All else in the file stays."""
    path = settings or usual_settings(name)
    change = SettingsChange(name, path, None if undo else _hook_command(name, options))
    place = printable(str(path))
    if not change.is_needed:
        stdout.print(f"Nothing to change: the hook is {'not' if undo else 'already'} in {place}.")
        return
    for line in change.difference():
        stdout.print(Text(printable(line.expandtabs(2)), {"+": "green", "-": "red"}.get(line[0], "dim")))
    if dry_run:
        stdout.print(f"That would be the change to {place}.")
        return
    change.write()
    stdout.print(f"Changed {place}. It applies to sessions that start from here on.")
    if name == "codex" and not undo:
        stdout.print("Codex skips a new or changed hook until you trust it: type /hooks in Codex.")


def _hook_command(name: str, options: dict[str, Path | str | int | None]) -> str:
    acts = (
        options["nudge"]
        or options["hold"]
        or options["stop_over_budget"]
        or options["stop_after"] is not None
    )
    if options["shadow"] and not acts:
        raise click.UsageError("--shadow needs --nudge, --hold, --stop-after or --stop-over-budget.")
    if isinstance(policy := options["policy"], Path):
        read_policy(policy)
        options["policy"] = policy.absolute()
    if isinstance(url := options["url"], str):
        Endpoint.parse(url, None)
    # An agent's PATH seldom has the virtual environment on it.
    script = shutil.which("runvitals", path=Path(sys.executable).parent) or shutil.which("runvitals")
    if script is None:
        raise click.ClickException("the `runvitals` script is neither beside this Python nor on PATH")
    words = [str(Path(script).absolute()), "hook", name]
    for option, value in sorted(options.items()):
        if value is not None and value is not False:
            words += [f"--{option.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)

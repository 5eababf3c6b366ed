"""`runvitals mcp`."""

import shutil
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import click

from runvitals.client.client import Client
from runvitals.streams.cli.options import policy_option
from runvitals.streams.importing.mcp import Session, relay
from runvitals.tables.policy import DEFAULT_POLICY, Policy


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--hold", is_flag=True, help="Hold back a retry that may do an effect twice. It needs no server."
)
@click.option("--agent", metavar="NAME", help="Names the runs. Default: mcp: and the command's name.")
@click.option(
    "--url", metavar="URL", help="A server to report to. Default: RUNVITALS_URL, or this machine's."
)
@policy_option
@click.argument("server", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(hold: bool, agent: str | None, url: str | None, policy: Policy | None, server: list[str]) -> None:
    """Run an MCP server on stdio, pass every message through, and report what its tools do."""
    program = shutil.which(server[0])  # which also finds npx.cmd on Windows
    if program is None:
        raise click.ClickException(f"there is no program called {server[0]!r} on PATH")
    client = Client(url, exit_flush_s=1)
    session = Session(
        agent or f"mcp:{Path(program).stem}", policy or DEFAULT_POLICY, hold, client._channel.put
    )
    # Not sys.stdin: Python aborts at its exit if a thread is still reading that.
    lines = open(0, "rb", closefd=False)  # noqa: SIM115
    sys.exit(relay(Popen([program, *server[1:]], stdin=PIPE, stdout=PIPE), session, lines, sys.stdout.buffer))

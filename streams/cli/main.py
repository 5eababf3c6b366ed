"""Finds each subcommand on demand, so that a command needs only its own extra."""

import importlib
import io
import sys
from typing import Any

import click

from runvitals.errors import RunvitalsError
from runvitals.streams.terminal import printable

SUMMARIES = {
    "demo": "Watch simulated agents get into trouble, live",
    "serve": "Run HTTP ingest, the API and the page",
    "replay": "Judge recorded history",
    "explain": "Show one run's events and verdicts as a timeline",
    "report": "Show trends in alarms, and what loops cost",
    "calibrate": "Choose a policy from history",
    "policy": "Apply a new policy with no restart",
    "worker": "Run one Faust worker",
    "hook": "Report on, and guard, Claude Code, Codex or Gemini CLI",
    "mcp": "Relay an MCP server, and hold retries that are unsafe",
    "publish": "Send files or a live transcript to Kafka or a server",
    "watch": "Follow verdicts and incidents",
    "export": "Write stored events as NDJSON",
    "notify": "Deliver verdicts and incidents to pagers, chat and webhooks",
    "schema": "Print the JSON Schema of events or verdicts",
}

_EXTRA_OF_MODULE = {
    "aiokafka": "kafka",
    "aiohttp": "serve",
    "google": "serve",
    "opentelemetry": "serve",
    "prometheus_client": "serve",
    "standardwebhooks": "serve",
    "faust": "worker",
    "mode": "worker",
    "uvloop": "worker",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough
        except (RunvitalsError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None
        except ModuleNotFoundError as error:
            extra = _EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            if ctx.invoked_subcommand == "worker":
                extra = "worker"
            raise click.ClickException(
                f"this needs the `{extra}` extra. In the runvitals checkout, run: pip install '.[{extra}]'"
            ) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runvitals")
def main() -> None:
    """Tells you which agent runs need you, and why."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it could not hold every name
        sys.stdout.reconfigure(encoding="utf-8")

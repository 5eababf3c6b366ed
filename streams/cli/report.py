"""`runvitals report`."""

import sys
import time
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from runvitals.amounts import listed
from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.outputs import check_html_output
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.analysis.replay.summary import warn_of_lost_starts
from runvitals.streams.analysis.trends.layout import print_trends, trends_html, write_trends_csv
from runvitals.streams.analysis.trends.question import Question, span_of
from runvitals.streams.analysis.trends.summing import sum_up
from runvitals.streams.cli.history import format_option, open_history
from runvitals.streams.cli.options import policy_option, since_option, until_option
from runvitals.streams.storage.history import tables_of_folder, tables_of_replay
from runvitals.streams.terminal import printable, stderr
from runvitals.tables.policy import Policy


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "--data",
    metavar="DIR",
    type=click.Path(path_type=Path),
    default="runvitals-data",
    envvar="RUNVITALS_DATA",
    show_default=True,
    help="With no SOURCE, read the store of `runvitals serve` in this folder. The server may be running.",
)
@click.option("--last", metavar="SPAN", help="Such as 24h or 7d, back from --until or from now.")
@since_option
@until_option
@click.option("--agent", metavar="NAME", help="Only this agent's runs.")
@click.option("--label", "labels", metavar="KEY=VALUE", multiple=True, help="Only runs with this label.")
@click.option("--compare", metavar="KEY=OLD KEY=NEW", nargs=2, help="Put two values of a label side by side.")
@click.option("--fail-on-worse", is_flag=True, help="With --compare: exit 3 if NEW is worse for any alarm.")
@policy_option
@format_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a row for each figure.")
@click.option(
    "--html", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Write one HTML file too."
)
@click.option("--url", metavar="URL", help="The server's page, for the HTML file to link to.")
def command(
    sources: tuple[str, ...],
    data: Path,
    last: str | None,
    since: float | None,
    until: float | None,
    agent: str | None,
    labels: tuple[str, ...],
    compare: tuple[str, str] | None,
    fail_on_worse: bool,
    policy: Policy | None,
    source_format: str | None,
    as_json: bool,
    as_csv: bool,
    html: Path | None,
    url: str | None,
) -> None:
    """Show the share of runs with each alarm, where they come from, and what the loops cost.

    A SOURCE is a file (plain or gzip), a folder, - or kafka://HOST:PORT/TOPIC, and is judged by --policy.
    With none, the verdicts in the server's store are read. Exits 1 if any input was rejected.
    """
    if sources and _was_typed("data"):
        raise click.UsageError("SOURCE and --data name two places to read; give one")
    if not sources and (_was_typed("policy") or source_format):
        raise click.UsageError("--policy and --format need a SOURCE: the store's runs are already judged")
    if fail_on_worse and not compare:
        raise click.UsageError("--fail-on-worse needs --compare")
    if as_json and as_csv:
        raise click.UsageError("--json and --csv both print to standard output; give one")
    if url and not (html and url.lower().startswith(("http://", "https://"))):
        raise click.UsageError("--url goes with --html, and begins with http:// or https://")
    if html:
        check_html_output("--html", html, sources)
    question = Question(*span_of(last, since, until, round(time.time(), 3)), agent, labels, compare or ())
    # All of the history is judged, as a run cut at either end of the span would be judged otherwise.
    with open_history("Reading", sources, source_format) as reading:
        replay = Replay(policy, on_rejection=reading.reject)
        with tables_of_replay(reading, replay) if sources else tables_of_folder(data) as store:
            trends = sum_up(store, question)
    only = "".join(f" Only {name} {value}." for name, value in question.terms)
    subject = f"Read from {listed(sources or [str(data)])}.{only}"
    if as_json:
        click.echo(msgspec.json.encode(trends))
    elif as_csv:
        write_trends_csv(trends, sys.stdout)
    else:
        print_trends(trends, subject)
    if html:
        html.write_text(trends_html(trends, subject, url), encoding="utf-8")
        stderr.print(printable(f"Wrote {html}."))
    warn_of_lost_starts(replay)
    reading.exit_if_any_were_rejected()
    if fail_on_worse and not any(one.first.of and one.second.of for one in trends.comparison):
        raise RunvitalsError("nothing was compared, as one side has no run")
    if fail_on_worse and any(one.finding == "worse" for one in trends.comparison):
        sys.exit(3)


def _was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE

"""`runvitals report`."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from runvitals.streams.calibrate.grids import Grid
from runvitals.streams.calibrate.wording import listed, share_text
from runvitals.streams.cli import replay_report
from runvitals.streams.cli.calibrate_report import print_grid
from runvitals.streams.cli.options import policy_option, since_option, unless_defaulted, until_option
from runvitals.streams.cli.outputs import check_html_output
from runvitals.streams.cli.report_history import InspectedReplay, from_events, from_store
from runvitals.streams.cli.source_options import format_option
from runvitals.streams.sources import read_sources
from runvitals.streams.terminal import printable, progress_bar, stderr, stdout, warn
from runvitals.streams.trends import tables
from runvitals.streams.trends.as_csv import write_csv
from runvitals.streams.trends.figures import Point, Trends
from runvitals.streams.trends.layout import as_document
from runvitals.streams.trends.question import Question, span_of
from runvitals.streams.trends.summing import sum_up
from runvitals.tables.policy import Policy
from runvitals.times import format_duration

_BARS = "▁▂▃▄▅▆▇█"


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
    policy: Policy,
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
    if as_json and as_csv:
        raise click.UsageError("--json and --csv both print to standard output; give one")
    if url and not (html and url.lower().startswith(("http://", "https://"))):
        raise click.UsageError("--url goes with --html, and begins with http:// or https://")
    if html:
        check_html_output("--html", html, sources)
    question = Question(*span_of(last, since, until, round(time.time(), 3)), agent, labels, compare or ())
    # All of the history is judged, as a run cut at either end of the span would be judged otherwise.
    replay = InspectedReplay(unless_defaulted(policy), on_rejection=lambda rejection: warn(str(rejection)))
    with progress_bar("Reading") as report:
        items = read_sources(sources, format=source_format, report_progress=report)
        ledger = from_events(items, replay) if sources else from_store(data)
    trends = sum_up(list(ledger.runs.values()), question)
    only = "".join(f" Only {name} {value}." for name, value in question.terms)
    subject = f"Read from {listed(sources or [str(data)])}.{only}"
    if as_json:
        click.echo(msgspec.json.encode(trends))
    elif as_csv:
        write_csv(trends, sys.stdout)
    else:
        _print(trends, subject)
    if html:
        html.write_text(as_document(trends, subject, url), encoding="utf-8")
        stderr.print(printable(f"Wrote {html}."))
    replay_report.print_caveats(replay)
    if replay.rejections:
        sys.exit(1)


def _was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _print(trends: Trends, subject: str) -> None:
    stdout.print(printable(f"{tables.extent(trends)} {subject}"))
    for caveat in tables.caveats(trends):
        stdout.print(printable(caveat), style="yellow")
    if not trends.all.runs:
        return
    rows = [(tables.alarm_name(one.name), share_text(one.share), _bars(one.series)) for one in trends.alarms]
    note = (
        f"In brackets, 95% intervals. A bar is {format_duration(trends.step_s)}; each row has its own scale."
    )
    print_grid(Grid("Runs with each alarm", note, ("alarm", "runs", "over time"), rows))
    compared = [tables.comparison(trends.comparison)] if trends.comparison else []
    for title, note, header, cells in (*compared, *tables.worst(trends), *tables.costs(trends)):
        texts = [[cell.text for cell in row] for row in cells]
        if len(header) == 2:
            header = (*header, "such as")
            texts = [
                [*text, row[1].figure.run_ids[0] if row[1].figure else ""]
                for text, row in zip(texts, cells, strict=True)
            ]
        print_grid(Grid(title, note, header, texts))


def _bars(series: Sequence[Point]) -> str:
    top = max((point.share.rate for point in series), default=0)
    return "".join(
        _BARS[round(point.share.rate / top * (len(_BARS) - 1))] if point.runs else "·" if point.of else " "
        for point in series
    )

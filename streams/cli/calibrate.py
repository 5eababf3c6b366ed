"""`runvitals calibrate`."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import orjson

from runvitals.errors import RunvitalsError
from runvitals.streams.calibrate.as_json import results
from runvitals.streams.calibrate.calibration import calibrate
from runvitals.streams.calibrate.cores import available_cores
from runvitals.streams.calibrate.feedback.advice import remedied_text
from runvitals.streams.calibrate.history import read_history
from runvitals.streams.calibrate.labels import read_labels
from runvitals.streams.calibrate.policy_file import is_draft, policy_text
from runvitals.streams.calibrate.report.page import render_report
from runvitals.streams.cli.calibrate_report import Files, print_results
from runvitals.streams.cli.options import EXISTING_FILE, read_policy, since_option, until_option
from runvitals.streams.cli.outputs import check_html_output, check_output, is_among, numbered
from runvitals.streams.cli.source_options import format_option
from runvitals.streams.records import Item, Rejection
from runvitals.streams.server.logged_history import read_log
from runvitals.streams.sources import read_sources
from runvitals.streams.terminal import counted, progress_bar, warn
from runvitals.tables.policy import DEFAULT_POLICY, Policy

_CALIBRATED = Path("calibrated.toml")
_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def _to_share(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        share = -1
    # A bare 1 could mean 1% or every run.
    if not 0 <= share < 1:
        raise click.BadParameter("expected a share of fine runs below 100%, such as 1% or 0.01")
    return share


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "--data",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="In place of a SOURCE, read the store of `runvitals serve` in this folder. It may be running.",
)
@click.option(
    "--labels", "labels_path", type=EXISTING_FILE, help="A CSV of run_id, label and, optionally, onset_step."
)
@click.option(
    "--budget",
    metavar="SHARE",
    default="1%",
    show_default=True,
    callback=_to_share,
    help="The false-alarm budget: the share of fine runs that may raise an alarm.",
)
@click.option(
    "--policy",
    "start_path",
    type=EXISTING_FILE,
    envvar="RUNVITALS_POLICY",
    help="The policy to start from. Without one, the policy in force, or else the defaults.",
)
@click.option("--out", type=_OUTPUT_FILE, help="Where the policy goes. Default: calibrated.toml.")
@click.option(
    "--remedied",
    type=_OUTPUT_FILE,
    help="Where the policy goes that prevents the alarms marked false. Default: remedied.toml, beside --out.",
)
@click.option(
    "--report",
    type=_OUTPUT_FILE,
    default="calibration.html",
    show_default=True,
    help="Where the report goes.",
)
@since_option
@until_option
@format_option
@click.option(
    "--jobs", type=click.IntRange(1, 60), help="How many processes to use. Default: one for each core."
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
def command(
    sources: tuple[str, ...],
    data: Path | None,
    labels_path: Path | None,
    budget: float,
    start_path: Path | None,
    out: Path | None,
    remedied: Path | None,
    report: Path,
    since: float | None,
    until: float | None,
    source_format: str | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Choose a policy from history, and write it out with an HTML report.

    A SOURCE is a file (plain or gzip), a folder, - or kafka://HOST:PORT/TOPIC. Labels tune the loop
    settings: those of --labels, and resolutions that say "real" or "false alarm". Without them you still get
    durations, stall windows, budgets and alert volume. Exits 1 if any input was rejected.
    """
    if bool(sources) == bool(data):
        raise click.UsageError("give either a SOURCE or --data")
    inputs = [labels_path, start_path, os.environ.get("RUNVITALS_POLICY"), *sources]
    check_html_output("--report", report, [*inputs, out or _CALIBRATED, remedied])
    given = read_policy(start_path) if start_path else None
    labels, bad_rows = read_labels(labels_path) if labels_path else ([], [])
    for row in bad_rows:
        warn(str(row))
    rejected = Counter(rows=len(bad_rows))
    with progress_bar("Reading") as progress:
        items: Iterable[Item] = (
            read_log(data, since, until)
            if data
            else read_sources(
                sources, format=source_format, since=since, until=until, report_progress=progress
            )
        )
        history = read_history(_reported(items, rejected), labels, is_cut=since is not None, until=until)
    sources = sources or (str(data),)
    if not history.runs:
        cut = f"; {counted(len(history.without_start), 'run')} may have begun before it does"
        raise RunvitalsError(f"this history has no run to calibrate on{cut if history.without_start else ''}")
    for stray in history.stray_labels:
        warn(str(stray))
    logged = history.logged_policies
    start = given or (logged[-1] if logged else DEFAULT_POLICY)
    for option, path, other in (("--out", out, None), ("--remedied", remedied, out or _CALIBRATED)):
        if path:
            check_output(option, path, [*inputs, other])
            _check_policy_output(option, path, logged)
    taken = [*inputs, report, remedied]
    out = out or next(
        one for one in numbered(_CALIBRATED) if not is_among(one, taken) and _is_free(one, logged)
    )

    with progress_bar("Trying policies") as progress:
        calibration = calibrate(
            history, start, budget, jobs=jobs or available_cores(), report_progress=progress
        )
        report.write_text(render_report(calibration, sources), encoding="utf-8")
    out.write_text(policy_text(calibration), encoding="utf-8")
    if text := remedied_text(calibration.remedies):
        # It is made to be put in force as it is, so an older one may be in use where no log shows it.
        names = (one for one in numbered(out.with_name("remedied.toml")) if not is_among(one, [report]))
        remedied = remedied or next(
            one for one in names if not one.exists() or one.read_bytes() == text.encode()
        )
        remedied.write_text(text, encoding="utf-8")
    if as_json:
        click.echo(orjson.dumps(results(calibration)))
    else:
        print_results(calibration, sources, Files(data, start_path, out, remedied, report))
    if rejected.total():
        warn(f"{counted(rejected.total(), 'record')} rejected, as listed above. The rest was used.")
        sys.exit(1)


def _check_policy_output(option: str, path: Path, logged: list[Policy]) -> None:
    """A file that was named replaces only a policy, and none that the log has had in force."""
    if not path.is_file() or not path.stat().st_size or _is_free(path, logged):
        return
    try:
        held = read_policy(path)
    except RunvitalsError:
        raise RunvitalsError(
            f"{path} holds something other than a policy. Name another with {option}"
        ) from None
    if held in logged:
        raise RunvitalsError(f"{path} is in use, as {held.id}. Name another file with {option}")


def _is_free(path: Path, logged: list[Policy]) -> bool:
    try:
        return not path.exists() or is_draft(path.read_text(encoding="utf-8"), logged)
    except (RunvitalsError, UnicodeDecodeError):
        return False


def _reported(items: Iterable[Item], rejected: Counter[str]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Rejection):
            warn(str(item))
            rejected["records"] += 1
        yield item

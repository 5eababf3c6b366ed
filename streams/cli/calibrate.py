"""`runvitals calibrate`."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

import click
import orjson

from runvitals.streams.analysis.calibrate.advice import recommend
from runvitals.streams.analysis.calibrate.calibration import calibrate
from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.labels import read_labels
from runvitals.streams.analysis.calibrate.report import (
    print_next_steps,
    print_results,
    render_report,
    results,
)
from runvitals.streams.analysis.calibrate.sweep import available_cores
from runvitals.streams.analysis.outputs import (
    check_html_output,
    check_policy_output,
    name_for_draft,
    name_for_new,
)
from runvitals.streams.cli.history import format_option, open_history, policies_by_now
from runvitals.streams.cli.options import EXISTING_FILE, since_option, until_option
from runvitals.streams.terminal import progress_bar, warn
from runvitals.tables.policy import read_policy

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
    jobs: int | None,
    as_json: bool,
    **span: Any,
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
    with open_history("Reading", sources, data=data, **span) as reading:
        for row in bad_rows:
            reading.reject(row)
        items = reading if span["until"] is None else chain(reading, policies_by_now(sources, data))
        history = read_history(items, labels, given, is_cut=span["since"] is not None, until=span["until"])
    for stray in history.stray_labels:
        warn(str(stray))
    out = out or name_for_draft(_CALIBRATED, [*inputs, remedied], history.logged_policies)
    check_policy_output("--out", out, inputs, history.logged_policies)
    if remedied:
        check_policy_output("--remedied", remedied, [*inputs, out], history.logged_policies)

    names = sources or [str(data)]
    with progress_bar("Trying policies") as progress:
        start = given or history.policy_in_force
        calibration = calibrate(
            history, start, budget, jobs=jobs or available_cores(), report_progress=progress
        )
        report.write_text(render_report(calibration, names), encoding="utf-8")
    out.write_text(calibration.text, encoding="utf-8")
    written = {"calibrated": out}
    if text := calibration.remedies.text:
        written["remedied"] = remedied or name_for_new(out.with_name("remedied.toml"), [report], text)
        written["remedied"].write_text(text, encoding="utf-8")
    if as_json:
        click.echo(orjson.dumps(results(calibration)))
    else:
        print_results(calibration, names, report, written)
        if advised := written.get(recommend(calibration).policy):
            print_next_steps(advised, start_path, sources, data)
    reading.exit_if_any_were_rejected()

"""What `replay --guard` prints."""

from dataclasses import asdict

import click
import orjson

from runvitals.streams.replay.guard_trial import GuardTrial
from runvitals.streams.terminal import counted, printable, stdout

MAX_RUNS_NAMED = 5


def print_trial(trial: GuardTrial, stop_after: int, as_json: bool) -> None:
    saved, spent = trial.saved, trial.spent
    if as_json:
        runs = {name: sorted(getattr(trial, name)) for name in ("nudged", "stopped", "cut_short")}
        totals = {
            "runs": trial.runs,
            "stop_after": stop_after,
            "saved": asdict(saved),
            "spent": asdict(spent),
        }
        click.echo(orjson.dumps({"v": 1} | totals | runs))
        return
    stdout.print(
        f"Of {counted(trial.runs, 'run')}, a guard that stops after {counted(stop_after, 'further step')} "
        f"would have nudged {len(trial.nudged):,} and stopped {len(trial.stopped):,}."
    )
    amounts = [
        f"{saved.steps:,} of {counted(spent.steps, 'step')}",
        f"{saved.tokens:,} of {counted(spent.tokens, 'token')}" if spent.tokens else "tokens not reported",
        f"${saved.usd:,.2f} of ${spent.usd:,.2f}" if spent.usd else "cost not reported",
    ]
    stdout.print(f"Saved: {'; '.join(amounts)}.")
    if cut := sorted(trial.cut_short):
        named = printable(", ".join(cut[:MAX_RUNS_NAMED])) + (", ..." if cut[MAX_RUNS_NAMED:] else "")
        stdout.print(f"The price: {counted(len(cut), 'stopped run')} went on to recover ({named}).")
    stdout.print("A recorded model cannot heed a note, so only stops save anything here.", style="dim")

"""`runvitals explain`."""

import difflib
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import click
import msgspec
from rich.text import Text

from runvitals.errors import RunvitalsError
from runvitals.events import Action, UserInput
from runvitals.streams.cli.explain_summary import (
    amounts,
    own_incidents,
    print_guard,
    print_incidents,
    print_spend,
)
from runvitals.streams.cli.options import (
    json_option,
    policy_option,
    since_option,
    unless_defaulted,
    until_option,
)
from runvitals.streams.cli.source_options import format_option, sources_argument
from runvitals.streams.records import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.streams.replay.engine import Replay
from runvitals.streams.replay.timeline import Applied, timeline
from runvitals.streams.sources import read_sources
from runvitals.streams.terminal import (
    SEVERITY_STYLE,
    check_name,
    printable,
    progress_bar,
    stdout,
    verdict_text,
    warn,
    when,
)
from runvitals.tables.policy import Policy
from runvitals.times import format_time
from runvitals.verdicts import Incident, VerdictChange, encode_verdict
from runvitals.wire import TIME_FIELDS, encode_event

MAX_IDS_TO_SUGGEST_FROM = 5000
_UNSHOWN = frozenset({"type", "run_id", "ts", "v", "id", "normalizer"})
_DIGESTS = (
    "signature",
    "result",
    "progress",
    "reply",
    "said",
    "request_hash",
    "receipt_hash",
    "idempotency_key",
)


@click.command()
@click.argument("run_id")
@sources_argument
@policy_option
@since_option
@until_option
@format_option
@json_option
def command(
    run_id: str,
    sources: tuple[str, ...],
    policy: Policy,
    since: float | None,
    until: float | None,
    source_format: str | None,
    as_json: bool,
) -> None:
    """Show one run's events and verdicts as a timeline, then its spend, its guard and its incidents.

    Digests are numbered as they first appear, so that repeats stand out. SOURCE is as for replay.
    """
    given = unless_defaulted(policy)
    replay = Replay(given, until, incidents=True)  # incidents depend on every run
    with progress_bar("Reading") as report:
        items = read_sources(sources, format=source_format, since=since, until=until, report_progress=report)
        history, latest, rejections = _find_run(run_id, items, replay)
    arrivals = [item for item in history if isinstance(item, Arrival)]
    entries = list(
        timeline(history if given is None else arrivals, policy, latest if until is None else until)
    )
    incidents = own_incidents(
        (one for one in replay.end() if isinstance(one, Incident)), arrivals, replay.policy
    )
    if as_json:
        for entry in (*entries, *(record for episode in incidents for record in episode)):
            click.echo(encode_event(*entry.arrival) if isinstance(entry, Applied) else encode_verdict(entry))
    else:
        used = dict.fromkeys(entry.policy for entry in entries if isinstance(entry, VerdictChange))
        judges = printable(", then ".join(used) or policy.id)
        stdout.print(Text.assemble((printable(run_id), "bold"), f", judged by {judges}\n"))
        _print_timeline(entries)
        print_spend(arrival.event for arrival in arrivals)
        print_guard(entries)
        print_incidents(incidents)
    sys.exit(1 if rejections else 0)


def _find_run(
    run_id: str, items: Iterable[Item], replay: Replay
) -> tuple[list[Arrival | ClockReading], float, int]:
    """The run's events among the log's policies, when the history ends, and how much was rejected."""
    history: list[Arrival | ClockReading] = []
    others: set[str] = set()
    latest, rejections = 0.0, 0
    for item in items:
        replay.feed(item)
        if isinstance(item, Rejection):
            rejections += 1
            warn(str(item))
        elif not isinstance(item, Truncation):
            latest = max(latest, item.observed_at)
        if isinstance(item, ClockReading) and item.policy is not None:
            history.append(item)
        elif isinstance(item, Arrival):
            if item.event.run_id == run_id:
                history.append(item)
            elif len(others) < MAX_IDS_TO_SUGGEST_FROM:
                others.add(item.event.run_id)
    if not any(isinstance(item, Arrival) for item in history):
        close = difflib.get_close_matches(run_id, others, n=3)
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise RunvitalsError(f"the source has no run {run_id}{hint}")
    return history, latest, rejections


def _print_timeline(entries: Iterable[Applied | VerdictChange]) -> None:
    numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
    standing: dict[str, VerdictChange] = {}
    for entry in entries:
        if isinstance(entry, Applied):
            stdout.print(_event_text(entry, numbers))
        else:
            standing[check_name(entry)] = entry
            severity = (f"{entry.severity:9} ", SEVERITY_STYLE[entry.severity])
            stdout.print(Text.assemble(when(entry.at), severity, verdict_text(entry)))
            if cost := amounts(*map(entry.evidence.get, ("tokens_since_evidence", "usd_since_evidence"))):
                stdout.print(f"{'':{len(when(entry.at)) + 10}}The loop has cost {cost}.", style="dim")
    verdicts = (Text(f"{name} {last.to}", SEVERITY_STYLE[last.severity]) for name, last in standing.items())
    stdout.print(Text.assemble("\nAt the end: ", Text(", ").join(verdicts)))


def _event_text(applied: Applied, numbers: defaultdict[str, dict[str, int]]) -> Text:
    event = applied.arrival.event
    fields = msgspec.to_builtins(event)
    kind = fields["type"]
    if isinstance(event, Action):
        fields.pop("call_id", None)
        kind = fields.pop("tool")
    if isinstance(event, UserInput) and event.signature:  # numbered apart from the calls' signatures
        fields["said"] = fields.pop("signature")
    details = " ".join(
        f"{name}={_shown(name, value, numbers)}" for name, value in fields.items() if name not in _UNSHOWN
    )
    step = f"step {applied.step}" if isinstance(event, Action) else ""
    return Text.assemble(
        when(format_time(event.ts)), (f"{step:9} ", "dim"), printable(kind), (printable(f" {details}"), "dim")
    )


def _shown(name: str, value: Any, numbers: defaultdict[str, dict[str, int]]) -> str:
    if name in _DIGESTS:
        # A receipt is read against its request, so the two share their numbers.
        known = numbers["request_hash" if name == "receipt_hash" else name]
        return f"#{known.setdefault(value, len(known) + 1)}"
    if name == "cost_usd":
        return f"{value:.6f}".rstrip("0").rstrip(".")
    if name in TIME_FIELDS:
        return format_time(value)
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")

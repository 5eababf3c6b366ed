"""What `explain` says under a run's timeline: its spend, its guard, and the incidents that it was part of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.text import Text

from runvitals.events import Action, Event, GuardActed, ModelCall, RunStarted
from runvitals.streams.records import Arrival
from runvitals.streams.replay.timeline import Applied
from runvitals.streams.terminal import SEVERITY_STYLE, counted, printable, stdout, verdict_text, when
from runvitals.tables.guarding import recoveries
from runvitals.tables.policy import Policy
from runvitals.tables.steps import model_tool
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange

_ENDS = ("cleared", "resolved", "expired")
_AFTER_A_NUDGE = {True: "the run recovered", False: "the run did not recover", None: "the loop still stands"}


def amounts(tokens: int | None, usd: float | None) -> str:
    """Those that are known."""
    known = [] if tokens is None else [counted(tokens, "token")]
    if usd is not None:
        known.append(f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.2g}")
    return " and ".join(known)


def print_spend(events: Iterable[Event]) -> None:
    """Of all the run's tasks. An event that was sent twice counts once."""
    distinct = {event.id or place: event for place, event in enumerate(events)}.values()
    calls = [event for event in distinct if isinstance(event, ModelCall)]
    tokens = sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)
    tokens += sum(event.tokens or 0 for event in distinct if isinstance(event, Action))
    prices = [call.cost_usd for call in calls if call.cost_usd is not None]
    if not (calls or tokens):
        return
    notes = {
        "failed": sum(bool(call.error_class) for call in calls),
        "with no price": sum(call.cost_usd is None and bool(call.input_tokens) for call in calls),
    }
    of_which = ", ".join(f"{count:,} {note}" for note, count in notes.items() if count)
    spent = amounts(tokens or None, sum(prices) if prices else None)
    made = calls and counted(len(calls), "model call") + (f" ({of_which})" if of_which else "")
    stdout.print(f"Spent: {' in '.join(part for part in (spent, made) if part)}")


def print_guard(entries: list[Applied | VerdictChange]) -> None:
    history = [entry.arrival.event if isinstance(entry, Applied) else entry for entry in entries]
    steps = (
        one.step for one in entries if isinstance(one, Applied) and type(one.arrival.event) is GuardActed
    )
    for (act, recovered), step in zip(recoveries(history), steps, strict=True):
        did = "nudged the model" if act.action == "nudge" else "stopped the run"
        line = f"Guard: {'would have ' * bool(act.shadow)}{did} after step {step}"
        line += f", over {printable(act.verdict)}" if act.verdict else ""
        line += f"; {_AFTER_A_NUDGE[recovered]}" if act.action == "nudge" else ""
        stdout.print(line + " unaided" * bool(act.shadow and recovered))


def own_incidents(
    incidents: Iterable[Incident], arrivals: list[Arrival], policy: Policy
) -> list[list[Incident]]:
    return [episode for episode in _episodes(incidents) if _concerns(episode, arrivals, policy)]


def print_incidents(own: list[list[Incident]]) -> None:
    if own:
        stdout.print(f"\nPart of {counted(len(own), 'incident')}:")
    for record in (record for episode in own for record in episode):
        severity = (f"{record.severity:9} ", SEVERITY_STYLE[record.severity])
        stdout.print(Text.assemble(when(record.at), severity, verdict_text(record)))


def _episodes(incidents: Iterable[Incident]) -> Iterator[list[Incident]]:
    """A group's records, from each time that its trouble begins until it ends."""
    unended: defaultdict[tuple[str, str], list[Incident]] = defaultdict(list)
    for record in incidents:
        unended[record.check, record.group].append(record)
        if record.to in _ENDS:
            yield unended.pop((record.check, record.group))
    yield from unended.values()


def _concerns(episode: list[Incident], arrivals: list[Arrival], policy: Policy) -> bool:
    """A record names few of its runs, so the run's own events are asked too."""
    first, last, run_id = episode[0], episode[-1], arrivals[0].event.run_id
    if any(run_id in (record.run_id, *record.evidence.get("run_ids", ())) for record in episode):
        return True
    if "error_class" not in first.evidence:
        starts = [event for event, _ in arrivals if isinstance(event, RunStarted)]
        return first.group in (run_id, *(start.chain_id or start.trace_id for start in starts))
    since = parse_time(first.at) - policy.rules_for(first.task_class, first.agent).outage_window_s
    until = parse_time(last.at) if last.to in _ENDS else float("inf")
    return any(
        since <= at <= until
        and isinstance(event, Action | ModelCall)
        and (event.tool if isinstance(event, Action) else model_tool(event)) == first.group
        and event.error_class == first.evidence["error_class"]
        for event, at in arrivals
    )

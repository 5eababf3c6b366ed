"""One run's story for `explain`: its timeline, then its loops, its spend, its guard and its incidents."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from rich.text import Text

from runvitals.amounts import counted, tokens_and_dollars
from runvitals.errors import RunvitalsError
from runvitals.events import Action, UserInput
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.importing.otlp.blindness import advice_for
from runvitals.streams.log import Arrival, ClockReading, Item
from runvitals.streams.log.alarms import AlarmKey, alarm_key
from runvitals.streams.terminal import SEVERITY_STYLE, check_name, print_change, printable, stdout, when
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.story import GuardAct, Moment, Spent, Story, ToldLoop, not_judged
from runvitals.times import format_time
from runvitals.verdicts import Incident, IncidentUpdate, VerdictChange, encode_verdict, needs_a_person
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
_DID = {
    "nudge": "nudged the model",
    "note": "passed on a note",
    "hold": "held a call",
    "stop": "stopped the run",
}
_AFTER_A_NUDGE = {True: "the run recovered", False: "the run did not recover", None: "the loop still stands"}


class Explanation:
    """It replays every run, since incidents depend on them all, and their clock ends this run's silence."""

    def __init__(
        self, run_id: str, items: Iterable[Item], policy: Policy | None, until: float | None
    ) -> None:
        self._run_id, self._story = run_id, Story(policy or DEFAULT_POLICY)
        self._timeline: list[Moment | VerdictChange] = []
        replay, others, latest = Replay(policy, until, incidents=True, updates=True), set[str](), 0.0
        for item in items:
            replay.feed(item)
            if not isinstance(item, Arrival | ClockReading):
                continue
            latest = max(latest, item.observed_at)
            if isinstance(item, ClockReading):
                if item.policy and policy is None:
                    self._story.adopt(item.policy.policy, item.policy.live)
            elif item.event.run_id == run_id:
                moment = self._story.feed(*item)
                self._timeline += [*moment.waited, moment, *moment.changes]
            elif len(others) < MAX_IDS_TO_SUGGEST_FROM:
                others.add(item.event.run_id)
        if not self._timeline:
            close = difflib.get_close_matches(run_id, others, n=3)
            hint = f"; did you mean {' or '.join(close)}?" if close else ""
            raise RunvitalsError(f"the source has no run {run_id}{hint}")
        self._timeline += self._story.finish(latest if until is None else until)
        self._incidents = _incidents_of(run_id, replay)

    def json_lines(self) -> Iterator[bytes]:
        for entry in (*self._timeline, *(record for records, _ in self._incidents for record in records)):
            yield (
                encode_event(entry.event, entry.observed_at)
                if isinstance(entry, Moment)
                else encode_verdict(entry)
            )

    def print(self) -> None:
        changes = [entry for entry in self._timeline if isinstance(entry, VerdictChange)]
        judges = printable(", then ".join(dict.fromkeys(change.policy for change in changes)) or "no policy")
        stdout.print(Text.assemble((printable(self._run_id), "bold"), f", judged by {judges}\n"))
        numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for entry in self._timeline:
            if isinstance(entry, Moment):
                stdout.print(_event_text(entry, numbers))
            else:
                print_change(entry, named=False)
        last = {check_name(change): change for change in changes}
        verdicts = (
            Text(f"{name} {change.to}", SEVERITY_STYLE[change.severity]) for name, change in last.items()
        )
        stdout.print(Text.assemble("\nAt the end: ", Text(", ").join(verdicts)))
        story = self._story
        if story.run and not_judged(story.run):
            advice = advice_for(story.run.identity.labels)
            stdout.print(f"Not judged: over half of its calls showed too little. {advice}")
        for line in (*map(_of_loop, story.loops), *_of_spend(story.spent), *map(_of_guard, story.guard_acts)):
            stdout.print(printable(line))
        if self._incidents:
            stdout.print(f"\nPart of {counted(len(self._incidents), 'incident')}:")
        for records, update in self._incidents:
            for record in records:
                print_change(record, named=False)
            if needs_a_person(records[-1].severity) and update.reason != records[-1].reason:
                stdout.print(printable(f"At the end: {update.reason}"))


def _incidents_of(run_id: str, replay: Replay) -> list[tuple[list[Incident], IncidentUpdate]]:
    """Each that the run joined: its records, and its last figures."""
    records = [change for change in replay.end() if isinstance(change, Incident)]
    updates = replay.take_updates()
    last = {update.incident: update for update in updates}
    joined = {update.incident for update in updates if run_id in (update.root, *update.run_ids)}
    by_id, current = defaultdict(list), dict[AlarmKey, str]()
    for record in records:
        if record.id in last:
            current[alarm_key(record)] = record.id
        by_id[current.get(alarm_key(record), "")].append(record)
    return [(own, last[incident]) for incident, own in by_id.items() if incident in joined]


def _of_loop(loop: ToldLoop) -> str:
    figures = loop.figures
    facts = [
        counted(figures[f"{unit}s"], unit) for unit in ("lap", "repeat", "start") if f"{unit}s" in figures
    ]
    if "first_step" in figures:
        facts.append(f"steps {figures['first_step']:,} to {figures['last_step']:,}")
    if cost := tokens_and_dollars(figures.get("tokens_since_evidence"), figures.get("usd_since_evidence")):
        facts.append(f"costing {cost}")
    return f"Loop ({figures['rule']}): {', '.join(facts)}"


def _of_spend(spent: Spent) -> Iterator[str]:
    parts = [tokens_and_dollars(spent.tokens or None, spent.usd or None)]
    if spent.model_calls:
        notes = {"failed": spent.failed_calls, "with no price": spent.unpriced_calls}
        of_which = ", ".join(f"{count:,} {note}" for note, count in notes.items() if count)
        parts.append(counted(spent.model_calls, "model call") + (f" ({of_which})" if of_which else ""))
    if any(parts):
        yield f"Spent: {' in '.join(filter(None, parts))}"


def _of_guard(act: GuardAct) -> str:
    event = act.event
    did = "passed on a note" if event.order_id and event.action != "stop" else _DID[event.action]
    line = f"Guard: {'would have ' * bool(event.shadow)}{did} after step {act.step}"
    if event.order_id:
        return f"{line}, on a person's order"
    line += f", over {event.verdict}" if event.verdict else ""
    line += f"; {_AFTER_A_NUDGE[act.recovered]}" if event.action == "nudge" else ""
    return line + " unaided" * bool(event.shadow and act.recovered)


def _event_text(moment: Moment, numbers: defaultdict[str, dict[str, int]]) -> Text:
    event = moment.event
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
    step = "resent" if moment.resent else f"step {moment.step}" if isinstance(event, Action) else ""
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

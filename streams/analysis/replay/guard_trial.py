"""What a guard would have done to recorded runs, and what its stops would have saved."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from runvitals.amounts import counted, dollars, listed
from runvitals.events import Action, ActionStarted, Event, ModelCall, Outcome, RunStopped, UserInput
from runvitals.streams.analysis.document import Paragraph, note
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Arrival, Item
from runvitals.tables.engine import resolves_an_incident
from runvitals.tables.guarding import GuardState, Permission, hold
from runvitals.tables.run import Run


@dataclass(slots=True)
class Spend:
    steps: int = 0
    tokens: int = 0
    usd: float = 0.0


@dataclass(slots=True)
class _Tried:
    state: GuardState = field(default_factory=GuardState)
    batch: str | int | None = None
    stopped_over: str | None = None
    """Set while what the run does would not have happened."""


class GuardTrial:
    """A recorded model cannot heed a note, so only stops save anything.

    A stop saves what the run did from there until it ended, or until a person spoke.
    """

    def __init__(self, replay: Replay, stop_after: int = 3) -> None:
        self.nudged: set[str] = set()
        self.stopped: set[str] = set()
        self.cut_short: set[str] = set()
        """The stopped runs that went on to leave their loop, or to a verified outcome."""
        self.held = Counter[str]()
        """How many calls of each run."""
        self.spent, self.saved = Spend(), Spend()
        self._permission = Permission(stop_after=stop_after, stop_over_budget=True, hold=True)
        self._replay = replay
        self._tried = defaultdict[str, _Tried](_Tried)

    def run(self, items: Iterable[Item]) -> "GuardTrial":
        for item in items:
            if isinstance(item, Arrival) and not resolves_an_incident(item.event):
                self._feed(item, self._tried[item.event.run_id])
            else:
                self._replay.feed(item)
        return self

    def as_json(self) -> dict[str, Any]:
        totals = {"runs": len(self._tried), "stop_after": self._permission.stop_after}
        runs = {name: sorted(getattr(self, name)) for name in ("nudged", "stopped", "cut_short", "held")}
        return (
            {"v": 1}
            | totals
            | {"saved": self.saved, "spent": self.spent, "held_calls": self.held.total()}
            | runs
        )

    def in_words(self) -> Iterator[Paragraph]:
        saved, spent, patience = (
            self.saved,
            self.spent,
            counted(self._permission.stop_after or 0, "further step"),
        )
        yield Paragraph(
            f"Of {counted(len(self._tried), 'run')}, a guard that stops after {patience} "
            f"would have nudged {len(self.nudged):,} and stopped {len(self.stopped):,}."
        )
        tokens = (
            f"{saved.tokens:,} of {counted(spent.tokens, 'token')}" if spent.tokens else "tokens not reported"
        )
        usd = f"{dollars(saved.usd)} of {dollars(spent.usd)}" if spent.usd else "cost not reported"
        yield Paragraph(f"Saved: {saved.steps:,} of {counted(spent.steps, 'step')}; {tokens}; {usd}.")
        if self.held:
            calls = f"{counted(self.held.total(), 'call')} of {counted(len(self.held), 'run')}"
            yield Paragraph(f"Held: {calls}, as they could repeat an effect ({listed(sorted(self.held))}).")
        if cut := sorted(self.cut_short):
            yield Paragraph(
                f"The price: {counted(len(cut), 'stopped run')} went on to recover ({listed(cut)})."
            )
        yield note("A recorded model cannot heed a note, so only stops save anything here.")

    def _feed(self, arrival: Arrival, tried: _Tried) -> None:
        event = arrival.event
        run = self._replay.state_of(event.run_id)
        if run is not None and _follows_a_request(event, tried.batch):
            self._consult(run, tried)
        task, is_held = run.task if run else None, run is not None and self._would_hold(run, event)
        self._replay.feed(arrival)
        if (run := self._replay.state_of(event.run_id)) is None or run.resent:
            return
        if run.task is not task:
            tried.stopped_over = None
        if is_held and not tried.stopped_over:
            self.held[run.run_id] += 1
        tried.state.note(event, run)
        if isinstance(event, Action):
            tried.batch = event.batch
        elif isinstance(event, UserInput) and not event.automatic and tried.stopped_over == "stuck_loop":
            tried.state.stopped, tried.stopped_over = False, None
        for total in (self.spent, self.saved) if tried.stopped_over else (self.spent,):
            total.steps += isinstance(event, Action)
            total.tokens += getattr(event, "tokens", None) or 0
            total.usd += getattr(event, "cost_usd", None) or 0
        left_its_loop = tried.stopped_over == "stuck_loop" and run.loop.verdict == "working"
        if left_its_loop or (tried.stopped_over and _verifies(event)):
            self.cut_short.add(run.run_id)

    def _would_hold(self, run: Run, event: Event) -> bool:
        """A call is asked about once, at the first event that gives its signature."""
        if not isinstance(event, Action | ActionStarted) or event.relayed:
            return False
        begun = run.task.calls.get(event.call_id or "")
        if begun and (begun.signature or begun.is_declared):
            return False
        return hold(run, self._permission, event.tool, event.signature, event.access) is not None

    def _consult(self, run: Run, tried: _Tried) -> None:
        if decision := tried.state.decide(run, self._permission):
            if decision.action == "nudge":
                self.nudged.add(run.run_id)
            else:
                self.stopped.add(run.run_id)
                tried.stopped_over = decision.verdict


def _follows_a_request(event: Event, last_batch: str | int | None) -> bool:
    """Whether the model was asked just before it, which is when a guard acts."""
    if isinstance(event, Action):
        return event.batch is None or event.batch != last_batch
    return isinstance(event, ModelCall) or (isinstance(event, RunStopped) and event.cause == "natural")


def _verifies(event: Event) -> bool:
    return isinstance(event, Outcome) and event.verified and event.source != "model"

"""What a guard would have done to recorded runs, and what its stops would have saved."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from runvitals.events import Action, Event, ModelCall, Outcome, RunStopped, UserInput
from runvitals.streams.records import Arrival, ClockReading, Item
from runvitals.streams.replay.spilling import SpillingRunTable
from runvitals.tables.guarding import GuardState, Permission
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run
from runvitals.tables.run_table import RunFold, resolves_an_incident

USUAL_PERMISSION = Permission(stop_after=3, stop_over_budget=True)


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

    def __init__(self, policy: Policy | None, permission: Permission = USUAL_PERMISSION) -> None:
        """With no `policy`, those in the log judge."""
        self.nudged: set[str] = set()
        self.stopped: set[str] = set()
        self.cut_short: set[str] = set()
        """The stopped runs that went on to leave their loop, or to a verified outcome."""
        self.spent, self.saved = Spend(), Spend()
        self._permission = permission
        self._follows_the_log = policy is None
        self._fold = RunFold(policy or DEFAULT_POLICY)
        self._table = SpillingRunTable(self._fold)
        self._tried: dict[str, _Tried] = {}

    @property
    def runs(self) -> int:
        return len(self._tried)

    def run(self, items: Iterable[Item]) -> "GuardTrial":
        for item in items:
            self.feed(item)
        return self

    def feed(self, item: Item) -> None:
        if isinstance(item, ClockReading) and item.policy and self._follows_the_log:
            self._fold.adopt(item.policy.policy, item.policy.live)
        elif isinstance(item, Arrival) and not resolves_an_incident(item.event):
            run_id = item.event.run_id
            self._apply(*item, self._tried.get(run_id) or self._tried.setdefault(run_id, _Tried()))

    def _apply(self, event: Event, observed_at: float, tried: _Tried) -> None:
        table = self._table
        table.recall(event.run_id)
        run = table.unpacked(event.run_id, observed_at)
        if run is not None and _follows_a_request(event, tried.batch):
            self._consult(run, tried)
        task = run.task if run else None
        before = Spend(task.steps, task.tokens, task.usd) if task else Spend()
        table.feed(event.run_id, event, observed_at)
        table.take_changes()
        if (run := table.unpacked(event.run_id, observed_at)) is None:
            return
        if run.task is not task:
            before, tried.stopped_over = Spend(), None
        tried.state.note(event, run)
        if isinstance(event, Action):
            tried.batch = event.batch
        elif isinstance(event, UserInput) and not event.automatic and tried.stopped_over == "stuck_loop":
            tried.state.stopped, tried.stopped_over = False, None
        for total in (self.spent, self.saved) if tried.stopped_over else (self.spent,):
            total.steps += run.task.steps - before.steps
            total.tokens += run.task.tokens - before.tokens
            total.usd += run.task.usd - before.usd
        left_its_loop = tried.stopped_over == "stuck_loop" and run.loop.verdict == "working"
        if left_its_loop or (tried.stopped_over and _verifies(event)):
            self.cut_short.add(run.run_id)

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

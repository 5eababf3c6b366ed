"""The window of recent steps, and the hysteresis that raises and clears a loop."""

from copy import copy
from typing import ClassVar, Literal

from msgspec import Struct, field

from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.cycle import CycleWindow
from runvitals.tables.state.recurrence import Recurrence
from runvitals.tables.state.rings import ABSENT, WIDTH, pushed
from runvitals.tables.state.stale import StaleWindow
from runvitals.tables.state.step import Basis, Step
from runvitals.tables.state.stores import plain_stores


class Cycle(Struct, array_like=True, frozen=True, gc=False, tag="cycle"):
    basis: Basis
    period: int
    laps: int
    tools: tuple[str, ...]
    only_acknowledged: bool = False

    @property
    def row(self) -> str:
        return "stuck_loop:acknowledged" if self.only_acknowledged else "stuck_loop"


class Stale(Struct, array_like=True, frozen=True, gc=False, tag="stale"):
    repeats: int
    steps: int
    tool: str
    error_class: str | None
    is_thinned: bool = False
    """Found by the long view, so `steps` leaves out new writes."""
    despite_writes: bool = False
    """`repeats` counts one answer, with a new write before each time."""

    row: ClassVar[str] = "stuck_loop:stale"


class Reply(Struct, array_like=True, frozen=True, gc=False, tag="reply"):
    repeats: int

    row: ClassVar[str] = "stuck_loop"


Loop = Cycle | Stale | Reply


@plain_stores
class Window(Struct, array_like=True, gc=False):
    cycle: CycleWindow = field(default_factory=CycleWindow)
    stale: StaleWindow = field(default_factory=StaleWindow)
    steps: int = 0
    new_results_in_a_row: int = 0
    loop: Loop | None = None
    """The confirmed loop. Only new evidence takes it away."""
    cleared_by: Literal["progress", "results", "replies"] | None = None
    acknowledged_in_a_row: int = 0
    replies: bytes = b""
    """The latest since the last new evidence."""
    recurrence: Recurrence = field(default_factory=Recurrence)
    wrote_at: int = 0
    """Which of `steps` was the latest new write."""

    def add(self, step: Step, rules: Rules) -> None:
        self.steps += 1
        self.acknowledged_in_a_row = self.acknowledged_in_a_row + 1 if step.acknowledged else 0
        cycle, stale = self.cycle, self.stale
        cycle.add(step.tool, step.signature, step.batch, step.basis is not None and not step.is_new, rules)
        # After a write, a new result may well be another failure of the same class.
        stale.add(
            step.result,
            step.error,
            self.steps - self.wrote_at - 1 if self.wrote_at and step.has_new_result else None,
            rules,
        )
        has_recurred = False
        if step.acknowledged and step.has_new_result:
            self.wrote_at, self.recurrence.has_written = self.steps, True
        else:
            has_recurred = self.recurrence.add(step, stale.error_repeated, cycle.batch_size, rules)
        is_new_result = step.is_new and step.basis == "result" and not stale.error_repeated
        self.new_results_in_a_row = self.new_results_in_a_row + 1 if is_new_result else 0
        if is_new_result and self.loop is not None and self._has_recovered(rules):
            self.clear("results")
        elif (cycle.period or stale.windows_held or has_recurred) and step.basis and step.signature != ABSENT:
            self._confirm(step, step.basis, has_recurred, rules)

    def add_news(
        self, tool: str, signature: bytes, result: bytes, batch: str | int | None, rules: Rules
    ) -> None:
        """What `add` does, while no loop stands, for a new result that is no failure or acknowledgement."""
        self.steps += 1
        self.new_results_in_a_row += 1
        self.acknowledged_in_a_row = 0
        self.cycle.add(tool, signature, batch, False, rules)
        stale = self.stale
        if stale.errors or stale.repeats:
            stale.add(result, ABSENT, None, rules)
        else:
            stale.results = (stale.results + result)[-WIDTH * rules.stale_lookback :]
        self.recurrence.push(result, False, False, rules)

    def add_reply(self, reply: bytes, rules: Rules) -> None:
        self.replies = pushed(self.replies, reply)
        repeats = self.replies.count(reply)
        if isinstance(self.loop, Reply):
            # An agent with no tools has no other way to show that it has got out.
            self.new_results_in_a_row = self.new_results_in_a_row + 1 if repeats == 1 else 0
            if self.new_results_in_a_row >= rules.clear_steps:
                self.clear("replies")
        if repeats >= rules.reply_repeats and not (
            isinstance(self.loop, Cycle) and self.loop.row == Reply.row
        ):
            self.loop, self.new_results_in_a_row = Reply(repeats), 0

    def clear(self, cause: Literal["progress", "results", "replies"], steps_excused: int = 0) -> None:
        self.cycle.interrupt(steps_excused)
        self.stale.interrupt()
        self.recurrence = Recurrence()
        self.new_results_in_a_row = 0
        if self.loop is not None:
            self.loop, self.cleared_by = None, cause

    def steps_repeating(self) -> int:
        """How far back the repeats reach, of a loop that the latest step has confirmed."""
        if self.cycle.period:
            return self.cycle.steps_repeating()
        if isinstance(self.loop, Stale) and self.loop.is_thinned:
            return min(
                self.steps, self.recurrence.repeats.bit_length() + self.recurrence.after_writes.bit_count()
            )
        return self.stale.repeats.bit_length() + 1

    def emptied(self) -> "Window":
        """No steps, and the same verdict."""
        return Window(loop=self.loop, cleared_by=self.cleared_by)

    def snapshot(self) -> "Window":
        twin = copy(self)
        twin.cycle, twin.stale, twin.recurrence = copy(self.cycle), copy(self.stale), copy(self.recurrence)
        return twin

    def _has_recovered(self, rules: Rules) -> bool:
        news = self.new_results_in_a_row
        if isinstance(self.loop, Stale) and self.loop.is_thinned and news < rules.stale_window:
            news -= self.acknowledged_in_a_row  # it was writing all along
        return news >= rules.clear_steps

    def _confirm(self, step: Step, basis: Basis, has_recurred: bool, rules: Rules) -> None:
        cycle = self.cycle
        if cycle.period and cycle.windows_held >= rules.confirm_windows:
            only_acknowledged = self.acknowledged_in_a_row >= cycle.period
            if not (only_acknowledged and isinstance(self.loop, Reply)):
                self.loop = Cycle(basis, cycle.period, cycle.laps(), cycle.lap_tools(), only_acknowledged)
        elif self.loop is None and self.stale.is_confirmed(cycle.batch_size, rules):
            steps = min(self.steps, rules.stale_window)
            self.loop = Stale(self.stale.repeats.bit_count(), steps, step.tool, step.error_class)
        elif self.loop is None and has_recurred and rules.stale and not self.stale.windows_held:
            self.loop = self._thinned_loop(step, rules)

    def _thinned_loop(self, step: Step, rules: Rules) -> Stale | None:
        recurrence = self.recurrence
        answers, times = len(recurrence.answers) // WIDTH, recurrence.times_despite_writes()
        if not step.error_class:  # other calls may well get one answer, such as that nothing was found
            times = min(times, self.cycle.signatures.count(step.signature))
        if times >= rules.recur_writes - bool(step.error_class):
            return Stale(times, answers, step.tool, step.error_class, True, True)
        if recurrence.repeats & 1 and recurrence.weight() >= rules.recur_weight:
            return Stale(recurrence.repeats.bit_count(), answers, step.tool, step.error_class, True)
        return None

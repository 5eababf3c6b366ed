"""The window of recent steps, and the hysteresis that raises and clears a loop."""

from copy import copy
from typing import ClassVar, Literal

from msgspec import Struct, field

from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.cycle import CycleWindow
from runvitals.tables.state.rings import ABSENT, pushed
from runvitals.tables.state.stale import StaleWindow

Basis = Literal["progress", "result", "error_class"]


class Step(Struct, gc=False):
    """An action, fingerprinted, and what was new about it."""

    tool: str
    batch: str | int | None
    signature: bytes
    result: bytes
    error: bytes
    error_class: str | None
    basis: Basis | None
    """Which field is the step's evidence, if any."""
    is_new: bool
    acknowledged: bool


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

    row: ClassVar[str] = "stuck_loop:stale"


class Reply(Struct, array_like=True, frozen=True, gc=False, tag="reply"):
    repeats: int

    row: ClassVar[str] = "stuck_loop"


Loop = Cycle | Stale | Reply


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

    def add(self, step: Step, rules: Rules) -> None:
        self.steps += 1
        self.acknowledged_in_a_row = self.acknowledged_in_a_row + 1 if step.acknowledged else 0
        quiet = step.basis is not None and not step.is_new
        self.cycle.add(step.tool, step.signature, step.batch, quiet, rules)
        self.stale.add(step.result, step.error, rules)
        is_new_result = step.is_new and step.basis == "result" and not self.stale.error_repeated
        self.new_results_in_a_row = self.new_results_in_a_row + 1 if is_new_result else 0
        if self.loop is not None and self.new_results_in_a_row >= rules.clear_steps:
            self.clear("results")
        elif step.basis is not None and step.signature != ABSENT:
            self._confirm(step, step.basis, rules)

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
        self.new_results_in_a_row = 0
        if self.loop is not None:
            self.loop, self.cleared_by = None, cause

    def steps_in_loop(self) -> int:
        """How far back the repeats reach that the latest step continues. 0 if it is no repeat."""
        if self.cycle.period:
            return self.cycle.steps_repeating()
        return self.stale.repeats.bit_length() + 1 if self.stale.repeats & 1 else 0

    def emptied(self) -> "Window":
        """No steps, and the same verdict."""
        return Window(loop=self.loop, cleared_by=self.cleared_by)

    def snapshot(self) -> "Window":
        twin = copy(self)
        twin.cycle, twin.stale = copy(self.cycle), copy(self.stale)
        return twin

    def _confirm(self, step: Step, basis: Basis, rules: Rules) -> None:
        cycle = self.cycle
        if cycle.period and cycle.windows_held >= rules.confirm_windows:
            only_acknowledged = self.acknowledged_in_a_row >= cycle.period
            if not (only_acknowledged and isinstance(self.loop, Reply)):
                self.loop = Cycle(basis, cycle.period, cycle.laps(), cycle.lap_tools(), only_acknowledged)
        elif self.loop is None and self.stale.is_confirmed(cycle.batch_size, rules):
            steps = min(self.steps, rules.stale_window)
            self.loop = Stale(self.stale.repeats.bit_count(), steps, step.tool, step.error_class)

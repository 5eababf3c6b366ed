"""The window of recent steps, and the hysteresis that raises and clears a loop."""

from copy import copy
from typing import ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from runvitals.tables.compact import ABSENT, WIDTH, plain_stores, pushed, values_of
from runvitals.tables.loop.evidence import Basis, Step
from runvitals.tables.loop.repeats import CycleWindow, Recurrence, StaleWindow
from runvitals.tables.policy.rules import Rules


class Cycle(Struct, array_like=True, frozen=True, gc=False, tag="cycle"):
    basis: Basis
    period: int
    laps: int
    tools: tuple[str, ...]
    only_acknowledged: bool = False
    calls: bytes = b""
    """Those of a lap, sorted, which tell one cycle from the next."""
    steps: int = 0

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
    answer: bytes = b""
    has_repeated_call: bool = False
    """Some call in it came twice with one answer, as none does in a batch of lookups."""

    row: ClassVar[str] = "stuck_loop:stale"


class Reply(Struct, array_like=True, frozen=True, gc=False, tag="reply"):
    repeats: int
    counts: dict[bytes, int] | None = None
    """Of each reply in the loop. They go on where the window's memory ends."""
    is_talk: bool = False
    """`repeats` counts automatic turns with no call, however their replies were worded."""

    @property
    def row(self) -> str:
        return "stuck_loop:talk" if self.is_talk else "stuck_loop"


Loop = Cycle | Stale | Reply
Recovery = Literal["progress", "results", "replies"]


@plain_stores
class Window(Struct, array_like=True, gc=False):
    cycle: CycleWindow = field(default_factory=CycleWindow)
    stale: StaleWindow = field(default_factory=StaleWindow)
    steps: int = 0
    new_results_in_a_row: int = 0
    loop: Loop | None = None
    """The confirmed loop. Only new evidence takes it away."""
    cleared_by: Recovery | None = None
    acknowledged_in_a_row: int = 0
    replies: bytes = b""
    """The latest since the last new evidence."""
    recurrence: Recurrence = field(default_factory=Recurrence)
    wrote_at: int = 0
    """Which of `steps` was the latest new write."""
    cycled_at: int = 0
    """And which was the latest to confirm a cycle."""
    call_repeated_at: int = 0
    found_nothing_at: int = 0

    def add(self, step: Step, rules: Rules) -> None:
        self.steps += 1
        self.acknowledged_in_a_row = self.acknowledged_in_a_row + 1 if step.acknowledged else 0
        cycle, stale = self.cycle, self.stale
        self._look_for_repeats(step, rules)
        if step.acknowledged and step.has_new_result:
            self.wrote_at, self.recurrence.has_written = self.steps, True
        else:
            self.recurrence.add(step.error if step.result is ABSENT else step.result, rules)
        is_new_result = step.is_new and step.basis == "result" and not stale.error_repeated
        self.new_results_in_a_row = self.new_results_in_a_row + 1 if is_new_result else 0
        if self.loop is not None:
            if is_new_result and self._has_recovered(rules):
                self.clear("results")
                return
            if isinstance(self.loop, Stale):
                self.loop = self._counted_on(self.loop, step)
        if (
            (cycle.period or stale.windows_held or step.error_class)
            and step.basis
            and step.signature != ABSENT
        ):
            self._confirm(step, step.basis, rules)

    def add_news(
        self, tool: str, signature: bytes, result: bytes, batch: str | int | None, rules: Rules
    ) -> None:
        """What `add` does for a plain new result, while nothing in the window repeats."""
        self.steps += 1
        self.acknowledged_in_a_row = 0
        self.new_results_in_a_row += 1
        self.cycle.add(tool, signature, batch, False, rules)
        if (stale := self.stale).errors:
            stale.add(result, ABSENT, None, False, rules)
        else:
            stale.results = (stale.results + result)[-WIDTH * rules.stale_lookback :]
        self.recurrence.add(result, rules)

    def _look_for_repeats(self, step: Step, rules: Rules) -> None:
        cycle, stale = self.cycle, self.stale
        is_repeat = step.basis is not None and not step.is_new
        is_known_call = step.signature != ABSENT and cycle.signatures.rpartition(step.signature)[1]
        if is_repeat and is_known_call:
            self.call_repeated_at = self.steps
        is_excused, error_lookback = False, None
        if step.found_nothing and not step.error_class:
            # It looks for what is left to change, unless it is hunting the cause of a repeated failure.
            has_written = self.wrote_at > self.found_nothing_at
            is_excused = has_written and not (is_known_call or stale.error_repeated)
            self.found_nothing_at = self.steps
        if step.error_class and step.has_new_result:
            # A new result may well be another failure of the same class: after a write, or if it says much.
            since_write = self.steps - self.wrote_at - 1 if self.wrote_at else None
            error_lookback = 0 if step.is_detailed else since_write
        cycle.add(step.tool, step.signature, step.batch, is_repeat, rules)
        stale.add(step.result, step.error, error_lookback, is_excused, rules)

    def add_reply(self, reply: bytes, rules: Rules) -> None:
        counts = self.loop.counts or {} if isinstance(self.loop, Reply) else {}
        counts = {known: count for known, count in counts.items() if known in self.replies}
        self.replies = pushed(self.replies, reply)
        repeats = self.replies.count(reply)
        if isinstance(self.loop, Reply) and not self.loop.is_talk:
            # An agent with no tools has no other way to show that it has got out.
            self.new_results_in_a_row = self.new_results_in_a_row + 1 if repeats == 1 else 0
            if self.new_results_in_a_row >= rules.clear_steps:
                self.clear("replies")
        if repeats >= rules.reply_repeats and not (
            isinstance(self.loop, Cycle) and self.loop.row == "stuck_loop"
        ):
            counts[reply] = max(repeats, counts.get(reply, 0) + 1)
            self.loop, self.new_results_in_a_row = Reply(counts[reply], counts), 0

    def add_idle_turns(self, turns: int, rules: Rules) -> None:
        if turns >= rules.reply_repeats and (self.loop is None or self.loop.row == "stuck_loop:talk"):
            self.loop, self.new_results_in_a_row = Reply(turns, is_talk=True), 0

    def last_reply_repeats(self) -> bool:
        return self.replies.count(self.replies[-WIDTH:]) > 1

    def clear(self, cause: Recovery, steps_excused: int = 0) -> None:
        if steps_excused or self.cycle.quiet_steps:
            self.cycle.interrupt(steps_excused)
        self.stale.repeats = self.stale.windows_held = 0
        self.recurrence = Recurrence()
        self.new_results_in_a_row = 0
        if self.loop is not None:
            self.loop, self.cleared_by = None, cause

    def steps_repeating(self) -> int:
        """How far back the repeats reach, of a loop that the latest step has confirmed."""
        if self.cycle.period:
            return self.cycle.steps_repeating()
        if isinstance(self.loop, Stale) and self.loop.is_thinned:
            return min(self.steps, self.recurrence.steps_since_first(self.loop.answer))
        return self.stale.repeats.bit_length() + 1

    def emptied(self) -> "Window":
        """No steps, and the same verdict."""
        return Window(loop=self.loop, cleared_by=self.cleared_by, cycled_at=self.cycled_at - self.steps)

    def lap_of_answers(self) -> int:
        """How many different answers or replies a loop that stands may bring before it repeats one."""
        if isinstance(self.loop, Cycle):
            return self.loop.period
        ring = self.replies if isinstance(self.loop, Reply) else self.recurrence.answers
        return len(set(values_of(ring))) if self.loop else 1

    def snapshot(self) -> "Window":
        twin = copy(self)
        twin.cycle, twin.stale, twin.recurrence = copy(self.cycle), copy(self.stale), copy(self.recurrence)
        return twin

    def _has_recovered(self, rules: Rules) -> bool:
        news = self.new_results_in_a_row
        if isinstance(self.loop, Stale) and self.loop.is_thinned and news < rules.stale_window:
            news -= self.acknowledged_in_a_row  # it was writing all along
        return news >= rules.clear_steps

    def _confirm(self, step: Step, basis: Basis, rules: Rules) -> None:
        cycle = self.cycle
        if cycle.period and cycle.windows_held >= rules.confirm_windows:
            only_acknowledged = self.acknowledged_in_a_row >= cycle.period
            if not (only_acknowledged and isinstance(self.loop, Reply)):
                self.loop, self.cycled_at = self._cycle(basis, only_acknowledged), self.steps
        elif self.loop is None and self.stale.is_confirmed(cycle.batch_size, rules):
            steps = min(self.steps, rules.stale_window)
            loop = Stale(self.stale.repeats.bit_count(), steps, step.tool, step.error_class)
            self.loop = replace(loop, has_repeated_call=self.call_repeated_at > self.steps - steps)
        elif self.loop is None and step.error is not ABSENT and rules.stale and not self.stale.windows_held:
            times, answers = self.recurrence.times_despite_writes(), self.recurrence.answers
            if times >= rules.recur_writes - 1:
                steps = len(answers) // WIDTH
                loop = Stale(times, steps, step.tool, step.error_class, True, True, answers[-WIDTH:])
                self.loop = replace(loop, has_repeated_call=self.call_repeated_at == self.steps)

    def _cycle(self, basis: Basis, only_acknowledged: bool) -> Cycle:
        """The one that stands, counted on, or else a new one."""
        cycle, known, since = self.cycle, self.loop, self.steps - self.cycled_at
        period = cycle.period
        if type(known) is Cycle and known.period == period and since == 1 and known.calls:
            calls, steps = known.calls, known.steps + 1
        else:
            calls, steps = cycle.lap_calls(), cycle.steps_repeating()
            if not (type(known) is Cycle and known.period == period and known.calls in (calls, b"")):
                return Cycle(basis, period, cycle.laps(), cycle.lap_tools(), only_acknowledged, calls, steps)
            steps = known.steps + min(steps, since)
        return Cycle(basis, period, steps // period, cycle.lap_tools(), only_acknowledged, calls, steps)

    def _counted_on(self, loop: Stale, step: Step) -> Stale:
        if loop.is_thinned and step.acknowledged and step.has_new_result:
            return loop
        has_recurred = loop.despite_writes and self.recurrence.is_first_since_a_write(loop.answer)
        repeats = loop.repeats + (has_recurred if loop.despite_writes else self.stale.repeats & 1)
        has_repeated_call = loop.has_repeated_call or self.call_repeated_at == self.steps
        return replace(loop, repeats=repeats, steps=loop.steps + 1, has_repeated_call=has_repeated_call)

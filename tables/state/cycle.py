"""The `cycle` rule: the same calls come round again, and the evidence stays put."""

from msgspec import Struct

from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.rings import ABSENT, WIDTH, values_of
from runvitals.tables.state.stores import plain_stores


@plain_stores
class CycleWindow(Struct, array_like=True, gc=False):
    signatures: bytes = b""
    """Sorted within each batch, since the order of parallel calls means nothing."""
    batch_starts: int = 0
    """Bit n is set if the step n places before the latest began a batch, or stood alone."""
    batch: str | int | None = None
    batch_size: int = 0
    quiet_steps: int = 0
    """How many of the latest steps had a signature and old evidence."""
    tools: tuple[str, ...] = ()
    period: int = 0
    """The period that holds in the latest window, or 0."""
    windows_held: int = 0

    def add(self, tool: str, signature: bytes, batch: str | int | None, quiet: bool, rules: Rules) -> None:
        if batch is None or batch != self.batch:
            # A batch may look broken until its last call is in, so only its end breaks the count.
            if not self.period:
                self.windows_held = 0
            self.batch, self.batch_size = batch, 0
        length = 2 * rules.max_period + 1
        self.batch_starts = (self.batch_starts << 1 | (self.batch_size == 0)) & ((1 << length) - 1)
        ring = self._with_in_its_batch(signature) if self.batch_size else self.signatures + signature
        self.signatures = ring[-WIDTH * length :]
        self.batch_size += 1
        if quiet and signature != ABSENT:
            self.quiet_steps += 1
            self.tools = (*self.tools, tool)[-rules.max_period :]
            earlier, self.period = self.period, self._find_period(rules.max_period)
            if earlier and earlier != self.period and self.period:
                # One cycle does not confirm another, though it may have hidden a shorter one.
                self.windows_held = self._held_a_step_ago()
            self.windows_held += self.period > 0
        elif self.quiet_steps:
            self.interrupt()

    def interrupt(self, steps_excused: int = 0) -> None:
        self.quiet_steps = -steps_excused
        self.period = self.windows_held = 0
        self.tools = ()

    def lap_tools(self) -> tuple[str, ...]:
        """The tools of one lap, from the call with which the cycle began."""
        lap, into_lap = self.tools[-self.period :], (self.windows_held - 1) % self.period
        return lap[-into_lap:] + lap[:-into_lap]

    def lap_calls(self) -> bytes:
        return b"".join(sorted(values_of(self.signatures[-WIDTH * self.period :])))

    def laps(self) -> int:
        lap = self.signatures[-WIDTH * self.period :]
        count = min(len(self.signatures) // len(lap), 1 + self.quiet_steps // self.period)
        while not self.signatures.endswith(lap * count):
            count -= 1
        return count

    def steps_repeating(self) -> int:
        matched = 0
        while matched < self.quiet_steps and _repeats(self.signatures, self.period, matched + 1):
            matched += 1
        return matched + self.period

    def _with_in_its_batch(self, signature: bytes) -> bytes:
        ring = self.signatures
        place, first = len(ring), max(0, len(ring) - WIDTH * self.batch_size)
        while place > first and ring[place - WIDTH : place] > signature:
            place -= WIDTH
        return ring[:place] + signature + ring[place:]

    def _held_a_step_ago(self) -> int:
        steps = max(2, self.period) + 1
        return int(self.quiet_steps >= steps and _repeats(self.signatures, self.period, steps))

    def _steps_to_compare(self, period: int) -> int:
        """Back to the start of a batch: its tail, and the first calls in of the next, are no two laps."""
        steps = period if period > 1 else 2
        earlier_starts = self.batch_starts >> (steps + period - 1)
        return steps + (earlier_starts & -earlier_starts).bit_length() - 1 if earlier_starts else steps

    def _find_period(self, longest: int) -> int:
        ring = self.signatures
        if self.quiet_steps < 2 or ring.rfind(latest := ring[-WIDTH:], 0, -WIDTH) < 0:
            return 0
        # Longest first: three equal calls inside a longer cycle are not the cycle.
        for period in range(min(longest, self.quiet_steps), 0, -1):
            if not ring.endswith(latest, 0, -WIDTH * period):
                continue
            ends_a_batch = period == 1 or self.batch_starts >> (period - 1) & 1
            if ends_a_batch and _repeats(ring, period, self._steps_to_compare(period)):
                lap = ring[-WIDTH * period :]
                return (lap + lap).find(lap, WIDTH) // WIDTH  # the shortest unit that makes up the lap
        return 0


def _repeats(ring: bytes, period: int, steps: int) -> bool:
    """Whether each of the last `steps` equals the one `period` before it."""
    shift, span = WIDTH * period, WIDTH * steps
    return ring[-span:] == ring[-span - shift : -shift]

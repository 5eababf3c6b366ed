"""The ways in which steps repeat: as a cycle of calls, or as old answers to calls that vary."""

from msgspec import Struct

from runvitals.tables.compact import ABSENT, WIDTH, plain_stores, values_of
from runvitals.tables.policy.rules import Rules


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
            self.batch, self.batch_size = batch, 1
            starts, ring = self.batch_starts * 2 + 1, self.signatures + signature
        else:
            starts, ring = self.batch_starts * 2, self._with_in_its_batch(signature)
            self.batch_size += 1
        length = 2 * rules.max_period + 1
        self.batch_starts = starts % (1 << length)
        self.signatures = ring[-WIDTH * length :]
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


@plain_stores
class StaleWindow(Struct, array_like=True, gc=False):
    results: bytes = b""
    errors: bytes = b""
    repeats: int = 0
    """Bit n is set if the step n places before the latest repeated a result or an error."""
    error_repeated: bool = False
    windows_held: int = 0

    def add(
        self, result: bytes, error: bytes, error_lookback: int | None, is_excused: bool, rules: Rules
    ) -> None:
        """`error_lookback` narrows the steps in which the error counts as just seen."""
        length, results, errors = WIDTH * rules.stale_lookback, self.results, self.errors
        self.results = (results + result)[-length:]
        self.error_repeated = False
        if errors or error is not ABSENT:
            recent = (
                errors if error_lookback is None else errors[max(0, len(errors) - WIDTH * error_lookback) :]
            )
            self.error_repeated = error is not ABSENT and recent.rfind(error) >= 0
            errors = (errors + error)[-length:]
            self.errors = errors if errors.strip(ABSENT) else b""
        repeated = self.error_repeated
        if result is not ABSENT and results.rpartition(result)[1] and not is_excused:
            repeated = True
        if repeated or self.repeats:
            self.repeats = (self.repeats << 1 | repeated) & ((1 << rules.stale_window) - 1)
            holds = rules.stale and self.repeats.bit_count() >= rules.stale_repeats
            self.windows_held = self.windows_held + 1 if holds else 0

    def is_confirmed(self, batch_size: int, rules: Rules) -> bool:
        """Never on a step that brought something new: the run may be getting out by itself."""
        if self.windows_held < rules.confirm_windows or not self.repeats & 1:
            return False
        # Parallel calls that all fail alike are one try: the model had seen none of their answers.
        return batch_size == 1 or any(
            ring[-WIDTH:] != ABSENT and ring[-WIDTH:] in ring[: -WIDTH * batch_size]
            for ring in (self.results, self.errors)
        )


@plain_stores
class Recurrence(Struct, array_like=True, gc=False):
    """Of the latest answers, which are the steps that are no new write. Bit n is n places before the last."""

    answers: bytes = b""
    after_writes: int = 0
    """Those that directly followed a new write."""
    has_written: bool = False
    """Since the last answer."""

    def add(self, answer: bytes, rules: Rules) -> None:
        self.answers = (self.answers + answer)[-(WIDTH * rules.recur_window) :]
        if self.after_writes or self.has_written:
            self.after_writes = (self.after_writes << 1 | self.has_written) & ((1 << rules.recur_window) - 1)
            self.has_written = False

    def steps_since_first(self, answer: bytes) -> int:
        answers = (len(self.answers) - self.answers.find(answer)) // WIDTH
        return answers + (self.after_writes & ((1 << answers - 1) - 1)).bit_count()

    def is_first_since_a_write(self, answer: bytes) -> bool:
        """Whether the latest answer is this one, and `times_despite_writes` would count it."""
        since_write = (self.after_writes & -self.after_writes).bit_length()
        recent = self.answers[-WIDTH * since_write :]
        return bool(since_write and answer) and recent.find(answer) == len(recent) - WIDTH

    def times_despite_writes(self) -> int:
        """How often the latest answer has come, counting only one between two writes."""
        latest, times, is_counted = self.answers[-WIDTH:], 0, False
        for back, end in enumerate(range(len(self.answers), 0, -WIDTH)):
            if not is_counted and self.answers[end - WIDTH : end] == latest:
                times, is_counted = times + 1, True
            if self.after_writes >> back & 1:
                is_counted = False
        return times

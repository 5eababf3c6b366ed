"""The long view of the `stale` rule: old answers keep coming back, thinned out by writes and other steps."""

from msgspec import Struct

from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.rings import ABSENT, WIDTH
from runvitals.tables.state.step import Step
from runvitals.tables.state.stores import plain_stores


@plain_stores
class Recurrence(Struct, array_like=True, gc=False):
    """Of the latest answers, which are the steps that are no new write. Bit n is n places before the last."""

    answers: bytes = b""
    after_writes: int = 0
    """Those that directly followed a new write."""
    has_written: bool = False
    """Since the last answer."""
    repeats: int = 0
    repeated_failures: int = 0

    def add(self, step: Step, error_repeated: bool, batch_size: int, rules: Rules) -> bool:
        """Returns whether the step is a repeat, or its answer is among those kept."""
        answer = step.error if step.result is ABSENT else step.result
        place = -1 if step.has_new_result or answer is ABSENT else self.answers.rfind(answer)
        has_recurred = place >= 0
        is_repeat = error_repeated or (
            has_recurred and place >= len(self.answers) - WIDTH * rules.stale_lookback
        )
        batch_has_counted = self.repeats & ((1 << batch_size - 1) - 1)
        if step.acknowledged or batch_has_counted:
            is_repeat = False  # to save again after each write is ordinary, and parallel calls are one try
        self.answers = (self.answers + answer)[-WIDTH * rules.recur_window :]
        if self.after_writes or self.has_written or self.repeats or is_repeat:
            is_repeated_failure = is_repeat and step.error is not ABSENT
            mask = (1 << rules.recur_window) - 1
            self.after_writes = (self.after_writes << 1 | self.has_written) & mask
            self.repeats = (self.repeats << 1 | is_repeat) & mask
            self.repeated_failures = (self.repeated_failures << 1 | is_repeated_failure) & mask
            self.has_written = False
        return has_recurred or is_repeat

    def weight(self) -> int:
        """A failure counts double: a healthy run often reads a thing again, and seldom fails alike."""
        return self.repeats.bit_count() + self.repeated_failures.bit_count()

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

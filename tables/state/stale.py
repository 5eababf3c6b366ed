"""The `stale` rule: the calls vary, but keep bringing back a result or error that the run has just seen."""

from msgspec import Struct

from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.rings import ABSENT, WIDTH, pushed


class StaleWindow(Struct, array_like=True, gc=False):
    results: bytes = b""
    errors: bytes = b""
    repeats: int = 0
    """Bit n is set if the step n places before the latest repeated a result or an error."""
    error_repeated: bool = False
    windows_held: int = 0

    def add(self, result: bytes, error: bytes, rules: Rules) -> None:
        self.error_repeated = error != ABSENT and error in self.errors
        repeated = self.error_repeated or (result != ABSENT and result in self.results)
        self.results = pushed(self.results, result, rules.stale_lookback)
        self.errors = pushed(self.errors, error, rules.stale_lookback)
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

    def interrupt(self) -> None:
        self.repeats = self.windows_held = 0

"""The `stale` rule: the calls vary, but keep bringing back a result or error that the run has just seen."""

from msgspec import Struct

from runvitals.tables.policy.rules import Rules
from runvitals.tables.state.rings import ABSENT, WIDTH
from runvitals.tables.state.stores import plain_stores


@plain_stores
class StaleWindow(Struct, array_like=True, gc=False):
    results: bytes = b""
    errors: bytes = b""
    repeats: int = 0
    """Bit n is set if the step n places before the latest repeated a result or an error."""
    error_repeated: bool = False
    windows_held: int = 0

    def add(self, result: bytes, error: bytes, error_lookback: int | None, rules: Rules) -> None:
        """`error_lookback` narrows the steps in which the error counts as just seen."""
        length, results, errors = WIDTH * rules.stale_lookback, self.results, self.errors
        self.results = (results + result)[-length:]
        self.error_repeated = False
        if errors or error is not ABSENT:
            recent = (
                errors if error_lookback is None else errors[max(0, len(errors) - WIDTH * error_lookback) :]
            )
            self.error_repeated = error is not ABSENT and error in recent
            errors = (errors + error)[-length:]
            self.errors = errors if errors.strip(ABSENT) else b""
        repeated = self.error_repeated or (result is not ABSENT and results.rfind(result) >= 0)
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

    def interrupt(self) -> None:
        self.repeats = self.windows_held = 0

"""The deadline budget: time left against the estimate, with hysteresis on the risk."""

from msgspec import Struct

from runvitals.tables.state.clock import Clock

_ROUNDING_S = 1e-6


class Budget(Struct, array_like=True, gc=False):
    deadline_at: float | None = None
    margin_s: float | None = None
    estimate_s: float | None = None
    counted_from: float = 0.0
    paused: bool = False
    at_risk: bool = False

    def tighten(self, deadline_at: float) -> None:
        if self.deadline_at is None or deadline_at < self.deadline_at:
            self.deadline_at = deadline_at

    def estimate(self, seconds: float, now: float) -> None:
        self.estimate_s, self.counted_from = seconds, now

    def pause(self, now: float) -> None:
        self.estimate_s = self.needed_s(now)
        self.paused = True

    def resume(self, now: float) -> None:
        self.counted_from, self.paused = now, False

    def needed_s(self, now: float) -> float | None:
        """The estimate, counted down to now."""
        if self.estimate_s is None or self.paused:
            return self.estimate_s
        return max(0.0, self.counted_from + self.estimate_s - now)

    def weigh_risk(self, clock: Clock, margin_s: float, slack_s: float) -> bool:
        if self.deadline_at is None or self.estimate_s is None:
            return False
        finish_by = self.deadline_at - margin_s
        spare_s = finish_by - clock.now - (self.needed_s(clock.now) or 0.0)
        # Spare time holds still while the estimate counts down, and runs out only once it does not.
        runs_out_at = finish_by - self.estimate_s if self.paused else finish_by
        needed_spare_s = slack_s if self.at_risk else 0.0
        self.at_risk = spare_s + _ROUNDING_S < needed_spare_s or clock.passed(runs_out_at)
        return self.at_risk

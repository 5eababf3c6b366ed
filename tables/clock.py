"""A run's own clock. Only its events and its timers move it, and it never goes back."""

from math import inf, nextafter
from typing import Annotated

from msgspec import Struct

from runvitals.tables.compact import plain_stores

ON_TIME_S = 60

# Each time in a run's state says what becomes of it when a slow clock is put right. A test sees to that.
RunTime = Annotated[float, "moves"]
StatedTime = Annotated[float, "moves if past"]
"""One that the agent stated. It came from the slow clock if it was already past on arrival."""
FixedTime = Annotated[float, "stays"]
"""An observed time, or one that is only compared with other events' own."""


@plain_stores
class Clock(Struct, array_like=True, gc=False):
    now: RunTime = 0.0
    horizon: RunTime = 0.0
    """Instants before this have passed. At an event it is `now`, so that instant's timers come after."""
    wake_at: RunTime = inf
    """The earliest instant that a rule has asked about and that has not passed: the next timer."""
    arrived_at: FixedTime = 0.0
    """The observed time of the run's last event."""
    now_at_arrival: RunTime = 0.0
    ticking: bool = False
    """False while the run has only sent `ts: 0`."""
    skewed: bool = False
    lag_s: float = 0.0
    """How far behind the run's events have been dated since `lagging_since`, if more than `max_skew_s`."""
    lagging_since: FixedTime = 0.0

    def passed(self, instant: float) -> bool:
        """The one way in which a rule reads the time. Asking sets the timer, so none can be forgotten."""
        if instant < self.horizon:
            return True
        if instant < self.wake_at:
            self.wake_at = instant
        return False

    def arrive(self, at: float, observed_at: float) -> None:
        if at > self.now:
            self.now = self.horizon = at
        if observed_at > self.arrived_at:
            self.arrived_at = observed_at
        self.now_at_arrival = self.now

    def is_late(self) -> bool:
        """Whether its events come so long after their times that a reader may take them for history."""
        return self.ticking and self.arrived_at - self.now_at_arrival >= ON_TIME_S + 1

    def fire(self) -> None:
        self.now = self.wake_at
        self.horizon = nextafter(self.now, inf)

    def observed_wake(self) -> float:
        """When the wait for the next timer will have gone by in observed time."""
        return self.arrived_at + (self.wake_at - self.now_at_arrival)

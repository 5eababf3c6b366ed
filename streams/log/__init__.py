"""The log: its records, its topics, and what a source of history yields."""

from typing import NamedTuple

from runvitals.events import Event
from runvitals.streams.log.policies import LoggedPolicy


class Arrival(NamedTuple):
    """An event, and when it was observed."""

    event: Event
    observed_at: float


class ClockReading(NamedTuple):
    """The source's clock reached this time with no event, as at a topic's tick."""

    observed_at: float
    policy: LoggedPolicy | None = None
    """The log puts this policy in force for what follows."""


class Rejection(NamedTuple):
    """Input that could not be used. `place` is `file:line` or `topic[partition]@offset`."""

    place: str
    problem: str

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


class Truncation(NamedTuple):
    """The source no longer holds its oldest records, so some runs may have lost their start."""

    place: str


Item = Arrival | ClockReading | Rejection | Truncation

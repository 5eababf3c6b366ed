"""What a sender asks of a destination, and how it asks again."""

import math
import time
from collections.abc import Callable
from random import SystemRandom
from typing import NamedTuple, Protocol, TypeVar

from runvitals.errors import RunvitalsError

FIRST_RETRY_S = 0.05
LONGEST_RETRY_S = 5.0

T = TypeVar("T")

_JITTER = SystemRandom()  # The shared generator may be seeded, and is the agent's.


class ServerAway(RunvitalsError):
    """The server did not answer, or cannot just now."""


class Line(NamedTuple):
    run_id: str
    data: bytes


class Transport(Protocol):
    """Used by one thread at a time. It connects when it has to, also after `close`."""

    def send(self, batch: list[Line]) -> int:
        """Return how many lines were refused for good, once the rest are stored. Raise to be asked again."""

    def close(self) -> None: ...


def insist(
    attempt: Callable[[], T],
    away: Callable[[Exception | None], object],
    *,
    retried: type[Exception] = ServerAway,
    patience_s: float = math.inf,
    wait: Callable[[float], object] = time.sleep,
) -> T:
    """Call `attempt` until it returns, at growing intervals. After `patience_s`, its error is raised.

    `away` gets the error once an outage has begun, and None when it is over. If `wait` returns true,
    someone is in a hurry, and the intervals begin again.
    """
    give_up_at, delay_s, failures = time.monotonic() + patience_s, FIRST_RETRY_S, 0
    while True:
        try:
            result = attempt()
        except retried as error:
            if time.monotonic() >= give_up_at:
                raise
            failures += 1
            if failures == 2:  # One failure is usually an idle connection that the other end closed.
                away(error)
            is_hurried = wait(delay_s * _JITTER.uniform(0.75, 1))
            delay_s = FIRST_RETRY_S if is_hurried else min(delay_s * 2, LONGEST_RETRY_S)
        else:
            if failures >= 2:
                away(None)
            return result
